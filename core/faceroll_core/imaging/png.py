"""A fast path for 8-bit truecolor PNG: libdeflate, and a compiled kernel for the row filters.

It is over twice as fast as Pillow, which decodes every other PNG and reports every error.
"""

import struct

import deflate
import numpy as np
from PIL import ImageFile

from faceroll_core.arrays import ImageArray
from faceroll_core.jit import compile_kernel

CHANNEL_COUNTS = {"RGB": 3, "RGBA": 4}  # by Pillow's raw mode
CHUNK_HEADER = struct.Struct(">I4s")  # length and type
CRC_SIZE = 4
MAX_CHUNK_COUNT = 2**15
FILTER_NONE, FILTER_SUB, FILTER_UP, FILTER_AVERAGE, FILTER_PAETH = range(5)


def decode_truecolor_png(image: ImageFile.ImageFile, data: bytes) -> ImageArray | None:
    """Return (height, width, 3 or 4) RGB or RGBA samples of `image`, which was opened from `data`.

    Return None for any other color type, and for an interlaced, animated or damaged file.
    """
    [tile] = image.tile
    channel_count = CHANNEL_COUNTS.get(str(tile.args))
    if not channel_count or image.info.keys() & {"interlace", "transparency", "bbox"}:
        return None
    row_size = 1 + image.width * channel_count  # a row starts with its filter type
    try:
        stream = _join_data_chunks(data, tile.offset - CHUNK_HEADER.size)
        buffer = deflate.zlib_decompress(stream, image.height * row_size)
        rows = np.frombuffer(buffer, np.uint8).reshape(image.height, row_size)
    except deflate.DeflateError, struct.error, ValueError:
        return None
    if rows[:, 0].max() > FILTER_PAETH:
        return None
    _reverse_filters(rows, channel_count)
    return rows[:, 1:].reshape(image.height, image.width, channel_count)


def compile_png_kernel() -> None:
    _reverse_filters(np.zeros((1, 4), np.uint8), 3)


def _join_data_chunks(data: bytes, offset: int) -> bytes:
    """Return the zlib stream of the IDAT chunks from `offset`, which IEND must follow.

    Any other chunk after them could hold an orientation.
    """
    view = memoryview(data)
    chunks: list[memoryview] = []
    for _ in range(MAX_CHUNK_COUNT):
        length, chunk_type = CHUNK_HEADER.unpack_from(data, offset)
        if chunk_type == b"IEND":
            return b"".join(chunks)
        if chunk_type != b"IDAT":
            break
        offset += CHUNK_HEADER.size
        chunks.append(view[offset : offset + length])
        offset += length + CRC_SIZE
    raise ValueError(f"expected IEND after at most {MAX_CHUNK_COUNT} IDAT chunks")


@compile_kernel()
def _reverse_filters(rows: ImageArray, channel_count: int) -> None:
    """Reconstruct the samples of (height, 1 + width * channel_count) `rows` in place."""
    above = np.zeros(rows.shape[1] - 1, np.uint8)
    for y in range(len(rows)):
        filter_type, row = rows[y, 0], rows[y, 1:]
        left = row[: len(row) - channel_count]
        remainder, above_remainder = row[channel_count:], above[channel_count:]
        if filter_type == FILTER_SUB:
            for x in range(len(left)):
                remainder[x] += left[x]
        elif filter_type == FILTER_UP:
            for x in range(len(row)):
                row[x] += above[x]
        elif filter_type == FILTER_AVERAGE:
            for x in range(channel_count):
                row[x] += above[x] >> 1
            for x in range(len(left)):
                remainder[x] += (np.int64(left[x]) + np.int64(above_remainder[x])) >> 1
        elif filter_type == FILTER_PAETH:
            _reverse_paeth_filter(row, above, channel_count)
        above = row


@compile_kernel()
def _reverse_paeth_filter(row: ImageArray, above: ImageArray, channel_count: int) -> None:
    """Each sample depends on its left neighbor, so the channels are interleaved to hide latency."""
    red = green = blue = alpha = (0, 0)
    for index in range(len(row) // channel_count):
        x = index * channel_count
        red = _reconstruct_sample(row, above, x, red)
        green = _reconstruct_sample(row, above, x + 1, green)
        blue = _reconstruct_sample(row, above, x + 2, blue)
        if channel_count == 4:
            alpha = _reconstruct_sample(row, above, x + 3, alpha)


@compile_kernel(inline="always")
def _reconstruct_sample(
    row: ImageArray, above: ImageArray, x: int, neighbors: tuple[int, int]
) -> tuple[int, int]:
    """Update `row[x]` from its left and upper left `neighbors`. Return those of the next pixel."""
    index = np.uint64(x)  # an unsigned index needs no check for wraparound
    left, upper_left = neighbors
    upper = int(np.int64(above[index]))
    # A branch-free equivalent of the specification's predictor.
    low, high, threshold = min(left, upper), max(left, upper), 3 * upper_left - left - upper
    prediction = low if high <= threshold else upper_left
    prediction = high if threshold <= low else prediction
    sample = (int(np.int64(row[index])) + prediction) & 0xFF
    row[index] = sample
    return sample, upper
