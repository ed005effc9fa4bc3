"""Clustering, on seeded synthetic embeddings with the fused profile's cosines, and on ORL."""

import numpy as np
import pytest

from benchmarks.clustering import assign_incrementally, compute_pairwise_metrics
from faceroll_core.arrays import l2_normalize
from faceroll_core.evaluation.open_set import extract_probe_features
from faceroll_core.imaging.decoding import decode_image
from faceroll_core.matching import clustering
from faceroll_core.matching.background import Background
from faceroll_core.matching.calibration import ImpostorPriors
from faceroll_core.matching.clustering import NO_CLUSTER, Clusters, assign_face, cluster_faces
from faceroll_core.model_registry import DEFAULT_PROFILE
from faceroll_core.pipeline import FacePipeline
from tests.models import require_models_directory
from tests.photos import read_orl_image

PRIORS = ImpostorPriors(std=0.094, tail_std=0.099, same_camera_std=0.102)
DIMENSIONS = 128
SEEDS = range(5)


def draw_unit_vectors(rng, count):
    return l2_normalize(rng.normal(size=(count, DIMENSIONS)))


def mix_vectors(signal, noise, signal_fraction):
    return l2_normalize(signal_fraction**0.5 * signal + (1 - signal_fraction) ** 0.5 * noise)


def draw_embeddings(rng, identities, mated_cosine=0.7):
    centers = draw_unit_vectors(rng, max(identities) + 1)
    return mix_vectors(centers[identities], draw_unit_vectors(rng, len(identities)), mated_cosine)


def build_faces(embeddings, priors=PRIORS, quality_penalty=0.0):
    return Clusters.from_faces(embeddings, np.full(len(embeddings), quality_penalty), priors)


def cluster_portraits(faces, priors=PRIORS):
    """Cluster faces that each have a photo of their own."""
    return cluster_faces(faces, np.arange(len(faces)), priors)


@pytest.mark.parametrize("seed", SEEDS)
def test_identities_are_recovered_and_ordered_by_size(seed):
    rng = np.random.default_rng(seed)
    identities = rng.permutation(np.repeat(np.arange(9), [60, 20, 9, 4, 3, 2, 1, 1, 1]))
    labels = cluster_portraits(build_faces(draw_embeddings(rng, identities)))
    assert labels.tolist() == np.where(identities < 6, identities, NO_CLUSTER).tolist()


@pytest.mark.parametrize("seed", SEEDS)
def test_faces_of_one_photo_never_share_a_cluster(seed):
    rng = np.random.default_rng(seed)
    faces = build_faces(draw_embeddings(rng, rng.integers(3, size=150)))
    photo_ids = rng.integers(60, size=150)
    labels = cluster_faces(faces, photo_ids, PRIORS)
    is_clustered = labels != NO_CLUSTER
    assert is_clustered.mean() > 0.8
    pairs = set(zip(labels[is_clustered], photo_ids[is_clustered], strict=True))
    assert len(pairs) == is_clustered.sum()


