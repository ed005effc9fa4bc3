"""The Gaussian kernel against landmark samples, and the projection built on it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from faceroll_core.arrays import ArrayDict, FloatArray, IntArray, hash_ids
from faceroll_core.subspace.distances import (
    ROW_BATCH_SIZE,
    center_vectors,
    compute_squared_distances,
)


def compute_gaussian_kernel(squared_distances: FloatArray, sigma: float) -> FloatArray:
    """Return k(x, x') = exp(−‖x − x'‖²/σ)."""
    return np.exp(squared_distances / -sigma)


def select_landmarks(ids: IntArray, labels: IntArray, count: int) -> IntArray:
    """Return the rows of up to `count` samples, selected round-robin over the classes.

    Samples are taken in hash order of id, so the selection depends on neither the enrollment
    order nor the row order.
    """
    order = np.lexsort((hash_ids(ids), labels))
    index_in_class = np.arange(len(ids)) - np.searchsorted(labels[order], labels[order])
    return np.sort(order[np.lexsort((hash_ids(ids[order]), index_in_class))[:count]])


@dataclass(frozen=True, eq=False)
class KernelProjection:
    """y = (k(x) − mean) W, where k(x) holds x's kernel values against the landmarks (Eq. 6)."""

    landmarks: FloatArray  # (m, D)
    sigma: float
    mean: FloatArray  # (m,), over the training samples
    weights: FloatArray  # (m, d)

    @property
    def dimensions(self) -> int:
        return self.weights.shape[1]

    @cached_property
    def _centered_landmarks(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        return center_vectors(self.landmarks)

    def transform(self, vectors: FloatArray) -> FloatArray:
        """Map (n, D) vectors to (n, d) float32 coordinates."""
        origin, landmarks, squared_norms = self._centered_landmarks
        coordinates = np.empty((len(vectors), self.dimensions), np.float32)
        for start in range(0, len(vectors), ROW_BATCH_SIZE):
            rows = slice(start, start + ROW_BATCH_SIZE)
            centered = np.asarray(vectors[rows], np.float32) - origin
            distances = compute_squared_distances(centered, landmarks, squared_norms)
            kernel = compute_gaussian_kernel(distances, self.sigma)
            coordinates[rows] = (kernel - self.mean) @ self.weights
        return coordinates

    def to_state(self) -> ArrayDict:
        return {
            "landmarks": self.landmarks,
            "sigma": np.array(self.sigma),
            "mean": self.mean,
            "weights": self.weights,
        }

    @classmethod
    def from_state(cls, state: ArrayDict) -> Self:
        return cls(state["landmarks"], float(state["sigma"]), state["mean"], state["weights"])
