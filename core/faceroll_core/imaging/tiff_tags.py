"""Reads the first directory of TIFF and EXIF data: the orientation, and signs of camera RAW.

It runs before Pillow opens a file: Pillow fails on most RAW files without naming the cause, and
creates objects for every strip. Only inline values are read, so other damaged tags are harmless.
"""

import re
import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from PIL.ExifTags import Base
from PIL.TiffImagePlugin import PREFIXES

from faceroll_core.imaging.errors import ImageTooLargeError, UnreadableImageError

EXIF_PREFIX = b"Exif\0\0"
XMP_ORIENTATION_PATTERN = re.compile(rb'tiff:Orientation(?:="|>)([1-8])')
BIGTIFF_VERSION = 43
INTEGER_FORMATS = {1: "B", 3: "H", 4: "I", 8: "h", 9: "i"}  # by field type
BYTE_STRING_TYPES = (1, 2, 7)
MAX_TAG_COUNT = 65_535
MAX_NUMBER_COUNT = 150_000  # an offset and a length for each of 65,535 strips, and other tags

# ORF, RW2, RAF, X3F, MRW, CR3, CRW, and the TIFF-based CR2 and IIQ.
RAW_SIGNATURE_PATTERN = re.compile(
    rb"IIR[OS]|MMOR|IIU\0|FUJIFILMCCD-RAW|FOVb|\0MRM|.{4}ftypcrx |.{6}HEAPCCDR"
    rb"|II\*\0.{4}(CR\x02|IIII)",
    re.DOTALL,
)
RAW_PHOTOMETRIC_INTERPRETATIONS = (32803, 34892)  # color filter array, linear raw
RAW_COMPRESSIONS = (32767, 32769, 32770, 34713, 65000, 65535)  # proprietary to camera makers


class Tag(NamedTuple):
    field_type: int
    value_count: int
    value: int | None  # None unless it is a single integer


def read_orientation(metadata: Mapping[Any, Any]) -> int:
    """Return the EXIF or XMP orientation in a Pillow `info` mapping, or 1 if none is readable."""
    exif = metadata.get("exif")
    if not exif and (profile := metadata.get("Raw profile type exif")):  # ImageMagick's PNG
        with suppress(ValueError):
            exif = bytes.fromhex(profile.split("\n", 3)[-1])
    if isinstance(exif, bytes):
        tags = _read_tags(exif.removeprefix(EXIF_PREFIX).removeprefix(EXIF_PREFIX))
        if tag := tags.get(Base.Orientation):
            return tag.value if tag.value and 1 <= tag.value <= 8 else 1
    xmp = metadata.get("xmp")
    match = XMP_ORIENTATION_PATTERN.search(xmp) if isinstance(xmp, bytes) else None
    return int(match[1]) if match else 1


def check_tiff_directory(data: bytes) -> None:
    """Reject camera RAW, and a TIFF whose directory is too large to parse. Other data passes."""
    tags = _read_tags(data) if data.startswith(tuple(PREFIXES)) else {}
    if RAW_SIGNATURE_PATTERN.match(data) or _has_raw_tags(tags):
        raise UnreadableImageError(
            "the file is a camera RAW image (DNG, CR2, NEF, ARW or similar), which is not"
            " supported; export it as JPEG"
        )
    number_count = sum(
        t.value_count for t in tags.values() if t.field_type not in BYTE_STRING_TYPES
    )
    if number_count > MAX_NUMBER_COUNT:
        raise ImageTooLargeError(
            f"the TIFF directory has {number_count:,} values; the limit is {MAX_NUMBER_COUNT:,}"
        )


def _has_raw_tags(tags: Mapping[int, Tag]) -> bool:
    values = {number: tag.value for number, tag in tags.items()}
    is_thumbnail = bool((values.get(Base.NewSubfileType) or 0) & 1)
    return (
        Base.DNGVersion in tags
        or values.get(Base.PhotometricInterpretation) in RAW_PHOTOMETRIC_INTERPRETATIONS
        or values.get(Base.Compression) in RAW_COMPRESSIONS
        or (is_thumbnail and Base.Make in tags)
        or (Base.SubIFDs in tags and (is_thumbnail or Base.ImageWidth not in tags))
    )


def _read_tags(data: bytes) -> dict[int, Tag]:
    """Return the tags of the first directory, up to the point where `data` is unreadable."""
    tags: dict[int, Tag] = {}
    if not (order := {b"II": "<", b"MM": ">"}.get(data[:2])):
        return tags
    is_bigtiff = BIGTIFF_VERSION in data[2:4]
    header, counter, entry = (
        struct.Struct(order + layout)
        for layout in (("8xQ", "Q", "HHQ8s") if is_bigtiff else ("4xI", "H", "HHI4s"))
    )
    with suppress(struct.error, OverflowError):
        [offset] = header.unpack_from(data)
        [tag_count] = counter.unpack_from(data, offset)
        for index in range(tag_count):
            if index == MAX_TAG_COUNT:
                raise ImageTooLargeError(f"the file has more than {MAX_TAG_COUNT:,} TIFF tags")
            entry_offset = offset + counter.size + index * entry.size
            number, field_type, count, field = entry.unpack_from(data, entry_offset)
            layout = INTEGER_FORMATS.get(field_type) if count == 1 else None
            value = struct.unpack_from(order + layout, field)[0] if layout else None
            tags.setdefault(number, Tag(field_type, count, value))  # like libtiff
    return tags
