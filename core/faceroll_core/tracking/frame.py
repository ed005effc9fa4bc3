"""A video frame, whose pixels are converted only if something in it moves."""

from dataclasses import dataclass
from typing import Protocol, cast

import cv2

from faceroll_core.arrays import ImageArray
from faceroll_core.imaging.pyramid import ImagePyramid


class VideoFrame(Protocol):
    """Sizes and pixels are those that a player shows: upright, with square pixels."""

    @property
    def time(self) -> float:
        """Seconds on any clock that does not go back."""

    def get_luma(self, side: int) -> ImageArray:
        """Return 2-D gray levels of the whole frame, whose long side is about `side` pixels."""

    def get_image(self) -> ImagePyramid: ...


@dataclass(frozen=True)
class StillFrame:
    """A frame that is already decoded."""

    time: float
    image: ImagePyramid

    def get_luma(self, side: int) -> ImageArray:
        pixels = self.image.get_pixels(min(1, side / max(self.image.width, self.image.height)))
        return cast(ImageArray, cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY))

    def get_image(self) -> ImagePyramid:
        return self.image
