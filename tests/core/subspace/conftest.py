import io

import numpy as np
import pytest
from PIL import Image

from tests.photos import read_orl_image


@pytest.fixture(scope="session")
def orl_pixels():
    """Return the ids, labels, image numbers and 32×32 pixels of the 400 ORL images."""
    labels, image_numbers = np.repeat(np.arange(1, 41), 10), np.tile(np.arange(1, 11), 40)
    images = [
        Image.open(io.BytesIO(read_orl_image(*key)))
        for key in zip(labels, image_numbers, strict=True)
    ]
    pixels = np.array([np.ravel(image.resize((32, 32))) for image in images], np.float32)
    return np.arange(400), labels, image_numbers, pixels / 255


@pytest.fixture
def round_trip_state():
    """Return a function that saves a state as .npz and loads it with pickle disabled."""

    def save_and_load(state):
        buffer = io.BytesIO()
        np.savez(buffer, **state)
        buffer.seek(0)
        return dict(np.load(buffer, allow_pickle=False))

    return save_and_load
