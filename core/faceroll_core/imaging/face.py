"""Detected faces, the geometry that derives them from landmarks, and the detector protocol."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from faceroll_core.arrays import FloatArray
from faceroll_core.imaging.chip import CHIP_MARGIN, FACE_SIDE, REFERENCE_LANDMARKS, Chip
from faceroll_core.imaging.geometry import (
    estimate_similarity_transform,
    get_transform_scale,
    transform_points,
)

if TYPE_CHECKING:
    from faceroll_core.imaging.pyramid import ImagePyramid

# YuNet's mean bounding box, in chip pixels.
BOX_CENTER = CHIP_MARGIN + np.array([56.0, 58.0])
BOX_HALF_SIZE = np.array([40.0, 54.0])

# Geometry of an image cropped from brow to chin, as in Extended Yale B.
CROP_ZOOM = 1.6  # face size divided by image size
CROP_CENTER = np.array([56.0, 70.0])  # the image center, in the FACE_SIDE crop


class Box(NamedTuple):
    """A bounding box in image pixels, after EXIF orientation."""

    x: int
    y: int
    width: int
    height: int

    @property
    def area(self) -> int:
        return self.width * self.height

    def get_center_distance(self, width: int, height: int) -> float:
        """Return the distance from the box center to the center of a `width` × `height` image."""
        return abs(complex(2 * self.x + self.width - width, 2 * self.y + self.height - height)) / 2

    def get_overlap(self, other: Box) -> float:
        """Return the intersection area divided by the area of the smaller box."""
        overlap_width = min(self.x + self.width, other.x + other.width) - max(self.x, other.x)
        overlap_height = min(self.y + self.height, other.y + other.height) - max(self.y, other.y)
        return max(0, overlap_width) * max(0, overlap_height) / min(self.area, other.area)


@dataclass(frozen=True)
class Face:
    box: Box
    landmarks: FloatArray  # (5, 2) eyes, nose tip, mouth corners; left first when upright
    confidence: float  # 0 to 1
    chip: Chip | None = None  # set if the detector has already aligned the face


class Detector(Protocol):
    """Not thread-safe: create one per thread."""

    def detect_faces(self, image: ImagePyramid) -> list[Face]:
        """Return every face in `image`, largest first."""

    def scan_region(self, image: ImagePyramid, box: Box, min_face_size: int) -> list[Face]:
        """Return upright proposals within `box` of a video frame, at the least cost."""

    def verify_face(self, image: ImagePyramid, face: Face, is_known_face: bool) -> Face | None:
        """Return a proposal with accurate landmarks, or None if it is not a human face."""

    def get_full_frame_face(self, image: ImagePyramid) -> Face:
        """Return a face that covers `image`, for images that are already cropped to one face."""


def build_face(image: ImagePyramid, landmarks: FloatArray, confidence: float) -> Face:
    """Build a Face from (5, 2) `landmarks`, with a box derived from them and clipped to `image`."""
    from_chip = estimate_similarity_transform(REFERENCE_LANDMARKS, landmarks)
    center = transform_points(BOX_CENTER, from_chip)
    half_size = np.sqrt(from_chip[:2, :2] ** 2 @ BOX_HALF_SIZE**2)  # bounds the rotated ellipse
    image_size = np.array([image.width, image.height])
    left, top = np.clip(np.rint(center - half_size), 0, image_size - 1).astype(int).tolist()
    right, bottom = np.clip(np.rint(center + half_size), 0, image_size).astype(int).tolist()
    box = Box(left, top, max(1, right - left), max(1, bottom - top))
    return Face(box, landmarks.astype(np.float32), float(confidence))


def get_full_frame_face(image: ImagePyramid) -> Face:
    """Return a face that covers `image`. It depends on the size only, so not on illumination."""
    image_size = np.array([image.width, image.height])
    size = CROP_ZOOM * math.sqrt(image.width * image.height)
    offsets = (REFERENCE_LANDMARKS - CHIP_MARGIN - CROP_CENTER) * size / FACE_SIDE
    landmarks = offsets + (image_size - 1) / 2
    return Face(Box(0, 0, image.width, image.height), landmarks.astype(np.float32), 1.0)


def measure_face_size(landmarks: FloatArray) -> float:
    """Return the side of the FACE_SIDE crop in the units of `landmarks`: about brow to chin."""
    return FACE_SIDE * get_transform_scale(
        estimate_similarity_transform(REFERENCE_LANDMARKS, landmarks)
    )
