"""The enrolled templates, quantized to int8 to reduce the memory traffic of a full scan."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from faceroll_core.arrays import BoolArray, FloatArray, IntArray, hash_ids
from faceroll_core.jit import compile_kernel
from faceroll_core.matching.labeled_embeddings import LabeledEmbeddings, compute_index_in_group
from faceroll_core.matching.prefilter import BitArray, pack_bits

NO_LABEL = -1
SAMPLES_PER_ROUND = 10  # per person, in subsample_gallery
MIN_HASHED_ROWS = 20_000  # np.isin is fast enough for fewer, and needs no compilation
HASH_TABLE_SIZE = 2**16


@dataclass(frozen=True)
class GalleryView:
    """An immutable view of the gallery at one moment."""

    ids: IntArray  # (N,)
    labels: IntArray  # (N,) NO_LABEL for a removed sample
    codes: NDArray[np.int8]  # (N, D)
    scales: FloatArray  # (N,) a template is its code times its scale
    person_count: int
    # (N, W) the packed signs of the leading `sign_dimensions` dimensions, for the prefilter
    signs: BitArray = field(default_factory=lambda: np.empty((0, 0), np.uint64))
    sign_dimensions: int = 0

    @classmethod
    def from_embeddings(cls, samples: LabeledEmbeddings) -> Self:
        codes, scales = _quantize_embeddings(samples.embeddings)
        return cls(samples.ids, samples.labels, codes, scales, len(np.unique(samples.labels)))

    def get_embeddings(self, rows: IntArray) -> FloatArray:
        """Dequantize the templates in (n,) `rows` to (n, D) embeddings."""
        return self.codes[rows] * self.scales[rows, None]

    def get_samples(self, rows: IntArray) -> LabeledEmbeddings:
        return LabeledEmbeddings(self.ids[rows], self.labels[rows], self.get_embeddings(rows))

    def get_live_rows(self) -> IntArray:
        return np.flatnonzero(self.labels != NO_LABEL)

    def find_rows_by_label(self, labels: ArrayLike) -> IntArray:
        """Return the rows of the people with `labels`, in ascending order."""
        return _find_indices(self.labels, labels)

    def find_rows_by_id(self, ids: ArrayLike) -> IntArray:
        """Return the live rows of the samples with `ids`, in ascending order."""
        rows = _find_indices(self.ids, ids)
        return rows[self.labels[rows] != NO_LABEL]


class Gallery:
    """A single-writer gallery. Rows are append-only, so views share its arrays without copying."""

    def __init__(self, dimensions: int, auxiliary_dimensions: int = 0) -> None:
        """Searches omit the trailing `auxiliary_dimensions`, so those are not indexed."""
        self._sign_dimensions = dimensions - auxiliary_dimensions
        self._signs = pack_bits(np.empty((0, self._sign_dimensions), bool))
        self._ids = np.empty(0, np.int64)
        self._labels = np.empty(0, np.int64)
        self._codes = np.empty((0, dimensions), np.int8)
        self._scales = np.empty(0, np.float32)
        self._row_count = 0
        self._has_removed_rows = False
        self._sample_counts: Counter[int] = Counter()

    def get_view(self) -> GalleryView:
        rows = slice(self._row_count)
        arrays = self._ids[rows], self._labels[rows], self._codes[rows], self._scales[rows]
        signs = self._signs[rows]
        for array in (*arrays, signs):
            array.flags.writeable = False
        return GalleryView(*arrays, len(self._sample_counts), signs, self._sign_dimensions)

    def add(self, samples: LabeledEmbeddings) -> None:
        self.reserve(len(samples))
        rows = slice(self._row_count, self._row_count + len(samples))
        self._ids[rows], self._labels[rows] = samples.ids, samples.labels
        self._codes[rows], self._scales[rows] = _quantize_embeddings(samples.embeddings)
        self._signs[rows] = pack_bits(samples.embeddings[:, : self._sign_dimensions] > 0)
        self._row_count = rows.stop
        self._sample_counts.update(samples.labels.tolist())

    def remove(self, ids: Sequence[int]) -> None:
        """Remove the samples with `ids`. Unknown ids are ignored."""
        rows = self.get_view().find_rows_by_id(ids)
        if not len(rows):
            return
        for label in self._labels[rows].tolist():
            self._sample_counts[label] -= 1
            if not self._sample_counts[label]:
                del self._sample_counts[label]
        # Existing views share these arrays, so the codes stay until compact() copies the rest.
        self._labels = self._labels.copy()
        self._labels[rows] = NO_LABEL
        self._has_removed_rows = True

    def compact(self) -> bool:
        """Release the codes of removed samples. Return whether there were any."""
        has_removed_rows = self._has_removed_rows
        if has_removed_rows:
            self._reallocate_arrays(0)
        return has_removed_rows

    def reserve(self, extra_rows: int) -> None:
        """Ensure capacity for `extra_rows` more samples."""
        if self._row_count + extra_rows > len(self._ids):
            self._reallocate_arrays(extra_rows)

    def _reallocate_arrays(self, extra_rows: int) -> None:
        live_rows = self.get_view().get_live_rows()
        capacity = (len(live_rows) + extra_rows) * 5 // 4 + 64

        def copy_live_rows(array: NDArray[Any]) -> NDArray[Any]:
            buffer = np.zeros((capacity, *array.shape[1:]), array.dtype)
            np.take(array, live_rows, axis=0, out=buffer[: len(live_rows)], mode="clip")
            return buffer

        self._ids, self._labels = copy_live_rows(self._ids), copy_live_rows(self._labels)
        self._codes, self._scales = copy_live_rows(self._codes), copy_live_rows(self._scales)
        self._signs = copy_live_rows(self._signs)
        self._row_count, self._has_removed_rows = len(live_rows), False


def _find_indices(values: IntArray, targets: ArrayLike) -> IntArray:
    """Return `np.flatnonzero(np.isin(values, targets))`, in one pass over large `values`."""
    if len(values) < MIN_HASHED_ROWS:
        return np.flatnonzero(np.isin(values, targets))
    is_target_hash = np.zeros(HASH_TABLE_SIZE, bool)
    is_target_hash[np.asarray(targets, np.int64) % HASH_TABLE_SIZE] = True
    indices = _find_hash_matches(values, is_target_hash)
    return indices[np.isin(values[indices], targets)]


@compile_kernel()
def _find_hash_matches(values: IntArray, is_target_hash: BoolArray) -> IntArray:
    indices, count = np.empty(len(values), np.int64), 0  # only the written pages become resident
    for index in range(len(values)):
        if is_target_hash[values[index] & (HASH_TABLE_SIZE - 1)]:
            indices[count] = index
            count += 1
    return indices[:count]


def _quantize_embeddings(embeddings: FloatArray) -> tuple[NDArray[np.int8], FloatArray]:
    """Return (n, D) codes and (n,) scales. Quantization changes a cosine by less than 0.001."""
    scales = (np.abs(embeddings).max(axis=1, initial=1e-9) / 127).astype(np.float32)
    return np.rint(embeddings / scales[:, None]).astype(np.int8), scales


def subsample_gallery(gallery: GalleryView, limit: int) -> LabeledEmbeddings:
    """Select up to `limit` samples, ordered by id.

    Each round takes the next SAMPLES_PER_ROUND newest samples of every person, in hash order of
    label, so that no person dominates the result.
    """
    rows = gallery.get_live_rows()[::-1]
    if len(rows) > limit:
        labels = gallery.labels[rows]
        rounds = compute_index_in_group(labels) // SAMPLES_PER_ROUND
        rows = rows[np.lexsort((hash_ids(labels), rounds))[:limit]]
    return gallery.get_samples(rows[np.argsort(gallery.ids[rows])])
