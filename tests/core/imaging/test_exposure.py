import cv2
import numpy as np
import pytest

from faceroll_core.imaging.chip import CHIP_SIDE, REFERENCE_LANDMARKS, Chip
from faceroll_core.imaging.exposure import METERING_REGION, SHADOW_LEVEL, correct_exposure
from tests.photos import read_orl_image


@pytest.fixture
def pixels():
    image = cv2.imdecode(np.frombuffer(read_orl_image(1, 1), np.uint8), cv2.IMREAD_COLOR)
    return cv2.resize(image, (CHIP_SIDE, CHIP_SIDE))


def test_well_exposed_face_is_unchanged(pixels):
    np.testing.assert_array_equal(
        correct_exposure(Chip(pixels, REFERENCE_LANDMARKS)).pixels, pixels
    )


@pytest.mark.parametrize("gain", [0.15, np.repeat([0.1, 1], CHIP_SIDE // 2)[:, None]])
def test_shadows_are_raised_monotonically(pixels, gain):
    dark = (pixels * gain).astype(np.uint8)
    corrected = correct_exposure(Chip(dark, REFERENCE_LANDMARKS)).pixels
    assert np.percentile(dark[METERING_REGION], 25) < SHADOW_LEVEL / 2
    assert np.percentile(corrected[METERING_REGION], 25) >= SHADOW_LEVEL - 1
    assert (np.diff(corrected.ravel()[dark.argsort(axis=None)].astype(int)) >= 0).all()
