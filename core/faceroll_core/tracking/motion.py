"""Finds the part of a frame that changed."""

from typing import NamedTuple

import cv2
import numpy as np

from faceroll_core.arrays import ImageArray

LUMA_SIDE = 128  # a 30 px face in a 1080p frame still covers two pixels
MIN_LEVEL_CHANGE = 10  # gray levels, above sensor and compression noise at this size
MIN_DARK_LEVEL_CHANGE, DARK_CHANGE_FRACTION = 5, 0.2  # of the mean level, for a dark scene
MIN_CHANGED_PIXELS = 3


class Region(NamedTuple):
    """A rectangle in fractions of the frame's width and height."""

    left: float = 0.0
    top: float = 0.0
    right: float = 1.0
    bottom: float = 1.0

    def contains_point(self, x: float, y: float) -> bool:
        return self.left <= x <= self.right and self.top <= y <= self.bottom


WHOLE_FRAME = Region()


class MotionGate:
    """Compares each frame with the last one that was scanned, so slow motion accumulates."""

    def __init__(self, region: Region) -> None:
        self._region = region
        self._reference: ImageArray | None = None

    def find_motion(self, luma: ImageArray) -> Region | None:
        """Return the bounds of what changed within the region. The first frame changes all."""
        reference = self._reference
        if reference is None or reference.shape != luma.shape:
            self._reference = luma.copy()
            return self._region
        height, width = luma.shape
        left, top, right, bottom = np.multiply(self._region, (width, height) * 2).tolist()
        window = np.s_[int(top) : int(bottom) + 1, int(left) : int(right) + 1]
        dark_change = max(MIN_DARK_LEVEL_CHANGE, DARK_CHANGE_FRACTION * cv2.mean(luma[window])[0])
        difference = cv2.absdiff(luma[window], reference[window])
        mask = cv2.threshold(difference, min(MIN_LEVEL_CHANGE, dark_change), 1, cv2.THRESH_BINARY)[
            1
        ]
        if cv2.countNonZero(mask) < MIN_CHANGED_PIXELS:
            return None
        self._reference = luma.copy()
        x, y, mask_width, mask_height = cv2.boundingRect(mask)
        x, y = x + int(left), y + int(top)
        return Region(x / width, y / height, (x + mask_width) / width, (y + mask_height) / height)
