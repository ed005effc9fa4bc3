"""The interface of a learned projection, and the conventions that every method follows."""

from typing import Protocol, Self

import numpy as np

from faceroll_core.arrays import ArrayDict, FloatArray, IntArray


class Projection(Protocol):
    """A fitted dimensionality reduction. It is immutable, so threads may share it."""

    def transform(self, vectors: FloatArray) -> FloatArray:
        """Map (n, D) vectors to (n, d) coordinates."""

    def to_state(self) -> ArrayDict:
        """Serialize to arrays. The keys are the stored checkpoint format and must not change."""

    @classmethod
    def from_state(cls, state: ArrayDict) -> Self:
        """Restore the projection from the result of `to_state`."""


def validate_samples(ids: IntArray, labels: IntArray, vectors: FloatArray) -> None:
    """Raise ValueError unless given (n,) unique ids, (n,) labels and (n, D) finite vectors."""
    if vectors.ndim != 2 or not ids.shape == labels.shape == vectors.shape[:1]:
        raise ValueError(
            "ids, labels and vectors must have shapes (n,), (n,) and (n, D), "
            f"got {ids.shape}, {labels.shape} and {vectors.shape}"
        )
    if duplicate_count := len(ids) - len(np.unique(ids)):
        raise ValueError(f"ids must be unique, got {duplicate_count} duplicates")
    if not np.isfinite(vectors).all():
        raise ValueError("vectors must be finite, got NaN or infinity")


def normalize_signs(columns: FloatArray) -> FloatArray:
    """Make each column's largest-magnitude entry positive, as eigenvector signs are arbitrary."""
    largest = columns[np.abs(columns).argmax(axis=0), np.arange(columns.shape[1])]
    return np.where(largest < 0, -columns, columns)
