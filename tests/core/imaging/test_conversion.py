import numpy as np
import pytest
from PIL import Image

from faceroll_core.imaging import conversion, decoding
from tests.core.imaging.images import MAX_PIXELS, compute_mean_error
from tests.pictures import encode_image, open_orl_image

PHOTO = open_orl_image(1, 1).crop((0, 0, 91, 111))
DARK_TOP_LEVELS = np.arange(111, dtype=np.uint16)[:, None].repeat(91, axis=1) * 500
ENCODED_IMAGES = {
    "JPEG": encode_image(PHOTO, "JPEG"),
    "HEIF": encode_image(PHOTO, "HEIF"),
    "transparent GIF": encode_image(PHOTO.quantize(), "GIF", transparency=0),
    "16-bit PNG": encode_image(Image.fromarray(DARK_TOP_LEVELS)),
}


@pytest.mark.parametrize("encoding", ENCODED_IMAGES)
def test_strip_size_does_not_change_the_pixels(encoding, monkeypatch):
    expected = decoding.decode_image(ENCODED_IMAGES[encoding], MAX_PIXELS).get_pixels()
    monkeypatch.setattr(conversion, "STRIP_PIXELS", 700)
    pixels = decoding.decode_image(ENCODED_IMAGES[encoding], MAX_PIXELS).get_pixels()
    np.testing.assert_array_equal(pixels, expected)


@pytest.mark.parametrize("encoding", ENCODED_IMAGES)
def test_image_above_the_level_limit_keeps_its_size_at_half_resolution(encoding, monkeypatch):
    expected = decoding.decode_image(ENCODED_IMAGES[encoding], MAX_PIXELS).get_pixels()
    monkeypatch.setattr(conversion, "STRIP_PIXELS", 700)
    monkeypatch.setattr(decoding, "MAX_LEVEL_PIXELS", 5000)
    image = decoding.decode_image(ENCODED_IMAGES[encoding], MAX_PIXELS)
    assert (image.width, image.height) == PHOTO.size
    halved = np.asarray(Image.fromarray(expected).reduce(2))
    assert compute_mean_error(image.get_level(1), halved) < 1
