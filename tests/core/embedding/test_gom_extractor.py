from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest

from faceroll_core.detection.cascade import CascadeDetector
from faceroll_core.embedding.gom_extractor import GomExtractor
from faceroll_core.imaging.alignment import align_face, decode_chip, encode_chip
from faceroll_core.imaging.chip import CHIP_SIDE, REFERENCE_LANDMARKS, Chip
from faceroll_core.imaging.decoding import decode_image
from tests.photos import read_orl_image

PERSON_COUNT, IMAGES_PER_PERSON = 15, 8


@pytest.fixture(scope="module")
def extractor():
    return GomExtractor()


@pytest.fixture(scope="module")
def chips():
    detector = CascadeDetector()
    images = [
        decode_image(read_orl_image(person + 1, shot + 1), 10**6)
        for person in range(PERSON_COUNT)
        for shot in range(IMAGES_PER_PERSON)
    ]
    return [
        align_face(
            image, (detector.detect_faces(image) or [detector.get_full_frame_face(image)])[0]
        )
        for image in images
    ]


@pytest.fixture(scope="module")
def embeddings(extractor, chips):
    return extractor.extract_embeddings(chips)


def test_embeddings_are_float32_unit_vectors(extractor, embeddings):
    assert embeddings.shape == (PERSON_COUNT * IMAGES_PER_PERSON, extractor.dimensions)
    assert embeddings.dtype == np.float32
    np.testing.assert_allclose(np.linalg.norm(embeddings, axis=1), 1, rtol=1e-5)


def test_empty_batch_gives_empty_array(extractor):
    assert extractor.extract_embeddings([]).shape == (0, extractor.dimensions)


def test_nearest_mean_is_mated_and_impostor_scores_average_zero(embeddings):
    by_person = embeddings.reshape(PERSON_COUNT, IMAGES_PER_PERSON, -1)
    means = by_person[:, :5].mean(axis=1)
    scores = by_person[:, 5:] @ (means / np.linalg.norm(means, axis=1, keepdims=True)).T
    assert (scores.argmax(axis=2) == np.arange(PERSON_COUNT)[:, None]).mean() >= 0.95
    assert abs(scores.mean(axis=1)[~np.eye(PERSON_COUNT, dtype=bool)].mean()) < 0.1


@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(lambda pixels: pixels * 0.3, id="dim"),
        pytest.param(lambda pixels: pixels * np.linspace(0, 1, CHIP_SIDE)[:, None], id="side-lit"),
        pytest.param(lambda pixels: pixels * (0.6, 0.8, 1.0), id="tinted"),
        pytest.param(lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 1), id="blurred"),
        pytest.param(lambda pixels: np.roll(pixels, 2, axis=1), id="shifted"),
        pytest.param(lambda pixels: pixels[:, ::-1], id="mirrored"),
    ],
)
def test_embedding_is_stable_under_capture_conditions(extractor, chips, embeddings, transform):
    transformed = [
        replace(chip, pixels=transform(chip.pixels).astype(np.uint8))
        for chip in chips[::IMAGES_PER_PERSON]
    ]
    assert (extractor.extract_embeddings(transformed) * embeddings[::IMAGES_PER_PERSON]).sum(
        axis=1
    ).mean() > 0.75


def test_embedding_is_stable_under_jpeg_encoding(extractor, chips, embeddings):
    stored = [decode_chip(encode_chip(chip), chip.landmarks) for chip in chips[::IMAGES_PER_PERSON]]
    assert (extractor.extract_embeddings(stored) * embeddings[::IMAGES_PER_PERSON]).sum(
        axis=1
    ).min() > 0.95


def test_embedding_is_independent_of_background(extractor, chips, embeddings):
    pixels = np.random.default_rng(0).integers(0, 256, (CHIP_SIDE, CHIP_SIDE, 3), np.uint8)
    pixels[50:155, 50:142] = chips[0].pixels[50:155, 50:142]
    np.testing.assert_array_equal(
        extractor.extract_embeddings([Chip(pixels, REFERENCE_LANDMARKS)])[0], embeddings[0]
    )


@pytest.mark.parametrize("level", [0, 127, 255])
def test_uniform_chip_is_finite_and_matches_no_face(extractor, embeddings, level):
    flat = extractor.extract_embeddings(
        [Chip(np.full((CHIP_SIDE, CHIP_SIDE, 3), level, np.uint8), REFERENCE_LANDMARKS)]
    )
    assert np.linalg.norm(flat) == pytest.approx(1)
    assert (embeddings @ flat[0]).max() < 0.3


def test_threaded_and_batched_embeddings_are_equal(extractor, chips, embeddings):
    with ThreadPoolExecutor(4) as pool:
        threaded = list(pool.map(lambda chip: extractor.extract_embeddings([chip])[0], chips))
    np.testing.assert_allclose(threaded, embeddings, atol=1e-6)
