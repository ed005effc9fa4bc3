"""Recognizes video containers, and their truncation, from their structure and without FFmpeg."""

import io
import math
import struct
from collections.abc import Iterator
from itertools import islice
from typing import IO, Literal

ContainerFormat = Literal["mov", "matroska", "avi"]  # FFmpeg's demuxers; `mov` also reads MP4

SIGNATURE_BYTES = 12
EBML_SIGNATURE = b"\x1a\x45\xdf\xa3"
UNKNOWN_RIFF_SIZE = 2**32 - 1  # of an AVI that was written to a pipe
FIRST_BOX_TYPES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip")
# Brands of HEIF, AVIF and Canon raw images, which share MP4's structure.
IMAGE_BRAND_PREFIXES = (b"hei", b"hev", b"mif", b"msf", b"avi", b"crx")
PARENT_BOX_TYPES = (
    *(b"moov", b"trak", b"edts", b"mdia", b"minf", b"dinf", b"stbl", b"udta", b"tref"),
    *(b"mvex", b"moof", b"traf"),
)
PCM_SAMPLES_PER_ENTRY = 1024
MAX_BOX_DEPTH = 10  # FFmpeg's own limit
MAX_BOX_COUNT = 2**20


def detect_container_format(data: bytes) -> ContainerFormat | None:
    """Only the first SIGNATURE_BYTES of `data` are read."""
    if data.startswith(EBML_SIGNATURE):
        return "matroska"
    if data.startswith(b"RIFF") and data[8:12] == b"AVI ":
        return "avi"
    is_image = data[4:8] == b"ftyp" and data[8:12].startswith(IMAGE_BRAND_PREFIXES)
    return "mov" if data[4:8] in FIRST_BOX_TYPES and not is_image else None


def is_file_truncated(file: IO[bytes], container_format: ContainerFormat) -> bool:
    """Return whether a top-level element declares a size that extends past the end of `file`."""
    file_size = file.seek(0, io.SEEK_END)
    if container_format == "mov":
        return any(
            end > file_size and box_type in (b"mdat", b"moov", b"moof")  # not a vendor's trailer
            for box_type, _, end in _iter_boxes(file, 0, file_size)
        )
    file.seek(4)
    if container_format == "avi":
        riff_size = int.from_bytes(file.read(4), "little")
        return riff_size != UNKNOWN_RIFF_SIZE and 8 + riff_size > file_size
    header_size = _read_ebml_size(file)
    file.seek(min(file_size, file.tell() + header_size + 4))  # past the segment's id
    return _read_ebml_size(file) + file.tell() > file_size


def has_mp4_index(file: IO[bytes]) -> bool:
    file_size = file.seek(0, io.SEEK_END)
    boxes = _iter_boxes(file, 0, file_size)
    return any(box_type == b"moov" and end <= file_size for box_type, _, end in boxes)


def estimate_mp4_index_size(file: IO[bytes]) -> float:
    """Return how many index entries FFmpeg would allocate, for all streams, on opening `file`.

    A few bytes can declare any count, and a compressed header (`cmov`) hides it.
    """
    entry_count, edit_count, is_audio, is_pcm = 0, 1, False, False
    boxes = _iter_nested_boxes(file, 0, file.seek(0, io.SEEK_END), MAX_BOX_DEPTH)
    for box_type, start in islice(boxes, MAX_BOX_COUNT):
        file.seek(start)
        content = file.read(16).ljust(16, b"\0")
        first, second, third = struct.unpack(">4xIII", content)
        match box_type:
            case b"cmov":
                return math.inf
            case b"trak":
                edit_count, is_audio, is_pcm = 1, False, False
            case b"elst":
                edit_count = max(1, first)
            case b"hdlr" if content[8:12] in (b"soun", b"vide"):
                is_audio = content[8:12] == b"soun"
            case b"stts":  # samples that last one tick are indexed by chunk
                is_pcm = is_audio and first == third == 1
            case b"stsz" | b"stz2":
                entry_count += edit_count * (second // PCM_SAMPLES_PER_ENTRY if is_pcm else second)
            case b"trun":
                entry_count += first
    return math.inf if next(boxes, None) else entry_count


def _iter_nested_boxes(
    file: IO[bytes], start: int, end: int, max_depth: int
) -> Iterator[tuple[bytes, int]]:
    for box_type, content_start, content_end in _iter_boxes(file, start, end):
        yield box_type, content_start
        if box_type in PARENT_BOX_TYPES and max_depth:
            yield from _iter_nested_boxes(file, content_start, min(end, content_end), max_depth - 1)


def _iter_boxes(file: IO[bytes], start: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """Yield each box's type, and the start and end offsets of its content."""
    for _ in range(MAX_BOX_COUNT + 1):
        if start + 8 > end:
            return
        file.seek(start)
        size, box_type, large_size = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
        header_size, size = (16, large_size) if size == 1 else (8, size or end - start)
        if size < header_size:
            return
        yield box_type, start + header_size, start + size
        start += size


def _read_ebml_size(file: IO[bytes]) -> int:
    """Return 0 for the "unknown" size that a live recording has."""
    first_byte = file.read(1)
    byte_count = 9 - int.from_bytes(first_byte).bit_length()
    mask = (1 << 7 * byte_count) - 1
    size = int.from_bytes(first_byte + file.read(byte_count - 1)) & mask
    return 0 if size == mask else size
