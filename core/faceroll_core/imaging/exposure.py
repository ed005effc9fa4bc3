"""Exposure correction of chips before SFace. The fused fingerprint covers these constants."""

from dataclasses import replace

import cv2
import numpy as np

from faceroll_core.imaging.chip import Chip

METERING_REGION = np.s_[70:150, 64:128]  # the inner face, in chip pixels
# The gray level at each quantile of METERING_REGION is raised to at least its target level.
SHADOW_QUANTILE, SHADOW_LEVEL = 0.25, 60
HIGHLIGHT_QUANTILE, HIGHLIGHT_LEVEL = 0.98, 128
MAX_GAIN = 8
MIN_GAMMA = 0.4


def correct_exposure(chip: Chip) -> Chip:
    """Apply a gain and gamma curve, which is the identity for a well-exposed face."""
    gray = cv2.cvtColor(chip.pixels[METERING_REGION], cv2.COLOR_BGR2GRAY)
    levels = np.sort(gray, None, kind="stable")  # radix sort
    shadow = int(levels[int(SHADOW_QUANTILE * levels.size)])
    highlight = int(levels[int(HIGHLIGHT_QUANTILE * levels.size)])
    gain = np.clip(HIGHLIGHT_LEVEL / max(highlight, 1), 1, MAX_GAIN)
    gamma = np.log(SHADOW_LEVEL / 255) / np.log(np.clip(gain * shadow, 1, SHADOW_LEVEL) / 255)
    curve = 255 * np.linspace(0, gain, 256).clip(max=1) ** max(gamma, MIN_GAMMA)
    pixels = cv2.LUT(chip.pixels, curve.round().astype(np.uint8))
    return replace(chip, pixels=np.asarray(pixels, np.uint8))
