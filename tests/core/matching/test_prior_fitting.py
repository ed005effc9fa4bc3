from dataclasses import replace

import numpy as np
import pytest

from faceroll_core.arrays import l2_normalize
from faceroll_core.embedder_spec import EmbedderError
from faceroll_core.matching.background import Background
from faceroll_core.matching.calibration import DEFAULT_FPIR, ImpostorPriors
from faceroll_core.matching.matcher import compare_faces
from faceroll_core.matching.prior_fitting import fit_statistics, is_clearly_better
from faceroll_core.matching.probes import Probes

DIMENSIONS = 128


def generate_templates(person_count, photo_count, noise=0.7, seed=0):
    """Return templates that share a large mean, and their labels."""
    rng, labels = np.random.default_rng(seed), np.arange(person_count).repeat(photo_count)
    people = 1 + rng.normal(size=(person_count, DIMENSIONS))
    return l2_normalize(people[labels] + rng.normal(0, noise, (len(labels), DIMENSIONS))), labels


def test_the_threshold_holds_the_false_match_rate_on_other_people():
    fit = fit_statistics(*generate_templates(30, 3))
    others = l2_normalize(generate_templates(2100, 1, seed=1)[0] - fit.statistics.center)
    best_scores = (others[100:] @ others[:100].T).max(axis=1)
    assert (best_scores >= fit.threshold).mean() <= DEFAULT_FPIR
    assert fit.threshold < 1.5 * np.quantile(best_scores, 1 - DEFAULT_FPIR)


def test_wrong_labels_and_duplicate_names_barely_change_the_threshold():
    templates, labels = generate_templates(40, 4)
    wrong_labels = labels.copy()
    wrong_labels[[0, 10, 20, 30, 40, 50, 51]] = 30, 31, 32, 33, 34, 99, 99
    fit = fit_statistics(templates, wrong_labels)
    assert fit.mislabeled_pair_count > 10
    assert fit.threshold == pytest.approx(fit_statistics(templates, labels).threshold, rel=0.03)


def test_labels_that_are_unrelated_to_the_templates_are_refused():
    templates, labels = generate_templates(40, 4)
    with pytest.raises(EmbedderError, match="does not distinguish"):
        fit_statistics(templates, np.random.default_rng(0).permutation(labels))


def test_only_a_significant_gain_makes_embeddings_better():
    templates, labels = generate_templates(40, 2)
    assert is_clearly_better(generate_templates(40, 2, noise=0.6)[0], templates, labels)
    assert not is_clearly_better(generate_templates(40, 2, seed=1)[0], templates, labels)


def test_a_population_penalty_lowers_the_scores_of_its_members_only():
    means = 0.5 * np.eye(2, DIMENSIONS, dtype=np.float32)
    background = Background(means, 100)
    plain = ImpostorPriors(0.1, 0.1, 0.1, background)
    penalized = replace(plain, background=replace(background, penalties=np.array([0.0, 1.0])))
    for mean, expected_drop in zip(means, (0, 0.1), strict=True):
        probes = Probes(l2_normalize(mean + 0.07)[None], np.zeros(1))
        [before], [after] = (compare_faces(probes, probes, p, 0.003) for p in (plain, penalized))
        assert before.score - after.score == pytest.approx(expected_drop, abs=0.005)
