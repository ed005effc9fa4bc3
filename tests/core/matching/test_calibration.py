"""Calibration on synthetic identities, which provide any number of impostors."""

import numpy as np
import pytest

from faceroll_core.matching.calibration import ImpostorPriors, compute_threshold
from faceroll_core.matching.decision import decide_identities
from faceroll_core.matching.gallery import GalleryView
from faceroll_core.matching.hyperparameters import Hyperparameters
from faceroll_core.matching.labeled_embeddings import LabeledEmbeddings
from faceroll_core.matching.matcher import Matcher
from faceroll_core.matching.model import MatcherModel
from faceroll_core.matching.probes import Probes
from faceroll_core.matching.validation import validate_gallery

DIMENSIONS = 200
PRIORS = ImpostorPriors(std=0.06, tail_std=0.06, same_camera_std=0.085)


def generate_embeddings(rng, identities, camera_bias=0.0, lighting_std=0.0):
    embeddings = identities + 0.7 * rng.normal(size=identities.shape) + camera_bias
    embeddings[:, :4] += lighting_std * rng.normal(size=(len(identities), 4))
    return (embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)).astype(np.float32)


def train_matcher(labels, embeddings):
    samples = LabeledEmbeddings(np.arange(len(labels)), labels, embeddings)
    gallery = GalleryView.from_embeddings(samples)
    calibration = validate_gallery(gallery, Hyperparameters(), PRIORS).calibration
    return Matcher(gallery, MatcherModel(Hyperparameters().fit(samples), calibration), PRIORS)


def identify_labels(matcher, embeddings, target_fpir=0.003):
    results = [
        matcher.identify(Probes(row[None], np.zeros(1)), target_fpir)[0] for row in embeddings
    ]
    return np.array([result.labels[0] if result.decision == "match" else -1 for result in results])


@pytest.mark.parametrize("camera_bias", [0.0, 0.5])
@pytest.mark.parametrize("person_count", [5, 100, 400])
def test_fpir_and_tpir_hold_across_gallery_sizes_and_camera_bias(person_count, camera_bias):
    rng = np.random.default_rng(person_count)
    identities = rng.normal(size=(person_count, DIMENSIONS))
    labels = np.repeat(np.arange(person_count), 2)
    matcher = train_matcher(labels, generate_embeddings(rng, identities[labels], camera_bias))
    impostors = generate_embeddings(rng, rng.normal(size=(1000, DIMENSIONS)), camera_bias)
    assert (identify_labels(matcher, impostors, 0.02) >= 0).mean() <= 0.035
    assert (
        identify_labels(matcher, generate_embeddings(rng, identities, camera_bias), 0.02)
        == np.arange(person_count)
    ).mean() >= 0.95


def test_label_noise_does_not_raise_the_threshold():
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(100), 4)
    embeddings = generate_embeddings(rng, rng.normal(size=(100, DIMENSIONS))[labels])
    noisy_labels = labels.copy()
    noisy_labels[rng.choice(400, 12, replace=False)] = rng.integers(0, 100, 12)
    noisy_labels[:2] = 100
    clean_matcher, noisy_matcher = (
        train_matcher(labels, embeddings),
        train_matcher(noisy_labels, embeddings),
    )
    assert noisy_matcher.get_threshold(0.003) == pytest.approx(
        clean_matcher.get_threshold(0.003), rel=0.05
    )


def test_rerank_weight_is_positive_only_if_validation_shows_a_gain():
    rng = np.random.default_rng(0)
    identities = rng.normal(size=(30, DIMENSIONS))
    labels = np.repeat(np.arange(30), 5)
    embeddings = generate_embeddings(rng, identities[labels], lighting_std=8)
    matcher = train_matcher(labels, embeddings)
    assert matcher.calibration.weights.rerank >= 0.5
    assert (
        identify_labels(matcher, generate_embeddings(rng, identities, lighting_std=8))
        == np.arange(30)
    ).mean() > 0.5
    assert train_matcher(labels[::5], embeddings[::5]).calibration.weights.rerank == 0


def test_threshold_is_constant_below_the_minimum_effective_gallery_size():
    assert (
        compute_threshold(0.1, 0.003, 1)
        == compute_threshold(0.1, 0.003, 100)
        < compute_threshold(0.1, 0.003, 101)
    )


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([0.6, 0.1], "match"),
        ([0.6, 0.58], "uncertain"),
        ([0.38, 0], "uncertain"),
        ([0.2, 0], "unknown"),
    ],
)
def test_match_requires_the_threshold_and_a_rank1_margin(scores, expected):
    assert (
        decide_identities(np.array([[1, 2]]), np.array([scores]), 0.4, 0.1)[0].decision == expected
    )
