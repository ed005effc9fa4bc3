"""Opens formats other than JPEG, and predicts each decoder's memory from the file header."""

import io
import math
import re
import struct
from contextlib import suppress
from typing import NamedTuple, cast

import cv2
import numpy as np
import pillow_heif
from PIL import Image, ImageFile, TiffImagePlugin
from PIL.AvifImagePlugin import AvifImageFile
from PIL.ExifTags import Base

from faceroll_core.arrays import ImageArray
from faceroll_core.imaging.conversion import Raster
from faceroll_core.imaging.errors import ImageTooLargeError, UnreadableImageError
from faceroll_core.imaging.png import decode_truecolor_png
from faceroll_core.imaging.tiff_tags import check_tiff_directory, read_orientation

# Pillow's format names. Its PPM decoder also reads PGM.
FORMATS = ("PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "PPM")
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
WEBP_ANIMATION_FLAG = 0x02  # in the VP8X chunk
AVIF_EXIF_ITEM_PATTERN = re.compile(rb"(infe(?:\x02.{7}|\x03.{9}))Exif", re.DOTALL)
HEIF_SAMPLES_PER_PIXEL = {420: 1.5, 422: 2.0}  # by chroma subsampling; otherwise 3
HEIF_INDIRECT_MATRICES = (0, 8, 11, 14, 16, 17)  # color spaces other than YCbCr
AVIF_PADDING_PIXELS = 2**22  # a tile may extend past the image
MAX_READ_COUNT = 2**18
MAX_READ_PASSES = 8  # over the whole file
# Pillow decodes run-length BMP, and PPM that is ASCII or not 8-bit, in Python.
MAX_PYTHON_DECODER_PIXELS = 2**22

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
# Pillow's default limit would reject 200-megapixel phone images.
Image.MAX_IMAGE_PIXELS = 2**28


class RasterHeader(NamedTuple):
    width: int
    height: int
    peak_bytes_per_pixel: float  # while the decoder runs
    raster_bytes_per_pixel: float  # of its output


class LimitedReader(io.BytesIO):
    """Bounds the time and memory of parsers that loop over tiny or overlapping records."""

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self.remaining_reads = MAX_READ_COUNT
        self._remaining_bytes = MAX_READ_PASSES * len(data) + 2**20

    def read(self, size: int | None = -1, /) -> bytes:
        chunk = super().read(size)
        self.remaining_reads -= 1
        self._remaining_bytes -= len(chunk)
        if self.remaining_reads < 0 or self._remaining_bytes < 0:
            raise ImageTooLargeError("the file has too many chunks or tags")
        return chunk


def read_header(data: bytes) -> RasterHeader:
    """Allocates no pixels. Pillow does when it opens a WebP, GIF or PNG, so those are parsed."""
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return _read_webp_header(data)
    if data.startswith((b"GIF87a", b"GIF89a")):
        return _read_gif_header(data)
    if data.startswith(PNG_SIGNATURE):
        return _read_png_header(data)
    check_tiff_directory(data)
    image = _open_image(data)
    raster_bytes = 1 if image.mode in ("1", "L", "P") else 2 if "16" in image.mode else 4
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return RasterHeader(*image.size, _estimate_tiff_peak(image, raster_bytes), raster_bytes)
    if image.format == "HEIF":
        return _build_heif_header(image)
    if image.format == "AVIF":  # Pillow does not report the bit depth and subsampling
        return RasterHeader(*image.size, 18, 4)
    return RasterHeader(*image.size, raster_bytes * (3 if _is_decoded_in_python(image) else 1), 4)


def load_raster(data: bytes) -> tuple[Raster, int]:
    """Decode the first frame. Return it, and the EXIF orientation that remains to be applied."""
    image = _open_image(data)
    if image.format == "HEIF":
        return _load_heif_raster(data), 1
    if isinstance(image, AvifImageFile):
        return _load_avif_raster(image), read_orientation(image.info)
    if image.format == "PNG" and (samples := decode_truecolor_png(image, data)) is not None:
        return Raster.from_samples(samples), read_orientation(image.info)
    if image.format == "WEBP" and (samples := _decode_opaque_webp(image, data)) is not None:
        return Raster.from_samples(samples, is_bgr=True), read_orientation(image.info)
    raster = Raster.from_image(image)  # loading also reads the metadata that follows the pixels
    return raster, 1 if image.format == "TIFF" else read_orientation(image.info)


def _open_image(data: bytes) -> ImageFile.ImageFile:
    if data[4:8] == b"ftyp":
        # libavif rejects a file with unreadable EXIF. The orientation is in other boxes.
        data = AVIF_EXIF_ITEM_PATTERN.sub(rb"\1skip", data, count=16)
    reader = LimitedReader(data)
    image = Image.open(reader, formats=FORMATS)
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        # Loading would parse these directories, and fail if they are unreadable.
        for tag in (Base.ExifOffset, Base.GPSInfo, Base.ExifInteroperabilityOffset):
            image.getexif().pop(tag, None)
    if _is_decoded_in_python(image):
        if image.width * image.height > MAX_PYTHON_DECODER_PIXELS:
            raise ImageTooLargeError(
                f"the image has {image.width}×{image.height} pixels; the limit for this"
                f" {image.format} encoding is {MAX_PYTHON_DECODER_PIXELS:,}"
            )
        reader.remaining_reads += 2 * image.width * image.height
    return image


def _is_decoded_in_python(image: ImageFile.ImageFile) -> bool:
    return any(tile.codec_name in Image.DECODERS for tile in image.tile[:1])


def _read_webp_header(data: bytes) -> RasterHeader:
    chunk_type, bits = struct.unpack_from("<12x4s5xI", data)
    if chunk_type == b"VP8X":
        width, height = (int.from_bytes(data[i : i + 3], "little") + 1 for i in (24, 27))
        return RasterHeader(width, height, 17, 12)  # an animation keeps its two canvases
    if chunk_type == b"VP8L":
        return RasterHeader(bits % 2**14 + 1, (bits >> 14) % 2**14 + 1, 17, 4)
    width, height = (side % 2**14 for side in struct.unpack_from("<HH", data, 26))
    return RasterHeader(width, height, 13, 4)


def _read_gif_header(data: bytes) -> RasterHeader:
    reader = LimitedReader(data)
    screen_width, screen_height, flags = struct.unpack("<6xHHB2x", reader.read(13))
    reader.read(6 << flags % 8 if flags & 0x80 else 0)  # the global palette
    while (introducer := reader.read(1)) != b",":
        if introducer in (b"", b";"):
            raise UnreadableImageError("the GIF is truncated: it has no frame")
        if introducer == b"!":
            reader.read(1)  # the extension's label
            while reader.read(int.from_bytes(reader.read(1))):
                pass
    left, top, width, height = struct.unpack("<4H", reader.read(8))
    # The first frame may extend past the screen, and has a disposal buffer.
    return RasterHeader(max(screen_width, left + width), max(screen_height, top + height), 3, 2)


def _read_png_header(data: bytes) -> RasterHeader:
    reader, headers, is_animated = LimitedReader(data), [], False
    reader.seek(len(PNG_SIGNATURE))
    while (chunk := struct.unpack(">I4s", reader.read(8)))[1] != b"IDAT":
        if chunk[1] == b"IHDR":
            headers.append(struct.unpack_from(">IIBB", data, reader.tell()))
        is_animated |= chunk[1] in (b"acTL", b"fcTL")
        reader.seek(chunk[0] + 4, io.SEEK_CUR)
    [(width, height, bit_depth, color_type)] = headers
    raster_bytes = math.ceil(bit_depth / 8) if color_type in (0, 3) else 4
    if is_animated:  # the disposal buffer is cropped from a third image
        return RasterHeader(width, height, 3 * raster_bytes, 2 * raster_bytes)
    return RasterHeader(width, height, raster_bytes, raster_bytes)


def _estimate_tiff_peak(image: TiffImagePlugin.TiffImageFile, raster_bytes: int) -> float:
    """Return the bytes per pixel of the raster, and of one strip or tile, or a rotated copy."""
    tags = image.tag_v2
    width, height = tags[Base.ImageWidth], tags[Base.ImageLength]
    block_pixels = max(
        width * min(height, tags.get(Base.RowsPerStrip, height)) * (Base.TileWidth not in tags),
        tags.get(Base.TileWidth, 0) * tags.get(Base.TileLength, 0),
    )
    bits = max(tags.get(Base.BitsPerSample, (1,))) * tags.get(Base.SamplesPerPixel, 1)
    block_bytes = 2 * max(raster_bytes, bits / 8) * block_pixels  # codecs buffer a block too
    copy_bytes = raster_bytes if image.getexif().get(Base.Orientation, 1) != 1 else 0
    return float(raster_bytes + max(copy_bytes, block_bytes / (width * height)))


def _build_heif_header(image: ImageFile.ImageFile) -> RasterHeader:
    sample_bytes = math.ceil(image.info["bit_depth"] / 8)
    has_alpha = image.has_transparency_data
    chroma, color = image.info.get("chroma", 444), image.info.get("nclx_profile") or {}
    raster_bytes = 3 + has_alpha
    planar_bytes = (HEIF_SAMPLES_PER_PIXEL.get(chroma, 3) + has_alpha) * sample_bytes
    # libheif converts what phones write in one step, and anything else through planar RGB.
    is_direct = (
        (chroma, sample_bytes, has_alpha) == (420, 1, False)
        and color.get("full_range_flag")
        and color.get("matrix_coefficients") not in HEIF_INDIRECT_MATRICES
    )
    conversion_bytes = 0 if is_direct else raster_bytes * sample_bytes + 1
    return RasterHeader(*image.size, planar_bytes + conversion_bytes + raster_bytes, raster_bytes)


def _decode_opaque_webp(image: ImageFile.ImageFile, data: bytes) -> ImageArray | None:
    """Return BGR pixels, or None for a WebP that is translucent, animated or damaged.

    Pillow uses libwebp's animation decoder, whose canvas copies add 60% to the time.
    """
    is_animated = data[12:16] == b"VP8X" and data[20] & WEBP_ANIMATION_FLAG
    if image.mode == "RGB" and not is_animated:
        with suppress(cv2.error):
            flags = cv2.IMREAD_COLOR_BGR | cv2.IMREAD_IGNORE_ORIENTATION
            return cast(ImageArray | None, cv2.imdecode(np.frombuffer(data, np.uint8), flags))
    return None


def _load_heif_raster(data: bytes) -> Raster:
    """Use libheif's buffer, since Pillow's copy of it would double the memory."""
    heif = pillow_heif.open_heif(data, remove_stride=False)
    buffer = heif.data  # decoding can change the size and the stride
    width, height = heif.size
    return Raster.from_buffer(buffer, width, height, heif.mode, heif.stride)


def _load_avif_raster(image: AvifImageFile) -> Raster:
    """The AV1 frame may be larger than the header declares, and `image.load` would allow that."""
    max_frame_pixels = image.width * image.height + AVIF_PADDING_PIXELS
    buffer = image._decoder.get_frame(0, max_frame_pixels)[0]
    return Raster.from_buffer(buffer, *image.size, image.mode, image.width * len(image.getbands()))
