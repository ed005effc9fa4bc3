"""Decoding of image files, in any supported format and color mode, to an ImagePyramid."""

import io
import math
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError

from faceroll_core.arrays import ImageArray
from faceroll_core.imaging.containers import load_raster, read_header
from faceroll_core.imaging.conversion import (
    STRIP_BYTES_PER_PIXEL,
    STRIP_PIXELS,
    TRANSPOSED_ORIENTATIONS,
    Raster,
    apply_orientation,
    convert_to_bgr,
)
from faceroll_core.imaging.errors import ImageTooLargeError, UnreadableImageError
from faceroll_core.imaging.jpeg_structure import START_OF_IMAGE, JpegStructure, parse_jpeg
from faceroll_core.imaging.pyramid import ImagePyramid

__all__ = [
    "DecodePlan",
    "ImageTooLargeError",
    "UnreadableImageError",
    "decode_image",
    "plan_decode",
]

MAX_SIDE = 65_535  # JPEG's own limit. Decoders allocate memory for each row and column.
MAX_LEVEL_PIXELS = 2**26  # a larger image is processed at half resolution
JPEG_REDUCTIONS = (8, 4, 2)
MIN_INITIAL_SIDE = 640  # minimum long side of the first, reduced decode of a JPEG
MAX_MISSING_FRACTION = 0.1  # of the rows of a truncated JPEG
FILE_COPY_COUNT = 3  # decoders copy their input


@dataclass(frozen=True)
class DecodePlan:
    peak_bytes: int  # an estimated upper bound for `decode` and every level of its result
    decode: Callable[[], ImagePyramid]


def decode_image(data: bytes, max_pixels: int) -> ImagePyramid:
    """Decode the first frame of `data`, with its EXIF orientation applied."""
    return plan_decode(data, max_pixels).decode()


def plan_decode(data: bytes, max_pixels: int) -> DecodePlan:
    """Check the header of `data` against the limits, without allocating any pixels."""
    if not data:
        raise UnreadableImageError("the image is empty")
    with _translate_errors():
        if data.startswith(START_OF_IMAGE):
            return _plan_jpeg(parse_jpeg(data), max_pixels)
        return _plan_raster(data, max_pixels)


def _plan_raster(data: bytes, max_pixels: int) -> DecodePlan:
    header = read_header(data)
    reduction = _check_size(header.width, header.height, max_pixels)
    pixel_count = header.width * header.height
    peak_bytes = _estimate_peak_bytes(
        header.peak_bytes_per_pixel * pixel_count,
        header.raster_bytes_per_pixel * pixel_count,
        pixel_count / reduction**2,
        len(data),
    )
    return DecodePlan(peak_bytes, partial(_decode_raster, data, reduction))


def _plan_jpeg(jpeg: JpegStructure, max_pixels: int) -> DecodePlan:
    reduction = _check_size(jpeg.width, jpeg.height, max_pixels)
    pixel_count = jpeg.width * jpeg.height
    level_pixels = pixel_count / reduction**2
    # One more byte for each pixel covers the smaller levels, which are decoded first.
    raster_bytes = 4 * (pixel_count if jpeg.is_lossless else level_pixels) + level_pixels
    # With several scans, libjpeg buffers every 16-bit coefficient, at any output resolution.
    coefficient_bytes = 2 * jpeg.samples_per_pixel * pixel_count * jpeg.has_multiple_scans
    peak_bytes = _estimate_peak_bytes(
        raster_bytes + coefficient_bytes, raster_bytes, level_pixels, len(jpeg.stream)
    )
    return DecodePlan(peak_bytes, partial(_decode_jpeg, jpeg, reduction))


def _check_size(width: int, height: int, max_pixels: int) -> int:
    """Return the reduction of the largest level."""
    if not width or not height:
        raise UnreadableImageError(f"the image is corrupt: it has {width}×{height} pixels")
    if width * height > max_pixels or max(width, height) > MAX_SIDE:
        limit = f"{max_pixels:,}" if width * height > max_pixels else f"{MAX_SIDE:,} on each side"
        raise ImageTooLargeError(f"the image has {width}×{height} pixels; the limit is {limit}")
    return 1 if width * height <= MAX_LEVEL_PIXELS else 2