@pytest.mark.parametrize("seed", SEEDS)
def test_partition_is_independent_of_input_order_and_block_size(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    faces = build_faces(draw_embeddings(rng, rng.integers(40, size=200), mated_cosine=0.5))
    labels, order = cluster_portraits(faces), rng.permutation(200)
    monkeypatch.setattr(clustering, "MAX_BLOCK_ELEMENTS", 1500)
    assert compute_pairwise_metrics(labels[order], cluster_portraits(faces[order])) == (1, 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_face_between_two_people_does_not_join_them(seed):
    identities = np.repeat([0, 1], 10)
    embeddings = draw_embeddings(np.random.default_rng(seed), identities)
    midpoint = l2_normalize(embeddings.sum(axis=0, keepdims=True))
    labels = cluster_portraits(build_faces(np.vstack([embeddings, midpoint])))
    assert labels[-1] != NO_CLUSTER
    assert compute_pairwise_metrics(identities, labels[:-1]) == (1, 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_cohort_penalty_separates_a_dense_population(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    identities = np.repeat(np.arange(30), 6)
    embeddings = mix_vectors(draw_unit_vectors(rng, 1), draw_embeddings(rng, identities), 0.25)
    faces = build_faces(embeddings)
    precision, recall = compute_pairwise_metrics(identities, cluster_portraits(faces))
    assert precision == 1 and recall > 0.95
    monkeypatch.setattr(clustering, "MIN_COHORT_CLUSTER_SIZE", len(faces))
    assert compute_pairwise_metrics(identities, cluster_portraits(faces)).precision < 0.95


@pytest.mark.parametrize("seed", SEEDS)
def test_background_separates_a_population_of_single_faces(seed):
    rng = np.random.default_rng(seed)
    center = draw_unit_vectors(rng, 1)
    embeddings = mix_vectors(center, draw_unit_vectors(rng, 30), 0.45)
    priors = ImpostorPriors(0.094, 0.099, 0.102, Background(0.45**0.5 * center))
    assert (cluster_portraits(build_faces(embeddings, priors), priors) == NO_CLUSTER).all()
    assert (cluster_portraits(build_faces(embeddings)) != NO_CLUSTER).any()


@pytest.mark.parametrize("seed", SEEDS)
def test_frequent_person_is_not_penalized_as_a_population(seed):
    rng = np.random.default_rng(seed)
    identities = np.zeros(400, int)
    embeddings = draw_embeddings(rng, identities, rng.uniform(0.3, 0.6, (400, 1)))
    assert (cluster_portraits(build_faces(embeddings)) == 0).mean() > 0.95


@pytest.mark.parametrize(
    ("cosine", "quality_penalty", "is_match"),
    [(0.39, 0, False), (0.43, 0, True), (0.43, 0.5, False)],
)
def test_batch_and_incremental_thresholds_agree(cosine, quality_penalty, is_match):
    embeddings = np.array([[1, 0], [cosine, (1 - cosine**2) ** 0.5]])
    faces = build_faces(embeddings, quality_penalty=quality_penalty)
    assert cluster_portraits(faces).tolist() == [0 if is_match else NO_CLUSTER] * 2
    assert assign_face(faces[1:], faces[:1], PRIORS) == (0 if is_match else None)


@pytest.mark.parametrize(("face_count", "expected"), [(0, []), (1, [NO_CLUSTER]), (50, [0] * 50)])
def test_identical_embeddings(face_count, expected):
    assert cluster_portraits(build_faces(np.ones((face_count, DIMENSIONS)))).tolist() == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_assignment_returns_the_cluster_of_the_person_unless_excluded(seed):
    identities = np.array([*range(20)] * 4 + [7, 20])
    faces = build_faces(draw_embeddings(np.random.default_rng(seed), identities))
    clusters = faces[:80].merge_by_label(identities[:80])
    assert assign_face(faces[80:81], clusters, PRIORS) == 7
    assert assign_face(faces[80:81], clusters, PRIORS, excluded_indices={7}) is None
    assert assign_face(faces[80:81], clusters[:0], PRIORS) is None
    assert assign_face(faces[81:], clusters, PRIORS) is None
    with pytest.raises(ValueError, match="exactly one row, got 2"):
        assign_face(faces[80:], clusters, PRIORS)


def test_pairwise_metrics_have_known_values():
    labels = np.array([0, 0, 0, NO_CLUSTER, NO_CLUSTER])
    assert compute_pairwise_metrics(np.array([*"aabbb"]), labels) == (1 / 3, 1 / 4)


def test_orl_photos_are_clustered_by_person():
    directory = require_models_directory()
    profile = DEFAULT_PROFILE.load(*(directory / file.name for file in DEFAULT_PROFILE.model_files))
    pipeline, identities = FacePipeline(profile), np.repeat(np.arange(1, 21), 5)
    features = [
        extract_probe_features(decode_image(read_orl_image(person, index % 5 + 1), 2**20), pipeline)
        for index, person in enumerate(identities)
    ]
    _, templates, penalties = map(np.array, zip(*features, strict=True))
    faces = Clusters.from_faces(templates, penalties, profile.priors)
    for run in (cluster_portraits, assign_incrementally):
        precision, recall = compute_pairwise_metrics(identities, run(faces, profile.priors))
        assert precision == 1 and recall >= 0.97
