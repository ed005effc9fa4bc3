"""The bank of 5 × 8 Gabor wavelets, and the four components of each response (Eq. 1-3)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from faceroll_core.arrays import FloatArray
from faceroll_core.jit import compile_kernel

ComplexArray = NDArray[np.complexfloating[Any, Any]]

SCALE_COUNT = 5
ORIENTATION_COUNT = 8
COMPONENT_COUNT = 4  # magnitude, phase, real, imaginary
MAX_FREQUENCY = np.pi / 2
FREQUENCY_RATIO = np.sqrt(2)  # between consecutive scales
SIGMA = 2 * np.pi
TRUNCATION_RADIUS = 5  # in standard deviations of the Gaussian envelope
RANK_TOLERANCE = 1e-4  # singular values below this fraction of the largest are dropped


class GaborScale:
    """Convolution of fixed-size square images, padded by reflection, with the wavelets of a scale.

    A wavelet is separable, so a convolution is Y · image · Xᵀ. Each 1-D filter is narrowband, so X
    and Y have low rank, and each is stored as two thin factors. The DC term of Eq. 1 is
    exp(−σ²/2) = 3e-9, below float32 resolution, and is omitted.
    """

    def __init__(self, scale: int, side: int, border: int) -> None:
        frequency = MAX_FREQUENCY / FREQUENCY_RATIO**scale
        angles = np.pi * np.arange(ORIENTATION_COUNT) / ORIENTATION_COUNT
        expand_x, project_x = _factorize_low_rank(
            [_build_convolution_matrix(frequency, x, side, border) for x in np.cos(angles)]
        )
        expand_y, project_y = _factorize_low_rank(
            [_build_convolution_matrix(frequency, y, side, border) for y in np.sin(angles)]
        )
        self._project_y, self._expand_x = project_y, expand_x.mT.copy()
        # Viewed as interleaved reals, it multiplies a real image with half the operations.
        self._project_x = project_x.mT.copy().view(np.float32)
        # The last product is in real block form, which yields separate real and imaginary planes.
        self._expand_y = np.block([[expand_y.real, -expand_y.imag], [expand_y.imag, expand_y.real]])

    def compute_responses(self, image: FloatArray) -> FloatArray:
        """Convolve a (side, side) float32 image.

        Return (ORIENTATION_COUNT, 2, (side + 2 border)²): the real, then the imaginary plane.
        """
        rows = self._project_y @ (image @ self._project_x).view(np.complex64) @ self._expand_x
        planes = self._expand_y @ np.concatenate([rows.real, rows.imag], axis=1)
        return planes.reshape(ORIENTATION_COUNT, 2, -1)


def _factorize_low_rank(matrices: list[ComplexArray]) -> tuple[ComplexArray, ComplexArray]:
    """Factorize n (rows, columns) matrices into (n, rows, rank) and (n, rank, columns)."""
    left, singular_values, right = np.linalg.svd(np.stack(matrices), full_matrices=False)
    rank = (singular_values > RANK_TOLERANCE * singular_values[:, :1]).sum(axis=1).max()
    left = left[..., :rank] * singular_values[:, None, :rank]
    return left.astype(np.complex64), right[:, :rank].astype(np.complex64)


def _build_convolution_matrix(
    frequency: float, direction_cosine: float, side: int, border: int
) -> ComplexArray:
    """Return one axis of a wavelet as a complex (side + 2 border, side) convolution matrix."""
    width = SIGMA / frequency
    radius = int(TRUNCATION_RADIUS * width)
    offsets = np.arange(-radius, radius + 1)
    taps = (
        np.exp(-0.5 * (offsets / width) ** 2 + 1j * frequency * direction_cosine * offsets) / width
    )
    sources = np.pad(np.arange(side), border + radius, mode="symmetric")
    outputs = np.arange(side + 2 * border)[:, None]
    matrix = np.zeros((len(outputs), side), complex)
    np.add.at(matrix, (outputs, sources[outputs + radius - offsets]), taps)
    return matrix


@compile_kernel(fastmath=True, error_model="numpy")
def convert_to_polar(
    real: FloatArray, imaginary: FloatArray, magnitude: FloatArray, phase: FloatArray
) -> None:
    """Fill `magnitude` and `phase` (−π to π, within 2e-5). All four are flat float32 arrays.

    The arctangent is Abramowitz and Stegun's polynomial 4.4.47, since libm's is not vectorized.
    """
    f32 = np.float32
    for i in range(len(real)):
        x, y = real[i], imaginary[i]
        magnitude[i] = np.sqrt(x * x + y * y)
        ratio = min(abs(x), abs(y)) / max(abs(x), abs(y), f32(1e-20))
        square = ratio * ratio
        angle = f32(-0.0851330) + square * f32(0.0208351)
        angle = f32(0.1801410) + square * angle
        angle = f32(-0.3302995) + square * angle
        angle = ratio * (f32(0.9998660) + square * angle)
        angle = f32(np.pi / 2) - angle if abs(y) > abs(x) else angle
        angle = f32(np.pi) - angle if x < 0 else angle
        phase[i] = -angle if y < 0 else angle
