"""Pictures made from the test photos."""

import io

import numpy as np
import pillow_heif
from PIL import Image

from tests.photos import read_orl_image

pillow_heif.register_heif_opener()


def open_orl_image(person, shot):
    return Image.open(io.BytesIO(read_orl_image(person, shot))).convert("RGB")


def encode_image(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def create_group_image(*portraits):
    """(person, shot, scale) side by side on grey."""
    frame = Image.new("RGB", (260 * len(portraits), 320), (70, 70, 70))
    for index, (person, shot, scale) in enumerate(portraits):
        face = open_orl_image(person, shot).resize((round(92 * scale), round(112 * scale)))
        frame.paste(face, (260 * index + 130 - face.width // 2, 160 - face.height // 2))
    return encode_image(frame)


def create_faceless_image():
    noise = np.random.default_rng(0).integers(60, 200, (20, 26, 3), dtype=np.uint8)
    return encode_image(
        Image.fromarray(noise).resize((320, 240), Image.Resampling.BILINEAR), "JPEG"
    )
