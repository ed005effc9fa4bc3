"""Gabor Ordinal Measures: block histograms of the signs of lobe filters on Gabor responses."""

from collections.abc import Sequence

import numpy as np

from faceroll_core.arrays import FloatArray, ImageArray
from faceroll_core.embedding.gabor import (
    COMPONENT_COUNT,
    ORIENTATION_COUNT,
    SCALE_COUNT,
    GaborScale,
    convert_to_polar,
)
from faceroll_core.embedding.ordinal import (
    BORDER,
    FILTER_COUNT,
    GOM_SIDE,
    SPAN,
    STRIDE,
    encode_signs,
)
from faceroll_core.jit import compile_kernel

GRID_SIDE = 4
BLOCK_SIDE = GOM_SIDE // GRID_SIDE
BLOCK_COUNT = GRID_SIDE * GRID_SIDE
BIN_COUNT = 64
DESCRIPTOR_SHAPE = (SCALE_COUNT, COMPONENT_COUNT, BLOCK_COUNT, FILTER_COUNT, BIN_COUNT)


class Gom:
    """The descriptor before dimensionality reduction. Thread-safe."""

    def __init__(self, scales: Sequence[int] = range(SCALE_COUNT)) -> None:
        self._bank = [GaborScale(scale, GOM_SIDE, BORDER) for scale in scales]

    def __call__(self, gray: ImageArray | FloatArray) -> FloatArray:
        """Return the flat descriptor of a (GOM_SIDE, GOM_SIDE) image: 32,768 values per scale.

        Each histogram has unit L2 norm.
        """
        if gray.shape != (GOM_SIDE, GOM_SIDE):
            raise ValueError(f"gray must be a {GOM_SIDE}×{GOM_SIDE} image, got shape {gray.shape}")
        image = (gray - gray.mean()).astype(np.float32)
        histograms = np.empty((len(self._bank), *DESCRIPTOR_SHAPE[1:]), np.float32)
        for scale, wavelets in enumerate(self._bank):
            _compute_scale_histograms(wavelets.compute_responses(image), histograms[scale])
        return histograms.ravel()


@compile_kernel()
def _compute_scale_histograms(responses: FloatArray, histograms: FloatArray) -> None:
    """Fill `histograms`, of DESCRIPTOR_SHAPE[1:], from (ORIENTATION_COUNT, 2, STRIDE²)."""
    codes = np.zeros((COMPONENT_COUNT, FILTER_COUNT, SPAN), np.uint8)
    polar = np.empty((2, STRIDE * STRIDE), np.float32)
    scratch = np.empty_like(polar)
    for orientation in range(ORIENTATION_COUNT):
        real, imaginary = responses[orientation, 0], responses[orientation, 1]
        convert_to_polar(real, imaginary, polar[0], polar[1])
        for component, image in enumerate((polar[0], polar[1], real, imaginary)):
            encode_signs(image, orientation, codes[component], scratch)
    for component in range(COMPONENT_COUNT):
        _compute_sqrt_histograms(codes[component], histograms[component])


@compile_kernel(fastmath=True)
def _compute_sqrt_histograms(codes: ImageArray, histograms: FloatArray) -> None:
    """Fill (BLOCK_COUNT, FILTER_COUNT, BIN_COUNT) `histograms` from (FILTER_COUNT, SPAN)."""
    counts = np.empty((FILTER_COUNT, BIN_COUNT), np.int32)
    for block in range(BLOCK_COUNT):
        counts[:] = 0
        block_start = (block // GRID_SIDE * STRIDE + block % GRID_SIDE) * BLOCK_SIDE
        for row in range(BLOCK_SIDE):
            for column in range(BLOCK_SIDE):
                # An unsigned index skips the check for negative indices.
                pixel = np.uint64(block_start + row * STRIDE + column)
                # Filters are innermost, so consecutive increments have no data dependency.
                for filter_index in range(FILTER_COUNT):
                    counts[filter_index, codes[filter_index, pixel] >> 2] += 1
        for filter_index in range(FILTER_COUNT):
            for code in range(BIN_COUNT):
                fraction = np.float32(counts[filter_index, code]) * np.float32(1 / BLOCK_SIDE**2)
                histograms[block, filter_index, code] = np.sqrt(fraction)
