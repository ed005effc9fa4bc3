"""Embeddings with their sample ids and person labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from faceroll_core.arrays import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class LabeledEmbeddings:
    ids: IntArray  # (n,)
    labels: IntArray  # (n,) equal for samples of the same person
    embeddings: FloatArray  # (n, D)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: IntArray | BoolArray | slice) -> Self:
        return type(self)(self.ids[rows], self.labels[rows], self.embeddings[rows])

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if not parts:
            return cls(np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, 0), np.float32))
        return cls(
            np.concatenate([part.ids for part in parts]),
            np.concatenate([part.labels for part in parts]),
            np.concatenate([part.embeddings for part in parts]),
        )


def compute_index_in_group(labels: IntArray) -> IntArray:
    """Return, for each of the (n,) `labels`, the number of earlier equal labels."""
    order = np.argsort(labels, kind="stable")
    sorted_labels = labels[order]
    indices = np.empty(len(labels), np.int64)
    indices[order] = np.arange(len(labels)) - np.searchsorted(sorted_labels, sorted_labels)
    return indices
