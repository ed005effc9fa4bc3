"""Converts decoded rasters in any color mode to upright BGR pixels, one strip at a time."""

import math
from collections.abc import Buffer, Callable, Iterator
from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
from PIL import Image

from faceroll_core.arrays import ImageArray

BACKGROUND_COLOR = (255, 255, 255)  # transparent pixels are composited over this
STRIP_PIXELS = 2**21  # bounds the intermediate copies; a 1920×1080 frame is one strip
STRIP_BYTES_PER_PIXEL = 20  # of those copies, for a mode with transparency
TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)  # EXIF orientations that swap width and height
FLIP_CODES = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}  # for cv2.flip, after any transposition


@dataclass(frozen=True)
class Raster:
    width: int
    height: int
    mode: str
    read_rows: Callable[[int, int], Image.Image]  # from `top` up to `bottom`
    read_bgr: Callable[[], ImageArray] | None = None  # converts the whole raster without Pillow

    @classmethod
    def from_image(cls, image: Image.Image) -> Raster:
        image.load()
        width, height = image.size

        def read_rows(top: int, bottom: int) -> Image.Image:
            return image if bottom - top == height else image.crop((0, top, width, bottom))

        return cls(width, height, image.mode, read_rows)

    @classmethod
    def from_buffer(cls, buffer: Buffer, width: int, height: int, mode: str, stride: int) -> Raster:
        def read_rows(top: int, bottom: int) -> Image.Image:
            rows = memoryview(buffer)[top * stride : bottom * stride]
            return Image.frombytes(mode, (width, bottom - top), rows, "raw", mode, stride)

        return cls(width, height, mode, read_rows)

    @classmethod
    def from_samples(cls, samples: ImageArray, *, is_bgr: bool = False) -> Raster:
        """Wrap (height, width, 3 or 4) `samples` in RGB, RGBA or BGR order."""
        height, width, channel_count = samples.shape
        mode = "RGBA" if channel_count == 4 else "RGB"

        def read_rows(top: int, bottom: int) -> Image.Image:
            rows, raw_mode = samples[top:bottom].tobytes(), "BGR" if is_bgr else mode
            return Image.frombytes(mode, (width, bottom - top), rows, "raw", raw_mode)

        def read_bgr() -> ImageArray:
            code = cv2.COLOR_RGBA2BGR if mode == "RGBA" else cv2.COLOR_RGB2BGR
            return samples if is_bgr else cast(ImageArray, cv2.cvtColor(samples, code))

        is_opaque = mode == "RGB" or samples[..., 3].min() == 255
        return cls(width, height, mode, read_rows, read_bgr if is_opaque else None)

    def iter_strips(self, row_multiple: int = 1) -> Iterator[tuple[int, Image.Image]]:
        """Yield the index of each strip's first row, and the strip."""
        row_count = max(1, STRIP_PIXELS // self.width // row_multiple) * row_multiple
        for top in range(0, self.height, row_count):
            yield top, self.read_rows(top, min(top + row_count, self.height))


def convert_to_bgr(raster: Raster, reduction: int = 1) -> ImageArray:
    """Return (height, width, 3) BGR pixels, downscaled by `reduction`."""
    if raster.read_bgr and reduction == 1:
        return raster.read_bgr()
    gain = _compute_gain(raster) if raster.mode.startswith(("I", "F")) else None
    height, width = (math.ceil(side / reduction) for side in (raster.height, raster.width))
    pixels = np.empty((height, width, 3), np.uint8)
    for top, strip in raster.iter_strips(reduction):
        rgb = _convert_to_rgb(strip, gain)
        rgb = rgb.reduce(reduction) if reduction > 1 else rgb
        rows = np.frombuffer(rgb.tobytes("raw", "BGR"), np.uint8).reshape(rgb.height, width, 3)
        if rgb.height == height:
            return rows
        pixels[top // reduction :][: rgb.height] = rows
    return pixels


def apply_orientation(pixels: ImageArray, orientation: int) -> ImageArray:
    if orientation in TRANSPOSED_ORIENTATIONS:
        pixels = cast(ImageArray, cv2.transpose(pixels))
    if orientation in FLIP_CODES:
        output = pixels if pixels.flags.writeable else None
        pixels = cast(ImageArray, cv2.flip(pixels, FLIP_CODES[orientation], output))
    return pixels


def _convert_to_rgb(image: Image.Image, gain: float | None) -> Image.Image:
    if gain is not None:
        image = Image.fromarray(cv2.convertScaleAbs(_read_gray_levels(image), alpha=gain))
    if image.has_transparency_data:
        rgba = image.convert("RGBA")
        image = Image.new("RGB", image.size, BACKGROUND_COLOR)
        image.paste(rgba, mask=rgba)
    return image if image.mode == "RGB" else image.convert("RGB")


def _read_gray_levels(image: Image.Image) -> np.typing.NDArray[np.float32]:
    levels = np.nan_to_num(np.array(image, np.float32), copy=False, posinf=0)
    return levels.clip(0, out=levels)


def _compute_gain(raster: Raster) -> float:
    """Scale a grayscale image by the bit depth in use: 16-bit files often hold 10 or 12 bits."""
    peak = max(float(_read_gray_levels(strip).max()) for _, strip in raster.iter_strips())
    white_level = next((2**bits - 1 for bits in (1, 8, 10, 12, 14, 16) if peak < 2**bits), peak)
    return 255 / max(white_level, peak)
