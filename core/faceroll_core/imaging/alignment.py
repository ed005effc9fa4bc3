"""Face alignment, and the JPEG encoding in which chips are stored."""

import math
from contextlib import suppress
from typing import cast

import cv2
import numpy as np

from faceroll_core.arrays import FloatArray, ImageArray
from faceroll_core.imaging.chip import CHIP_SIDE, REFERENCE_LANDMARKS, Chip
from faceroll_core.imaging.decoding import ImageTooLargeError, UnreadableImageError, decode_image
from faceroll_core.imaging.face import Face
from faceroll_core.imaging.geometry import (
    estimate_similarity_transform,
    get_transform_scale,
    invert_transform,
    make_translation,
    transform_points,
)
from faceroll_core.imaging.jpeg_structure import END_OF_IMAGE, START_OF_IMAGE
from faceroll_core.imaging.pyramid import ImagePyramid

JPEG_QUALITY = 92
MAX_UPSCALE = 1.15  # upscaling a reduced level this much is cheaper than decoding a larger one
MAX_UNFILTERED_DOWNSCALE = 1.25  # beyond this, bilinear sampling aliases without a low-pass filter
FADE_WIDTH = 24  # chip pixels over which the image border blends into the fill color
INNER_FACE = np.s_[84:140, 72:120]  # brows to mouth
MAX_COORDINATE = CHIP_SIDE - 1
CORNERS = np.array(
    [[0.0, 0], [MAX_COORDINATE, 0], [0, MAX_COORDINATE], [MAX_COORDINATE, MAX_COORDINATE]]
)


def align_face(image: ImagePyramid, face: Face) -> Chip:
    """Warp `face` by the similarity transform that fits its landmarks to REFERENCE_LANDMARKS."""
    if face.chip:
        return face.chip
    to_chip = estimate_similarity_transform(face.landmarks, REFERENCE_LANDMARKS)
    level = image.get_level(get_transform_scale(to_chip) / MAX_UPSCALE)
    pixels = _warp_chip(level, invert_transform(to_chip @ image.get_transform_from(level)))
    return Chip(pixels, transform_points(face.landmarks, to_chip).astype(np.float32))


def extract_patch(
    image: ImagePyramid, to_image: FloatArray, side: int, max_scale: float = 1.0
) -> ImageArray:
    """Resample a `side` × `side` patch; `to_image` maps patch to image coordinates.

    `max_scale` limits the resolution that is requested from `image`.
    """
    level = image.get_level(min(max_scale, 1 / get_transform_scale(to_image)))
    patch = cv2.warpAffine(
        level,
        (invert_transform(image.get_transform_from(level)) @ to_image)[:2],
        (side, side),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return cast(ImageArray, patch)


def encode_chip(chip: Chip) -> bytes:
    return cv2.imencode(".jpg", chip.pixels, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()


def decode_chip(jpeg: bytes, landmarks: FloatArray) -> Chip:
    """Decode a stored chip. Imported chips are untrusted, so the header size is checked first."""
    with suppress(UnreadableImageError, ImageTooLargeError):
        # Unlike a photo, a chip is written whole, so a missing end marker means damage.
        if jpeg.startswith(START_OF_IMAGE) and END_OF_IMAGE in jpeg:
            pixels = decode_image(jpeg, CHIP_SIDE**2).get_pixels()
            if pixels.shape[:2] == (CHIP_SIDE, CHIP_SIDE):
                return Chip(pixels, np.asarray(landmarks, np.float32).reshape(5, 2))
    raise UnreadableImageError(f"the face chip is damaged: expected a {CHIP_SIDE}×{CHIP_SIDE} JPEG")


def _warp_chip(level: ImageArray, to_level: FloatArray) -> ImageArray:
    """Resample (CHIP_SIDE, CHIP_SIDE, 3) pixels; `to_level` maps chip to `level` coordinates."""
    corners = transform_points(CORNERS, to_level)
    max_xy = np.array(level.shape[1::-1]) - 1
    left, top = np.clip(corners.min(axis=0) - 3, 0, max_xy).astype(int)
    right, bottom = np.clip(corners.max(axis=0) + 3, 0, max_xy).astype(int)
    region = level[top : bottom + 1, left : right + 1]
    if (downscale := get_transform_scale(to_level)) > MAX_UNFILTERED_DOWNSCALE:
        region = cast(
            ImageArray, cv2.GaussianBlur(region, (5, 5), 0.55 * math.sqrt(downscale**2 - 1))
        )
    pixels = cv2.warpAffine(
        region,
        (make_translation(-left, -top) @ to_level)[:2],
        (CHIP_SIDE, CHIP_SIDE),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    if corners.min() >= 0 and (corners <= max_xy).all():
        return cast(ImageArray, pixels)
    return _fill_out_of_bounds(cast(ImageArray, pixels), to_level, max_xy)


def _fill_out_of_bounds(pixels: ImageArray, to_level: FloatArray, max_xy: FloatArray) -> ImageArray:
    """Blend chip pixels that map outside [0, `max_xy`] into the mean color of the face.

    A replicated or mirrored border would spread the background over the chip, and a hard fill
    would add an edge that the extractors respond to.
    """
    coordinates = np.arange(CHIP_SIDE, dtype=np.float32)
    outside_distance = np.zeros((CHIP_SIDE, CHIP_SIDE), np.float32)
    for (x_gain, y_gain, offset), maximum in zip(
        to_level[:2].tolist(), max_xy.tolist(), strict=True
    ):
        from_center = (x_gain * coordinates + (offset - maximum / 2)) + y_gain * coordinates[
            :, None
        ]
        np.maximum(outside_distance, np.abs(from_center) - maximum / 2, out=outside_distance)
    weight = np.minimum(outside_distance / (FADE_WIDTH * get_transform_scale(to_level)), 1)
    color = np.array([[cv2.mean(pixels[INNER_FACE])[:3]]], np.uint8)
    fill = cv2.repeat(color, CHIP_SIDE, CHIP_SIDE)
    return cast(ImageArray, cv2.blendLinear(pixels, fill, 1 - weight, weight))
