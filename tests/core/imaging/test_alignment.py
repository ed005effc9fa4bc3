import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from faceroll_core.imaging.alignment import align_face, decode_chip, encode_chip
from faceroll_core.imaging.chip import CHIP_SIDE, REFERENCE_LANDMARKS
from faceroll_core.imaging.decoding import UnreadableImageError
from faceroll_core.imaging.face import Box, Face
from faceroll_core.imaging.pyramid import ImagePyramid
from tests.core.imaging.images import compute_mean_error, paste_on_canvas, to_bgr, to_pyramid
from tests.pictures import open_orl_image

ORL_LANDMARKS = REFERENCE_LANDMARKS - (50, 40)


def align_landmarks(image, landmarks):
    return align_face(image, Face(Box(0, 0, 1, 1), landmarks, 1.0))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(0.6, 5), st.floats(-np.pi, np.pi))
def test_markers_map_to_reference_landmarks_at_any_scale_and_rotation(scale, angle):
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    landmarks = (REFERENCE_LANDMARKS - 96) @ rotation * scale + (251.3, 248.6)
    grid_x, grid_y = np.arange(503), np.arange(499)[:, None]
    markers = sum(
        np.exp(-((grid_x - x) ** 2 + (grid_y - y) ** 2) / (8 * scale**2)) for x, y in landmarks
    )
    chip = align_landmarks(
        ImagePyramid.from_pixels(np.dstack([np.uint8(255 * markers)] * 3)), landmarks
    )
    np.testing.assert_allclose(chip.landmarks, REFERENCE_LANDMARKS, atol=1e-3)
    for x, y in REFERENCE_LANDMARKS:
        rows, columns = np.mgrid[round(y) - 7 : round(y) + 8, round(x) - 7 : round(x) + 8]
        intensity = chip.pixels[rows, columns, 0]
        center = np.average(columns, weights=intensity), np.average(rows, weights=intensity)
        np.testing.assert_allclose(center, (x, y), atol=0.2)


@pytest.mark.parametrize("scale", [1.7, 2.2, 3.3, 7.1])
def test_downscaling_does_not_alias(scale):
    stripes = np.tile(np.uint8([[0], [255]]), (1400, 700, 3))
    assert (
        align_landmarks(
            ImagePyramid.from_pixels(stripes), REFERENCE_LANDMARKS * scale + 5
        ).pixels.std()
        < 12
    )


def test_small_face_in_large_jpeg_is_aligned_at_full_resolution():
    image = to_pyramid(paste_on_canvas(open_orl_image(1, 1), (4000, 3000), (2000, 1000)))
    chip = align_landmarks(image, ORL_LANDMARKS + np.array([2000, 1000]))
    assert compute_mean_error(chip.pixels[40:152, 50:142], to_bgr(open_orl_image(1, 1))) < 2


def test_out_of_bounds_fill_is_independent_of_background():
    chips = []
    for background in (0, 255):
        pixels = to_bgr(open_orl_image(1, 1)).copy()
        pixels[:6] = pixels[:, :6] = pixels[:, -6:] = background
        chips.append(align_landmarks(ImagePyramid.from_pixels(pixels), ORL_LANDMARKS).pixels)
    for outer_region in (np.s_[:15], np.s_[:, :25], np.s_[:, -25:]):
        assert compute_mean_error(chips[0][outer_region], chips[1][outer_region]) == 0


def test_chip_round_trips_through_jpeg_without_metadata():
    chip = align_landmarks(to_pyramid(open_orl_image(1, 1)), ORL_LANDMARKS)
    jpeg = encode_chip(chip)
    decoded = decode_chip(jpeg, chip.landmarks)
    assert decoded.pixels.shape == (CHIP_SIDE, CHIP_SIDE, 3)
    assert compute_mean_error(decoded.pixels, chip.pixels) < 1.5
    np.testing.assert_array_equal(decoded.landmarks, chip.landmarks)
    assert [marker for marker, _ in Image.open(io.BytesIO(jpeg)).applist] == ["APP0"]


@pytest.mark.parametrize("jpeg", [b"", b"plain words"])
def test_decode_chip_rejects_invalid_jpeg(jpeg):
    with pytest.raises(UnreadableImageError):
        decode_chip(jpeg, REFERENCE_LANDMARKS)
