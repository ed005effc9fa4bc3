"""Decoded images at multiple resolutions, and transformed views of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np

from faceroll_core.arrays import FloatArray, ImageArray
from faceroll_core.imaging.geometry import make_scaling


class ImagePyramid:
    """Upright BGR pixels, cached in levels of full, half, quarter... resolution.

    `read_level(reduction)` returns the pixels downscaled by a power of two. It is called once with
    `initial_reduction`, and again only when a higher resolution is requested, down to
    `min_reduction`. Returned arrays are shared with the cache: do not modify them.
    """

    def __init__(
        self,
        width: int,
        height: int,
        read_level: Callable[[int], ImageArray],
        initial_reduction: int = 1,
        min_reduction: int = 1,
    ) -> None:
        self.width = width
        self.height = height
        self._read_level = read_level
        self._min_reduction = min_reduction
        self._levels = {initial_reduction: read_level(initial_reduction)}

    @classmethod
    def from_pixels(cls, pixels: ImageArray) -> ImagePyramid:
        return cls(pixels.shape[1], pixels.shape[0], lambda _: pixels)

    def get_pixels(self, scale: float = 1.0) -> ImageArray:
        """Return (round(height * scale), round(width * scale), 3) pixels."""
        level = self.get_level(scale)
        size = max(1, round(self.width * scale)), max(1, round(self.height * scale))
        return level if size == level.shape[1::-1] else cast(ImageArray, cv2.resize(level, size))

    def get_level(self, scale: float) -> ImageArray:
        """Return the smallest level whose scale is at least `scale`, or else the largest level."""
        return self._load_level(max(self._min_reduction, 2 ** math.floor(-math.log2(scale))))

    def encode_jpeg(self, max_size: int) -> bytes:
        """Return a JPEG whose longer side is at most `max_size` pixels."""
        pixels = self.get_pixels(min(1.0, max_size / max(self.width, self.height)))
        return cv2.imencode(".jpg", pixels)[1].tobytes()

    def get_transform_from(self, pixels: ImageArray) -> FloatArray:
        """Return the (3, 3) transform from resized `pixels` to image coordinates."""
        return make_scaling(self.width / pixels.shape[1], self.height / pixels.shape[0])

    def close(self) -> None:
        """Free the pixels. Only `width` and `height` remain usable."""
        del self._levels, self._read_level

    def _load_level(self, reduction: int) -> ImageArray:
        if reduction not in self._levels:
            if reduction < min(self._levels):
                self._levels[reduction] = self._read_level(reduction)
            else:
                larger = self._load_level(reduction // 2)
                size = np.maximum(1, np.array(larger.shape[1::-1]) // 2).tolist()
                self._levels[reduction] = cast(ImageArray, cv2.resize(larger, size))
        return self._levels[reduction]


@dataclass(frozen=True)
class View:
    """Detector input: an image after scaling, normalization, padding and rotation."""

    pixels: ImageArray  # (height, width, 3), BGR
    to_image: FloatArray  # (3, 3), from view to image coordinates

    def rotate(self, quarter_turns: int) -> View:
        """Return the view rotated counterclockwise by `quarter_turns` × 90°."""
        pixels, to_image = self.pixels, self.to_image
        for _ in range(quarter_turns):
            to_image = to_image @ np.array([[0, -1, pixels.shape[1] - 1], [1, 0, 0], [0, 0, 1]])
            pixels = cast(ImageArray, cv2.rotate(pixels, cv2.ROTATE_90_COUNTERCLOCKWISE))
        return View(pixels, to_image)
