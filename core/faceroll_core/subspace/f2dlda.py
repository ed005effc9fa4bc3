"""Fuzzy two-dimensional linear discriminant analysis (F2DLDA) of image matrices."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from faceroll_core.arrays import ArrayDict, FloatArray, IntArray
from faceroll_core.subspace.fuzzy import (
    Partitioner,
    compute_knn_partition,
    encode_labels,
    solve_fisher_directions,
)

DIRECTION_COUNT = 4
REGULARIZATION = 1e-3  # G_W sums n × H rows, so the ridge only guards against constant columns


@dataclass(frozen=True, eq=False)
class TwoDimensionalProjection:
    """Y = (A − mean) U, with images and features flattened to rows."""

    mean: FloatArray  # (H, W)
    weights: FloatArray  # U, (W, d)

    def transform(self, vectors: FloatArray) -> FloatArray:
        """Map (n, H × W) rows to (n, H × d) float32 coordinates."""
        height, width = self.mean.shape
        centered = np.asarray(vectors, np.float32) - self.mean.ravel()
        features = centered.reshape(-1, width) @ self.weights
        return features.reshape(len(vectors), height * self.weights.shape[1])

    def to_state(self) -> ArrayDict:
        return {"mean": self.mean, "weights": self.weights}

    @classmethod
    def from_state(cls, state: ArrayDict) -> Self:
        return cls(state["mean"], state["weights"])


def fit_f2dlda(
    labels: IntArray,
    images: FloatArray,
    direction_count: int = DIRECTION_COUNT,
    partition: Partitioner = compute_knn_partition,
) -> TwoDimensionalProjection:
    """Fit at most `direction_count` discriminants to (n, H, W) images.

    A crisp `partition` gives 2DLDA.
    """
    images = np.asarray(images, np.float64)
    if images.ndim != 3:
        raise ValueError(f"images must have shape (n, H, W), got {images.shape}")
    sample_count, height, width = images.shape
    class_indices = encode_labels(labels, images.reshape(sample_count, height * width))
    directions = solve_fisher_directions(
        class_indices, images, partition(class_indices, images), REGULARIZATION, direction_count
    )
    return TwoDimensionalProjection(
        images.mean(axis=0).astype(np.float32), directions.astype(np.float32)
    )
