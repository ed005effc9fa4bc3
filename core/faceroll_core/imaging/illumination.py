"""Illumination normalization of detector input."""

import numpy as np

from faceroll_core.arrays import ImageArray
from faceroll_core.jit import compile_kernel

TARGET_MEDIAN = 0.45  # fraction of the white level
MIN_GAMMA = 0.35
MAX_GAIN = 12.0


def normalize_illumination(pixels: ImageArray, sample: ImageArray) -> ImageArray:
    """Apply a gain and gamma curve to `pixels`, metered on `sample`.

    The gain maps the maximum of `sample` to 255, and the gamma raises its median to TARGET_MEDIAN.
    """
    # flatten() gives contiguous writable copies, so numba compiles a single signature.
    return _apply_tone_curve(pixels.flatten(), sample.flatten()).reshape(pixels.shape)


@compile_kernel()
def _apply_tone_curve(values: ImageArray, sample: ImageArray) -> ImageArray:
    """Overwrite flat `values` with their tone-mapped levels, and return them."""
    counts = np.zeros(256, np.int64)
    for value in sample:
        counts[value] += 1
    median = max_level = cumulative_count = 0
    for level in range(256):
        if counts[level]:
            max_level = level
            median = level if 2 * cumulative_count < len(sample) else median
            cumulative_count += counts[level]
    white_level = max(max_level, 255 / MAX_GAIN)
    gamma = max(
        MIN_GAMMA, np.log(TARGET_MEDIAN) / np.log(min(max(median, 1) / white_level, TARGET_MEDIAN))
    )
    curve = np.empty(256, np.uint8)
    for level in range(256):
        curve[level] = 255 * min(level / white_level, 1) ** gamma
    for index in range(len(values)):
        values[index] = curve[values[index]]
    return values
