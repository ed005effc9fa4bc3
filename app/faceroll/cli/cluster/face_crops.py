"""Crops one face out of a group photo, so that `import` cannot enroll another."""

from typing import NamedTuple

import cv2
import numpy as np

from faceroll.cli.cluster.scanning import DetectedFace, PhotoScanner
from faceroll_core.imaging.face import Box
from faceroll_core.imaging.pyramid import ImagePyramid

MARGINS = (0.6, 0.3, 0.1)  # fractions of the box on each side, in the order in which they are tried
MIN_SCALED_BOX_HEIGHT = 200  # a smaller pyramid level is used while the box stays this high
MIN_BOX_OVERLAP = 0.7
JPEG_QUALITY = 95


class Crop(NamedTuple):
    jpeg: bytes
    box: Box  # of the face, in the crop's pixels


def create_crop_candidates(image: ImagePyramid, face: DetectedFace) -> list[Crop]:
    """Return a crop for each of MARGINS, with the other faces painted over."""
    level = image.get_level(min(1, MIN_SCALED_BOX_HEIGHT / face.box.height))
    scale = level.shape[1] / image.width
    box, *other_boxes = (
        Box(*(round(scale * value) for value in item)) for item in (face.box, *face.other_boxes)
    )
    crops = []
    for margin in MARGINS:
        margin_x, margin_y = round(margin * box.width), round(margin * box.height)
        left, top = max(0, box.x - margin_x), max(0, box.y - margin_y)
        region = level[top : box.y + box.height + margin_y, left : box.x + box.width + margin_x]
        is_masked = np.zeros(region.shape[:2], bool)
        for other_box in other_boxes:
            is_masked[_get_slices(other_box, left, top)] = True
        is_masked[_get_slices(box, left, top)] = False
        pixels = region.copy()
        pixels[is_masked] = region.mean(axis=(0, 1))
        jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
        crops.append(Crop(jpeg, box._replace(x=box.x - left, y=box.y - top)))
    return crops


def select_importable_crop(crops: list[Crop], scanner: PhotoScanner) -> bytes | None:
    """Return the first crop in which the intended face, and no other, is detected."""
    for jpeg, box in crops:
        faces = scanner.detect_faces(jpeg)
        if len(faces) == 1 and faces[0].box.get_overlap(box) >= MIN_BOX_OVERLAP:
            return jpeg
    return None


def _get_slices(box: Box, left: int, top: int) -> tuple[slice, slice]:
    """Return the rows and columns of `box` in a region whose origin is (`left`, `top`)."""
    x, y = box.x - left, box.y - top
    return slice(max(0, y), max(0, y + box.height)), slice(max(0, x), max(0, x + box.width))
