"""Image helpers for the imaging and detection tests."""

import numpy as np
from PIL import Image

from faceroll_core.imaging.decoding import decode_image
from tests.pictures import encode_image

MAX_PIXELS = 200_000_000


def to_pyramid(image):
    """Encode a Pillow image as JPEG, and decode it as the service does."""
    return decode_image(encode_image(image, "JPEG", quality=95), MAX_PIXELS)


def to_bgr(image):
    return np.asarray(image.convert("RGB"))[..., ::-1]


def paste_on_canvas(image, canvas_size, top_left):
    canvas = Image.new("RGB", canvas_size, "gray")
    canvas.paste(image, top_left)
    return canvas


def compute_mean_error(pixels, expected):
    """Return the mean absolute difference in gray levels."""
    assert pixels.shape == expected.shape
    return np.abs(pixels.astype(float) - expected).mean()
