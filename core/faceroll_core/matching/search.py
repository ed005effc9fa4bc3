"""Top-k search of the gallery by cosine similarity: exhaustive, or prefiltered if it is large."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from faceroll_core.arrays import FloatArray, IntArray
from faceroll_core.jit import compile_kernel, define_intrinsic
from faceroll_core.matching.gallery import NO_LABEL, GalleryView
from faceroll_core.matching.prefilter import compute_sign_distances

MAX_EXHAUSTIVE_ROWS = 100_000
# The prefilter keeps the larger of these. An impostor's best match sets them: unlike a mated
# probe's, it barely stands out from the other rows.
MIN_RESCORED_ROWS = 35_000
MIN_RESCORED_FRACTION = 0.035
CUTOFF_SAMPLE_SIZE = 8192  # rows from which the prefilter's cutoff is estimated
MAGNITUDE_SAMPLE_SIZE = 128  # rows from which each dimension's magnitude is estimated
PREFETCH_DISTANCE = 8  # rows
CACHE_LINE_BYTES = 64


def search_top_k(gallery: GalleryView, probes: FloatArray, k: int) -> tuple[IntArray, FloatArray]:
    """Return the M ≤ `k` nearest labels (P, M) of (P, d) `probes` and their best products (P, M).

    With d < D, only the leading d dimensions of the templates are read. The search is approximate
    if d is `gallery.sign_dimensions` and the gallery has more than MAX_EXHAUSTIVE_ROWS rows.
    """
    k = min(k, gallery.person_count)
    top_labels = np.full((len(probes), k), NO_LABEL, np.int64)
    top_cosines = np.full((len(probes), k), -np.inf, np.float32)
    if not k:
        return top_labels, top_cosines
    probes = np.ascontiguousarray(probes, np.float32)
    row_count = len(gallery.labels)

    def scan_rows(rows: IntArray, batch: slice) -> None:
        templates = gallery.codes, gallery.scales, gallery.labels
        _scan_rows(*templates, rows, probes[batch], top_labels[batch], top_cosines[batch])

    if row_count <= MAX_EXHAUSTIVE_ROWS or probes.shape[1] != gallery.sign_dimensions:
        scan_rows(np.arange(row_count), slice(None))
        return top_labels, top_cosines
    for index, probe in enumerate(probes):
        scan_rows(_prefilter_rows(gallery, probe), slice(index, index + 1))
        if top_labels[index, -1] == NO_LABEL:  # those rows have fewer than k labels
            scan_rows(np.arange(row_count), slice(index, index + 1))
    return top_labels, top_cosines


def _prefilter_rows(gallery: GalleryView, probe: FloatArray) -> IntArray:
    """Return the rows whose signs are nearest to the (d,) `probe`, in ascending order."""
    row_count = len(gallery.labels)
    stride = max(1, row_count // CUTOFF_SAMPLE_SIZE)
    sampled_rows = stride * np.flatnonzero(gallery.labels[::stride] != NO_LABEL)
    rank = int(max(MIN_RESCORED_ROWS / stride, MIN_RESCORED_FRACTION * len(sampled_rows)))
    if rank >= len(sampled_rows):  # most rows were removed
        return gallery.get_live_rows()
    # A sign stands for its dimension's mean magnitude, which varies unless the space is whitened.
    codes = gallery.codes[sampled_rows[:: max(1, len(sampled_rows) // MAGNITUDE_SAMPLE_SIZE)]]
    magnitudes = np.abs(codes[:, : len(probe)]).mean(axis=0, dtype=np.float32)
    distances = compute_sign_distances(gallery.signs, probe * magnitudes)
    return np.flatnonzero(distances <= np.partition(distances[sampled_rows], rank)[rank])


@define_intrinsic
def _prefetch_address(typing_context: Any, address: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, int32 = ir.IntType(8).as_pointer(), ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [pointer, int32, int32, int32])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [pointer], function_type)
        flags = int32(0), int32(3), int32(1)  # for reading, into every cache level, as data
        builder.call(prefetch, [builder.inttoptr(arguments[0], pointer), *flags])

    return types.void(address), generate_code


@compile_kernel(fastmath={"reassoc", "contract"})
def _scan_rows(
    codes: NDArray[np.int8],
    scales: FloatArray,
    labels: IntArray,
    rows: IntArray,
    probes: FloatArray,
    top_labels: IntArray,
    top_cosines: FloatArray,
) -> None:
    for index, row in enumerate(rows):
        # The hardware prefetcher does not predict sparse rows.
        next_row = rows[min(index + PREFETCH_DISTANCE, len(rows) - 1)]
        address = np.int64(codes.ctypes.data) + next_row * codes.strides[0]
        for offset in range(0, probes.shape[1] + CACHE_LINE_BYTES - 1, CACHE_LINE_BYTES):
            _prefetch_address(address + offset)
        if labels[row] == NO_LABEL:
            continue
        for probe in range(len(probes)):
            dot_product = np.float32(0)
            for column in range(probes.shape[1]):
                dot_product += np.float32(codes[row, column]) * probes[probe, column]
            cosine = dot_product * scales[row]
            if cosine > top_cosines[probe, -1]:
                _insert_candidate(top_labels[probe], top_cosines[probe], labels[row], cosine)


@compile_kernel()
def _insert_candidate(
    top_labels: IntArray, top_cosines: FloatArray, label: int, cosine: float
) -> None:
    """Insert `label` into the descending top-k list, keeping only its highest cosine."""
    index = 0
    while index < len(top_labels) - 1 and top_labels[index] != label:
        index += 1
    if cosine <= top_cosines[index]:
        return
    while index and top_cosines[index - 1] < cosine:
        top_labels[index], top_cosines[index] = top_labels[index - 1], top_cosines[index - 1]
        index -= 1
    top_labels[index], top_cosines[index] = label, cosine
