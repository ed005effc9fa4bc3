"""Squared Euclidean distances and nearest neighbors, computed by matrix products."""

import numpy as np

from faceroll_core.arrays import FloatArray, IntArray

ROW_BATCH_SIZE = 256  # bounds the memory of a distance matrix


def compute_squared_norms(vectors: FloatArray) -> FloatArray:
    """Return the (...) squared norms of (..., D) `vectors`."""
    return np.einsum("...d,...d->...", vectors, vectors)


def compute_squared_distances(
    left: FloatArray, right: FloatArray, right_squared_norms: FloatArray
) -> FloatArray:
    """Return (n, m) squared distances between (n, D) and (m, D) vectors, up to rounding error."""
    distances = (-2 * left) @ right.T
    distances += right_squared_norms
    distances += compute_squared_norms(left)[:, None]
    return np.maximum(distances, 0, out=distances)


def center_vectors(vectors: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the (D,) mean, the (n, D) centered `vectors` and their (n,) squared norms.

    Centering avoids catastrophic cancellation in float32 distances far from the origin.
    """
    mean = vectors.mean(axis=0)
    centered = vectors - mean
    return mean, centered, compute_squared_norms(centered)


def find_nearest_neighbors(vectors: FloatArray, labels: IntArray, count: int) -> IntArray:
    """Return the (n, count) rows of each sample's neighbors, preferring those with its label."""
    squared_norms = compute_squared_norms(vectors)
    neighbors = np.empty((len(vectors), count), np.int32)
    for start in range(0, len(vectors), ROW_BATCH_SIZE):
        rows = np.arange(start, min(start + ROW_BATCH_SIZE, len(vectors)))
        distances = compute_squared_distances(vectors[rows], vectors, squared_norms)
        np.add(distances, 2 * distances.max(), out=distances, where=labels[rows, None] != labels)
        distances[rows - start, rows] = np.inf
        neighbors[rows] = np.argpartition(distances, count, axis=1)[:, :count]
    return neighbors
