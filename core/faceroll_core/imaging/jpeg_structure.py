"""Parses the segments of a JPEG, to bound the cost of decoding it and to assess truncation."""

import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from faceroll_core.imaging.errors import ImageTooLargeError, UnreadableImageError
from faceroll_core.imaging.tiff_tags import EXIF_PREFIX, read_orientation

START_OF_IMAGE, END_OF_IMAGE = b"\xff\xd8", b"\xff\xd9"
SOS, EOI, APP1 = 0xDA, 0xD9, 0xE1
FRAME_MARKERS = {*range(0xC0, 0xD0)} - {0xC4, 0xC8, 0xCC}
PROGRESSIVE_MARKERS, LOSSLESS_MARKERS = (0xC2, 0xCA), (0xC3, 0xCB)
# Comments and application segments, except JFIF and Adobe, which determine the color space.
METADATA_MARKERS = {*range(0xE0, 0xF0), 0xFE} - {0xE0, 0xEE}
MARKER_PATTERN = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
COEFFICIENT_COUNT = 64

# Each scan is a pass over the whole image, however few bytes it has. Encoders write at most 18.
MAX_SCAN_COUNT = 64
MAX_SEGMENT_COUNT = 4096


class Segment(NamedTuple):
    marker: int
    start: int
    end: int


@dataclass(frozen=True)
class JpegStructure:
    stream: bytes  # the file without metadata, with an end marker
    width: int  # as stored, before `orientation`
    height: int
    orientation: int
    samples_per_pixel: float  # over all components, after chroma subsampling
    is_lossless: bool
    has_multiple_scans: bool
    is_truncated: bool


def parse_jpeg(data: bytes) -> JpegStructure:
    """Parse the first image of `data`. The data of a single-scan image is not traversed."""
    segments = _iter_segments(data)
    parts, metadata = [START_OF_IMAGE], dict[str, bytes]()
    frames = []
    for segment in segments:
        if segment.marker in (SOS, EOI):
            break
        payload = data[segment.start + 4 : segment.end]
        if segment.marker in FRAME_MARKERS:
            frames.append((segment.marker, payload))
        if segment.marker not in METADATA_MARKERS:
            parts.append(data[segment.start : segment.end])
        elif segment.marker == APP1 and payload.startswith((EXIF_PREFIX, XMP_PREFIX)):
            metadata.setdefault("exif" if payload.startswith(EXIF_PREFIX) else "xmp", payload)
    else:
        raise UnreadableImageError("the JPEG is truncated: it has no image data")
    if segment.marker != SOS or len(frames) != 1:
        raise UnreadableImageError("the JPEG is truncated or corrupt: its header is invalid")

    [(frame_marker, frame)] = frames
    height, width, component_count = struct.unpack_from(">xHHB", frame)
    component_ids, sampling = frame[6::3], [divmod(factors, 16) for factors in frame[7::3]]
    is_progressive = frame_marker in PROGRESSIVE_MARKERS
    has_multiple_scans = is_progressive or data[segment.start + 4] < component_count
    if has_multiple_scans:
        end, is_truncated = _check_scans(data, segment, segments, component_ids, is_progressive)
    else:
        end = data.rfind(END_OF_IMAGE, segment.end)
        end, is_truncated = (len(data), True) if end < 0 else (end, False)
    return JpegStructure(
        b"".join([*parts, memoryview(data)[segment.start : end], END_OF_IMAGE]),
        width,
        height,
        read_orientation(metadata),
        sum(x * y for x, y in sampling) / max(x for x, _ in sampling) / max(y for _, y in sampling),
        frame_marker in LOSSLESS_MARKERS,
        has_multiple_scans,
        is_truncated,
    )


def _iter_segments(data: bytes) -> Iterator[Segment]:
    """Yield each complete segment. Like libjpeg, skip any bytes between segments."""
    end = len(START_OF_IMAGE)
    for _ in range(MAX_SEGMENT_COUNT):
        if not (match := MARKER_PATTERN.search(data, end)):
            return
        start, marker = match.start(), match[0][1]
        length = 0 if marker == EOI else max(2, int.from_bytes(data[start + 2 : start + 4]))
        if (end := start + 2 + length) > len(data):
            return
        yield Segment(marker, start, end)
    raise ImageTooLargeError(f"the JPEG has more than {MAX_SEGMENT_COUNT:,} segments")


def _check_scans(
    data: bytes,
    first_scan: Segment,
    segments: Iterator[Segment],
    component_ids: bytes,
    is_progressive: bool,
) -> tuple[int, bool]:
    """Return the end offset of a multi-scan image's data, and whether its end marker is missing."""
    scans = [first_scan]
    for segment in segments:
        if segment.marker == EOI:
            return segment.start, False
        if segment.marker == SOS:
            scans.append(segment)
        if len(scans) > MAX_SCAN_COUNT:
            raise ImageTooLargeError(f"the JPEG has more than {MAX_SCAN_COUNT} scans")
    next_marker = MARKER_PATTERN.search(data, scans[-1].end)
    headers = [data[scan.start + 4 : scan.end] for scan in scans]
    complete_headers = headers if next_marker else headers[:-1]
    # Only part of the final scan may be missing, or only chroma.
    if not (
        _has_all_coefficients(headers, component_ids, is_progressive)
        or _has_all_coefficients(complete_headers, component_ids[:1], is_progressive)
    ):
        raise UnreadableImageError(f"the JPEG is truncated: it ends in scan {len(scans)}")
    return next_marker.start() if next_marker else len(data), True


def _has_all_coefficients(
    scan_headers: Sequence[bytes], component_ids: bytes, is_progressive: bool
) -> bool:
    """Return whether the scans code every coefficient of the components at full precision."""
    missing = {(id_, index) for id_ in component_ids for index in range(COEFFICIENT_COUNT)}
    for header in scan_headers:
        first, last, bits = header[-3:] if is_progressive else (0, COEFFICIENT_COUNT - 1, 0)
        if bits % 16 == 0:  # the lowest bit that the scan codes
            missing -= {(id_, k) for id_ in header[1:-3:2][:4] for k in range(first, last + 1)}
    return not missing
