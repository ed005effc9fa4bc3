"""Fuzzy class memberships, and the Fisher criterion that IT2FLDA and F2DLDA weight with them.

The memberships of n samples in C classes are (n, C) arrays. `class_indices` (n,) holds each
sample's column, from 0 to C − 1. Equation numbers refer to the IT2FLDA paper.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from faceroll_core.arrays import FloatArray, IntArray
from faceroll_core.subspace.distances import find_nearest_neighbors
from faceroll_core.subspace.linear import RANK_TOLERANCE, SCATTER_TOLERANCE, solve_discriminants
from faceroll_core.subspace.projection import validate_samples

FUZZIFIERS = (1.5, 2.5)  # p₁ and p₂
NEAREST_CENTER_COUNT = 4  # t₁
KNN_LABEL_MEMBERSHIP = 0.51  # in the labeled class, before the neighbors' votes
SCATTER_EXPONENT = 2  # p₃ in IT2FLDA, p in F2DLDA


class Partition(NamedTuple):
    memberships: FloatArray  # (n, C)
    centers: FloatArray  # (C, ...), each with the shape of a sample


Partitioner = Callable[[IntArray, FloatArray], Partition]  # takes class_indices and samples


def encode_labels(labels: IntArray, vectors: FloatArray) -> IntArray:
    """Validate (n,) `labels` and (n, D) `vectors`, and return the class indices."""
    validate_samples(np.arange(len(labels)), np.asarray(labels), vectors)
    if not len(labels):
        raise ValueError("labels must not be empty")
    return np.unique(labels, return_inverse=True)[1]


def compute_interval_memberships(
    squared_distances: FloatArray, nearest_count: int = NEAREST_CENTER_COUNT
) -> tuple[FloatArray, FloatArray]:
    """Return lower and upper memberships (Eq. 11–12) from (n, C) distances to the centers.

    Only the `nearest_count` nearest centers get any. Centers at distance 0 get equal memberships.
    """
    count = min(nearest_count, squared_distances.shape[1])
    columns = np.argpartition(squared_distances, count - 1, axis=1)[:, :count]
    distances = np.take_along_axis(squared_distances, columns, axis=1).astype(np.float64)
    distances = np.maximum(distances, np.finfo(np.float64).tiny)
    ratios = distances.min(axis=1, keepdims=True) / distances
    memberships = np.array([ratios ** (1 / (fuzzifier - 1)) for fuzzifier in FUZZIFIERS])
    memberships /= memberships.sum(axis=2, keepdims=True)
    lower, upper = np.zeros((2, *squared_distances.shape))
    np.put_along_axis(lower, columns, memberships.min(axis=0), axis=1)
    np.put_along_axis(upper, columns, memberships.max(axis=0), axis=1)
    return lower, upper


def compute_crisp_memberships(class_indices: IntArray) -> FloatArray:
    """Return one-hot memberships."""
    return (class_indices[:, None] == np.arange(class_indices.max() + 1)).astype(np.float64)


def compute_knn_memberships(
    class_indices: IntArray, vectors: FloatArray, neighbor_count: int = 3
) -> FloatArray:
    """Return fuzzy k-NN memberships: 0.51 for the label, and 0.49 split among the neighbors'."""
    count = min(neighbor_count, len(class_indices) - 1)
    if count < 1:
        return compute_crisp_memberships(class_indices)
    centered = vectors - vectors.mean(axis=0)
    neighbors = find_nearest_neighbors(centered, np.zeros_like(class_indices), count)
    memberships = KNN_LABEL_MEMBERSHIP * compute_crisp_memberships(class_indices)
    rows = np.arange(len(class_indices))[:, None]
    np.add.at(memberships, (rows, class_indices[neighbors]), (1 - KNN_LABEL_MEMBERSHIP) / count)
    return memberships


def compute_crisp_partition(class_indices: IntArray, samples: FloatArray) -> Partition:
    return _build_partition(compute_crisp_memberships(class_indices), samples)


def compute_knn_partition(class_indices: IntArray, samples: FloatArray) -> Partition:
    memberships = compute_knn_memberships(class_indices, samples.reshape(len(samples), -1))
    return _build_partition(memberships, samples)


def solve_fisher_directions(
    class_indices: IntArray,
    samples: FloatArray,
    partition: Partition,
    regularization: float,
    count: int,
) -> FloatArray:
    """Return (W, d ≤ count) discriminants along the last axis of `samples` (Eq. 19–22).

    `samples` is (n, W) or (n, H, W). Coincident centers give a single zero direction, so that
    callers need no special case.
    """
    weights = partition.memberships**SCATTER_EXPONENT
    label_weights = weights[np.arange(len(class_indices)), class_indices]
    within = _compute_scatter(samples - partition.centers[class_indices], label_weights)
    between = _compute_scatter(partition.centers - samples.mean(axis=0), weights.sum(axis=0))
    # Without regularization, a nonsingular S_W gives the exact Fisher criterion.
    clamp_ridge = regularization > 0 or _is_singular(within)
    directions = None
    if class_indices.any():
        directions = solve_discriminants(between, within, regularization, count, clamp_ridge)
    return np.zeros((samples.shape[-1], 1)) if directions is None else directions


def _build_partition(memberships: FloatArray, samples: FloatArray) -> Partition:
    """Use the membership-weighted means of the (n, ...) `samples` as centers."""
    averaging = sparse.csr_array((memberships / memberships.sum(axis=0)).T)
    centers = averaging @ samples.reshape(len(samples), -1)
    return Partition(memberships, centers.reshape(-1, *samples.shape[1:]))


def _is_singular(scatter: FloatArray) -> bool:
    eigenvalues = np.linalg.eigvalsh(scatter)
    return bool(eigenvalues[0] <= max(RANK_TOLERANCE * eigenvalues[-1], SCATTER_TOLERANCE))


def _compute_scatter(offsets: FloatArray, weights: FloatArray) -> FloatArray:
    """Return Σ w AᵀA over the `offsets` A, treating a vector as a matrix of one row."""
    scaled = offsets.reshape(len(offsets), -1) * np.sqrt(weights)[:, None]
    rows = scaled.reshape(-1, offsets.shape[-1])
    return rows.T @ rows
