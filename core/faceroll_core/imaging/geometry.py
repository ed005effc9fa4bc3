"""Planar affine transforms as (3, 3) matrices. Pixel centers lie at integer coordinates.

On arrays this small, scalar arithmetic is faster than a LAPACK call.
"""

import math

import numpy as np

from faceroll_core.arrays import FloatArray


def estimate_similarity_transform(source: FloatArray, target: FloatArray) -> FloatArray:
    """Return the least-squares similarity transform from (n, 2) `source` to (n, 2) `target`."""
    # In the complex plane the transform is z -> gain * z + shift.
    z, w = ([complex(*point) for point in points.tolist()] for points in (source, target))
    z_mean, w_mean = sum(z) / len(z), sum(w) / len(w)
    centered = [point - z_mean for point in z]
    gain = sum(a.conjugate() * b for a, b in zip(centered, w, strict=True))
    gain /= sum(abs(point) ** 2 for point in centered) or 1
    shift = w_mean - gain * z_mean
    return np.array(
        [[gain.real, -gain.imag, shift.real], [gain.imag, gain.real, shift.imag], [0, 0, 1]]
    )


def invert_transform(matrix: FloatArray) -> FloatArray:
    (a, b, dx), (c, d, dy), _ = matrix.tolist()
    determinant = a * d - b * c
    a, b, c, d = d / determinant, -b / determinant, -c / determinant, a / determinant
    return np.array([[a, b, -a * dx - b * dy], [c, d, -c * dx - d * dy], [0, 0, 1]])


def make_scaling(x_scale: float, y_scale: float) -> FloatArray:
    """Return the transform that cv2.resize applies, including its half-pixel offset."""
    return np.array([[x_scale, 0, (x_scale - 1) / 2], [0, y_scale, (y_scale - 1) / 2], [0, 0, 1]])


def make_translation(dx: float, dy: float) -> FloatArray:
    return np.array([[1.0, 0, dx], [0, 1, dy], [0, 0, 1]])


def transform_points(points: FloatArray, matrix: FloatArray) -> FloatArray:
    """Apply `matrix` to (..., 2) `points`."""
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def get_transform_scale(matrix: FloatArray) -> float:
    """Return the scale factor of a similarity transform."""
    return math.hypot(matrix[0, 0], matrix[1, 0])
