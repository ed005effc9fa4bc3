import cv2
import numpy as np
import pytest
from scipy.ndimage import correlate
from scipy.signal import fftconvolve

from faceroll_core.embedding.gabor import GaborScale, convert_to_polar
from faceroll_core.embedding.gom import DESCRIPTOR_SHAPE, Gom
from tests.photos import read_orl_image

BORDER = 8
# (down, right) of four lobes in a row; the di-lobe filter is the middle two.
LOBES = [
    [(0, -6), (0, -2), (0, 2), (0, 6)],
    [(-4, -4), (-1, -1), (2, 2), (5, 5)],
    [(-6, 0), (-2, 0), (2, 0), (6, 0)],
    [(-4, 4), (-1, 1), (2, -2), (5, -5)],
]


@pytest.fixture(scope="module")
def gom():
    return Gom()


def load_face_image(person=1):
    image = cv2.imdecode(np.frombuffer(read_orl_image(person, 1), np.uint8), cv2.IMREAD_GRAYSCALE)
    return cv2.resize(image, (64, 64), interpolation=cv2.INTER_AREA)


def create_noise_image():
    return np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)


def compute_reference_gabor(image, scale, orientation):
    """Apply Eq. 1 and 2 directly, to `image` padded by reflection."""
    k, angle, sigma, radius = np.pi / 2 / 2 ** (scale / 2), np.pi * orientation / 8, 2 * np.pi, 96
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    envelope = k**2 / sigma**2 * np.exp(-(k**2) * (x**2 + y**2) / (2 * sigma**2))
    wave = np.exp(1j * k * (x * np.cos(angle) + y * np.sin(angle))) - np.exp(-(sigma**2) / 2)
    padded = np.pad(image.astype(float), radius + BORDER, mode="symmetric")
    return fftconvolve(padded, envelope * wave, mode="valid")


def iter_lobe_filters():
    y, x = np.mgrid[-2:3, -2:3]
    for angle, centers in enumerate(LOBES):
        for signs in [(0, 1, -1, 0), (1, -1, -1, 1)]:
            kernel = np.zeros((17, 17))
            for sign, (down, right) in zip(signs, centers, strict=True):
                kernel[8 + down + y, 8 + right + x] += sign * np.exp(-(x**2 + y**2) / 2)
            yield angle, kernel


def compute_reference_gom(image):
    histograms = np.zeros(DESCRIPTOR_SHAPE)
    for scale in range(5):
        responses = np.array(
            [compute_reference_gabor(image, scale, orientation) for orientation in range(8)]
        )
        for component, images in enumerate(
            [np.abs(responses), np.angle(responses), responses.real, responses.imag]
        ):
            for filter_index, (angle, kernel) in enumerate(iter_lobe_filters()):
                bits = correlate(images, kernel[None])[:, BORDER:-BORDER, BORDER:-BORDER] > 0
                codes = np.packbits(np.roll(bits, 4 - 2 * angle, axis=0), 0, "little")[0]
                blocks = codes.reshape(4, 16, 4, 16).swapaxes(1, 2).reshape(16, -1)
                for block, values in enumerate(blocks):
                    histograms[scale, component, block, filter_index] = np.bincount(
                        values // 4, minlength=64
                    )
    return np.sqrt(histograms / 256)


@pytest.mark.parametrize("create_image", [load_face_image, create_noise_image])
def test_descriptor_matches_reference_implementation(gom, create_image):
    actual, expected = (
        gom(create_image()).reshape(DESCRIPTOR_SHAPE),
        compute_reference_gom(create_image()),
    )
    # Rounding flips a bit where a filter response is near zero, which moves a pixel between bins.
    moved_fraction = np.abs(actual**2 - expected**2).sum(axis=-1).mean(axis=2) / 2
    assert moved_fraction.mean() < 0.001
    assert moved_fraction.max() < 0.01


@pytest.mark.parametrize("scale", range(5))
def test_low_rank_wavelets_match_direct_convolution(scale):
    planes = GaborScale(scale, 64, BORDER).compute_responses(create_noise_image() - np.float32(128))
    for orientation, (real, imaginary) in enumerate(planes):
        expected = compute_reference_gabor(create_noise_image(), scale, orientation).ravel()
        assert np.abs(real + 1j * imaginary - expected).max() < 1e-3 * np.abs(expected).max()


def test_polar_conversion_is_accurate_in_every_quadrant_and_at_zero():
    points = np.random.default_rng(0).normal(size=(2, 5000))
    x, y = np.hstack([points, [[0, 1, 0, -1, 0], [0, 0, 1, 0, -1]]]).astype(np.float32)
    magnitude, phase = np.empty_like(x), np.empty_like(x)
    convert_to_polar(x, y, magnitude, phase)
    np.testing.assert_allclose(magnitude, np.hypot(x, y), rtol=1e-5)
    np.testing.assert_allclose(phase, np.arctan2(y, x), atol=2e-5)


def test_every_histogram_has_unit_norm(gom):
    np.testing.assert_allclose(
        (gom(load_face_image()).reshape(-1, 64) ** 2).sum(axis=1), 1, rtol=1e-5
    )


def test_descriptor_is_invariant_to_brightness_and_contrast(gom):
    bright, dim = gom(load_face_image()), gom(load_face_image() * 0.3 + 20)
    assert bright @ dim / (bright @ bright) > 0.9999


@pytest.mark.parametrize("shape", [(32, 32), (64, 65), (64, 64, 3)])
def test_other_input_shapes_are_rejected(gom, shape):
    with pytest.raises(ValueError, match="64×64"):
        gom(np.zeros(shape, np.uint8))