def _estimate_peak_bytes(
    decoder_bytes: float, raster_bytes: float, level_pixels: float, file_size: int
) -> int:
    """Return the maximum over the stages: decoding, conversion to BGR, and rotation."""
    level_bytes = 3 * level_pixels
    strip_bytes = STRIP_BYTES_PER_PIXEL * min(level_pixels, STRIP_PIXELS)
    stage_bytes = max(decoder_bytes, raster_bytes + level_bytes + strip_bytes, 2 * level_bytes)
    return math.ceil(stage_bytes) + FILE_COPY_COUNT * file_size


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Re-raise the decoders' exceptions as UnreadableImageError or ImageTooLargeError."""
    try:
        yield
    except ImageTooLargeError, UnreadableImageError:
        raise
    except Image.DecompressionBombError as error:
        raise ImageTooLargeError(
            f"the image exceeds the decoder's limit of {Image.MAX_IMAGE_PIXELS:,} pixels"
        ) from error
    except UnidentifiedImageError as error:
        raise UnreadableImageError(
            "the file is not an image in a supported format"
            " (JPEG, PNG, WebP, HEIC, AVIF, TIFF, BMP, GIF, PPM), or its header is truncated"
        ) from error
    except Exception as error:  # each decoder raises its own exception types
        traceback.clear_frames(error.__traceback__)  # they reference the partial raster
        if isinstance(error, MemoryError):
            raise
        raise UnreadableImageError("the image is truncated or corrupt") from error


def _decode_raster(data: bytes, reduction: int) -> ImagePyramid:
    with _translate_errors():
        raster, orientation = load_raster(data)
        width, height = _orient_size(raster.width, raster.height, orientation)
        pixels = convert_to_bgr(raster, reduction)
    del raster  # free it before the rotation copies the pixels
    pixels = apply_orientation(pixels, orientation)
    return ImagePyramid(width, height, lambda _: pixels, reduction, reduction)


def _decode_jpeg(jpeg: JpegStructure, min_reduction: int) -> ImagePyramid:
    """A large JPEG is decoded at reduced resolution.

    That still parses the whole frame, so corruption is reported here and not by a later read of
    the pyramid.
    """
    if jpeg.is_truncated and not jpeg.has_multiple_scans:
        _check_missing_rows(jpeg)
    short_side, long_side = sorted((jpeg.width, jpeg.height))
    reductions = (
        reduction
        for reduction in JPEG_REDUCTIONS
        if long_side >= reduction * MIN_INITIAL_SIDE and short_side >= reduction
    )
    width, height = _orient_size(jpeg.width, jpeg.height, jpeg.orientation)
    read_level = partial(_read_jpeg_level, jpeg)
    return ImagePyramid(width, height, read_level, next(reductions, min_reduction), min_reduction)


def _orient_size(width: int, height: int, orientation: int) -> tuple[int, int]:
    return (height, width) if orientation in TRANSPOSED_ORIENTATIONS else (width, height)


def _open_jpeg(jpeg: JpegStructure, reduction: int) -> ImageFile.ImageFile:
    image = Image.open(io.BytesIO(jpeg.stream), formats=["JPEG"])
    image.decodermaxblock = len(jpeg.stream)  # decode in one call, since each call releases the GIL
    image.draft(None, (max(1, image.width // reduction), max(1, image.height // reduction)))
    return image


def _read_jpeg_level(jpeg: JpegStructure, reduction: int) -> ImageArray:
    with _translate_errors():
        remaining_reduction = reduction if jpeg.is_lossless else 1  # libjpeg cannot scale those
        pixels = convert_to_bgr(Raster.from_image(_open_jpeg(jpeg, reduction)), remaining_reduction)
    return apply_orientation(pixels, jpeg.orientation)


def _check_missing_rows(jpeg: JpegStructure) -> None:
    """libjpeg fills the blocks that have no data with mid-gray: 128, or 127 in inverted CMYK."""
    if jpeg.is_lossless:
        raise UnreadableImageError("the lossless JPEG is truncated")
    with _translate_errors():
        image = _open_jpeg(jpeg, JPEG_REDUCTIONS[0])
        image.load()
    rows = np.asarray(image).reshape(image.height, -1)
    is_filled = (rows.min(axis=1) >= 127) & (rows.max(axis=1) <= 128)
    missing_fraction = np.logical_and.accumulate(is_filled[::-1]).mean()
    if missing_fraction > MAX_MISSING_FRACTION:
        raise UnreadableImageError(
            f"the JPEG is truncated: {missing_fraction:.0%} of its rows are missing"
        )
