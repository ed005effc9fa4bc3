"""Selection, decoding and synthesis of input images."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.harness import Dataset
from faceroll_core.imaging.decoding import decode_image
from faceroll_core.imaging.pyramid import ImagePyramid

Size = tuple[int, int]  # width, height

MAX_PIXELS = 10**8
JPEG_QUALITY = 88
# Frame size -> side of the square photo at the frame's center.
PHOTO_SIDES = {(250, 250): 250, (640, 480): 320, (1920, 1080): 640, (4000, 3000): 2400}
NOISE_CELL_SIDE = 12


def list_photos(dataset: Dataset) -> list[Path]:
    return [photo for photos in dataset.values() for photo in photos]


def list_first_photos(dataset: Dataset) -> list[Path]:
    return [photos[0] for photos in dataset.values() if photos]


def list_mated_pairs(dataset: Dataset) -> list[list[Path]]:
    """Return the first two photos of each person who has two or more."""
    return [photos[:2] for photos in dataset.values() if len(photos) > 1]


def sample_photos(dataset: Dataset, count: int) -> list[Path]:
    photos = list_photos(dataset)
    return [photos[index] for index in np.random.default_rng(0).permutation(len(photos))[:count]]


def load_image(path: Path) -> ImagePyramid:
    return decode_image(path.read_bytes(), MAX_PIXELS)


def encode_image(image: Image.Image, image_format: str = "JPEG", **options: Any) -> bytes:
    with io.BytesIO() as stream:
        image.save(stream, image_format, **options)
        return stream.getvalue()


def create_frame(size: Size, photo: Path | None, rng: np.random.Generator) -> bytes:
    """Return a JPEG of smooth random noise, with `photo`, if given, at its center."""
    width, height = size
    noise_shape = height // NOISE_CELL_SIDE, width // NOISE_CELL_SIDE, 3
    noise = Image.fromarray(rng.integers(60, 200, noise_shape, np.uint8))
    frame = noise.resize(size, Image.Resampling.BILINEAR)
    if photo:
        side = PHOTO_SIDES[size]
        inset = Image.open(photo).convert("RGB").resize((side, side))
        frame.paste(inset, ((width - side) // 2, (height - side) // 2))
    return encode_image(frame, quality=JPEG_QUALITY)


def format_size(size: Size) -> str:
    return "{}×{}".format(*size)
