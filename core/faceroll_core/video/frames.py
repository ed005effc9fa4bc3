"""The tracker's `VideoFrame` over a decoded PyAV frame."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, Self, cast

import av
import cv2
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from faceroll_core.arrays import ImageArray
from faceroll_core.imaging.pyramid import ImagePyramid

LUMA_OVERSAMPLING = 2  # bilinear samples per side of a `get_luma` pixel: 16 source pixels in all
MIN_INITIAL_SIDE = 960  # the first conversion halves a frame while its long side stays above this
MAX_PIXEL_ASPECT_RATIO = 4.0  # a ratio outside [1/4, 4] is corrupt metadata, and is ignored
LIMITED_RANGE_BLACK, LIMITED_RANGE_SPAN = 16, 219


@dataclass(frozen=True)
class Orientation:
    """A display matrix as a transposition followed by flips."""

    is_transposed: bool = False
    flips_x: bool = False
    flips_y: bool = False

    @classmethod
    def read_display_matrix(cls, frame: av.VideoFrame) -> Self:
        """An angle that is not a multiple of 90° is rounded to one."""
        # `frame.side_data` would create a reference cycle, which keeps the pixels until a GC pass.
        side_data = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
        if side_data is None:
            return cls()
        a, b, _, c, d = np.frombuffer(bytes(side_data), np.int32)[:5].tolist()
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def transform_pixels(self, pixels: ImageArray) -> ImageArray:
        if self.is_transposed:
            pixels = cast(ImageArray, cv2.transpose(pixels))
        if self.flips_x or self.flips_y:
            flip_code = -1 if self.flips_x and self.flips_y else int(self.flips_x)
            pixels = cast(ImageArray, cv2.flip(pixels, flip_code))
        return pixels


class DecodedFrame:
    """`width`, `height` and all pixels are as displayed: upright, with square pixels.

    Pass `get_pixel_aspect_ratio(stream)` as `pixel_aspect_ratio`. Methods may be called from any
    thread; each `get_image` call returns a new pyramid.
    """

    def __init__(self, frame: av.VideoFrame, time: float, pixel_aspect_ratio: float = 1.0) -> None:
        self.time = time
        self._frame = frame
        self._orientation = Orientation.read_display_matrix(frame)
        width, height = max(1, round(frame.width * pixel_aspect_ratio)), frame.height
        self._unrotated_size = width, height
        self.width, self.height = (
            (height, width) if self._orientation.is_transposed else (width, height)
        )

    def get_luma(self, side: int) -> ImageArray:
        """Return full-range gray levels whose long side is at most `side` pixels."""
        frame = self._frame
        width, height = self._compute_size(min(1, side / max(self._unrotated_size)))
        sampled_size = width * LUMA_OVERSAMPLING, height * LUMA_OVERSAMPLING
        bit_depth = _get_luma_bit_depth(frame.format.name)
        if bit_depth is None or frame.planes[0].line_size < 0:  # uncompressed AVI is bottom-up
            return self._orientation.transform_pixels(
                _convert_pixels(frame, "gray", (width, height))
            )
        samples = _view_plane(frame.planes[0], np.dtype(np.uint8 if bit_depth == 8 else "<u2"))
        means = cv2.resize(
            cv2.resize(samples, sampled_size), (width, height), interpolation=cv2.INTER_AREA
        )
        gain, offset = 2.0 ** (8 - bit_depth), 0.0
        if not _is_full_range(frame):
            gain *= 255 / LIMITED_RANGE_SPAN
            offset = -LIMITED_RANGE_BLACK * 255 / LIMITED_RANGE_SPAN
        luma = cast(ImageArray, cv2.addWeighted(means, gain, means, 0, offset, dtype=cv2.CV_8U))
        return self._orientation.transform_pixels(luma)

    def get_image(self) -> ImagePyramid:
        halving_count = max(0, math.floor(math.log2(max(self._unrotated_size) / MIN_INITIAL_SIDE)))
        return ImagePyramid(self.width, self.height, self._read_level, 2**halving_count)

    def _read_level(self, reduction: int) -> ImageArray:
        frame = self._frame
        if frame.format.name in ("yuv420p", "yuvj420p") and frame.planes[0].line_size > 0:
            for _ in range(reduction.bit_length() - 1):
                frame = _halve_frame(frame)
        pixels = _convert_pixels(frame, "bgr24", self._compute_size(1 / reduction))
        return self._orientation.transform_pixels(pixels)

    def _compute_size(self, scale: float) -> tuple[int, int]:
        width, height = self._unrotated_size
        return max(1, int(width * scale)), max(1, int(height * scale))


def get_pixel_aspect_ratio(stream: av.VideoStream) -> float:
    """Return a pixel's width over its height, from the container or else from the bitstream."""
    ratio = float(stream.sample_aspect_ratio or stream.cctx.sample_aspect_ratio or 1)
    return ratio if 1 / MAX_PIXEL_ASPECT_RATIO <= ratio <= MAX_PIXEL_ASPECT_RATIO else 1.0


@cache
def _get_luma_bit_depth(format_name: str) -> int | None:
    """Return None unless plane 0 holds only luma, in the low bits of little-endian integers."""
    pixel_format = av.VideoFormat(format_name)
    is_planar = format_name.startswith(("yuv", "nv", "gray")) and pixel_format.bits_per_pixel >= 8
    if (
        not is_planar
        or pixel_format.is_big_endian
        or "grayf" in format_name
        or "msb" in format_name
    ):
        return None
    bit_depth = pixel_format.components[0].bits
    return bit_depth if bit_depth <= 16 else None


def _is_full_range(frame: av.VideoFrame) -> bool:
    return frame.color_range == ColorRange.JPEG or frame.format.name.startswith(("yuvj", "gray"))


def _view_plane(plane: VideoPlane, dtype: np.dtype[Any]) -> ImageArray:
    strides = plane.line_size, dtype.itemsize
    return np.ndarray((plane.height, plane.width), dtype, memoryview(plane), strides=strides)


def _halve_frame(frame: av.VideoFrame) -> av.VideoFrame:
    """For 8-bit planar frames. It is several times as fast as scaling in libswscale."""
    half = av.VideoFrame(max(1, frame.width // 2), max(1, frame.height // 2), frame.format.name)
    half.colorspace, half.color_range = frame.colorspace, frame.color_range
    for planes in zip(frame.planes, half.planes, strict=True):
        source, destination = (_view_plane(plane, np.dtype(np.uint8)) for plane in planes)
        destination[:] = cv2.resize(source, destination.shape[::-1])
    return half


def _convert_pixels(frame: av.VideoFrame, pixel_format: str, size: tuple[int, int]) -> ImageArray:
    # The frame's own reformatter is shared with the stream's other frames, across threads.
    converted = VideoReformatter().reformat(
        frame,
        *size,
        pixel_format,
        interpolation=Interpolation.AREA,
        dst_color_range=ColorRange.JPEG,
        threads=1,
    )
    return cast(ImageArray, np.ascontiguousarray(converted.to_ndarray()))
