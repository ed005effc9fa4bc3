"""The first pass of a large gallery's search, which reads one bit per dimension of each template.

A template is reduced to its signs, and a probe to three bit planes, so that their dot product is a
weighted sum of Hamming distances. The index needs no training, and a row depends on no other.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from faceroll_core.arrays import BoolArray, FloatArray
from faceroll_core.jit import compile_kernel, define_intrinsic

BLOCK_BITS = 128  # the kernel reads two 64-bit words per iteration
PLANE_COUNT = 3
# In units of the weights' RMS. It minimizes the error of 8 uniform levels on a normal distribution.
QUANTIZATION_STEP = 0.586

BitArray = NDArray[np.uint64]


def pack_bits(bits: BoolArray) -> BitArray:
    """Pack (n, d) `bits` into (n, W) words, padded with zeros to a multiple of BLOCK_BITS."""
    packed = np.packbits(bits, axis=1)
    return np.pad(packed, ((0, 0), (0, -packed.shape[1] % (BLOCK_BITS // 8)))).view(np.uint64)


def compute_sign_distances(signs: BitArray, weights: FloatArray) -> NDArray[np.uint16]:
    """Return (N,) distances that fall as the dot product of `signs` and (d,) `weights` grows.

    A distance is at most 7 d, which fits the result's type up to d = 9,362.
    """
    step = QUANTIZATION_STEP * max(float(np.sqrt(np.mean(weights**2))), 1e-12)
    level_count = 2**PLANE_COUNT
    levels = np.clip(weights // step + level_count // 2, 0, level_count - 1).astype(np.int64)
    planes = pack_bits((levels >> np.arange(PLANE_COUNT)[:, None]) & 1 == 1)
    distances = np.empty(len(signs), np.uint16)
    _sum_hamming_distances(signs, planes, distances)
    return distances


@define_intrinsic
def _count_bits(typing_context: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@compile_kernel(inline="always")
def _compute_word_distance(word: Any, low: Any, middle: Any, high: Any) -> Any:
    two, four = np.uint64(2), np.uint64(4)
    return (
        _count_bits(word ^ low) + two * _count_bits(word ^ middle) + four * _count_bits(word ^ high)
    )


@compile_kernel()
def _sum_hamming_distances(
    signs: BitArray, planes: BitArray, distances: NDArray[np.uint16]
) -> None:
    chunk_rows = 512  # whose signs stay in the cache while each block of columns is read
    for start in range(0, len(signs), chunk_rows):
        chunk, totals = signs[start : start + chunk_rows], distances[start : start + chunk_rows]
        totals[:] = 0
        for block in range(signs.shape[1] // 2):
            left, right = np.uint64(2 * block), np.uint64(2 * block + 1)
            low_0, middle_0, high_0 = planes[0, left], planes[1, left], planes[2, left]
            low_1, middle_1, high_1 = planes[0, right], planes[1, right], planes[2, right]
            for row in range(len(chunk)):
                totals[row] += _compute_word_distance(
                    chunk[row, left], low_0, middle_0, high_0
                ) + _compute_word_distance(chunk[row, right], low_1, middle_1, high_1)
