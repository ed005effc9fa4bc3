"""Properties of the calibration, on seeded synthetic cameras."""

import numpy as np
import pytest

from faceroll_core.arrays import l2_normalize
from faceroll_core.liveness.calibration import (
    CLEAR_SPOOF_LOG_ODDS,
    DEFAULT_LIVE_LOG_ODDS,
    MAX_FLOOR,
    fit_calibration,
    select_richest_method,
)
from faceroll_core.liveness.examples import (
    FEATURE_DIMENSIONS,
    GOM_COLUMNS,
    HIDDEN_COLUMNS,
    LOG_ODDS_COLUMN,
    ExampleSet,
    Identity,
    LivenessExample,
    match_person,
)
from faceroll_core.liveness.validation import assign_folds, calibrate_source, compute_error_rates

pytestmark = pytest.mark.parametrize("seed", range(3))


class SyntheticCamera:
    """`cue` is how far the hidden features of live faces and of attacks lie apart."""

    def __init__(self, seed, live_log_odds=6.0, attack_log_odds=3.0, cue=0.6):
        self.rng = rng = np.random.default_rng(seed)
        self._log_odds = {True: live_log_odds, False: attack_log_odds}
        self._cue = np.zeros(FEATURE_DIMENSIONS)
        self._cue[HIDDEN_COLUMNS] = cue * rng.normal(size=FEATURE_DIMENSIONS)[HIDDEN_COLUMNS]
        self.templates = l2_normalize(rng.normal(size=(30, 256)))
        self._textures = rng.normal(size=(30, FEATURE_DIMENSIONS))

    def create_examples(self, is_live, people, count):
        examples = []
        for person in np.repeat(people, count):
            features = self.rng.normal(size=FEATURE_DIMENSIONS) + is_live * self._cue
            features[LOG_ODDS_COLUMN] = self.rng.normal(self._log_odds[is_live], 1.5)
            features[GOM_COLUMNS] = l2_normalize((features + self._textures[person])[GOM_COLUMNS])
            embedding = self.templates[person] + 0.6 * l2_normalize(self.rng.normal(size=256))
            identity = Identity("test", l2_normalize(embedding), 0.42)
            examples.append(LivenessExample(is_live, features.astype(np.float32), identity))
        return examples

    def create_set(self, people, count, attack_people=None):
        return ExampleSet.from_examples(
            self.create_examples(True, people, count)
            + self.create_examples(False, attack_people or people, count)
        )


@pytest.mark.parametrize("people", [[0], [0, 1]])
def test_iknda_generalizes_to_other_people(seed, people):
    camera = SyntheticCamera(seed)
    report = calibrate_source(camera.create_set(people, 15))
    assert (report.reason, report.method) == ("beats_default", "iknda_gom")
    assert report.default_rates.apcer > 0.4
    others = camera.create_set(range(10, 30), 5)
    rates = compute_error_rates(
        report.calibration.compute_log_odds(others.features), others.is_live
    )
    assert max(rates) <= 0.05


def test_few_examples_fit_only_a_threshold(seed):
    report = calibrate_source(SyntheticCamera(seed, 9, 3.5).create_set([0], 6))
    assert (report.reason, report.method) == ("beats_default", "threshold")


def test_gom_is_ignored_when_the_kinds_show_different_people(seed):
    examples = SyntheticCamera(seed).create_set([0], 15, attack_people=[1])
    calibration = fit_calibration(examples, select_richest_method(examples))
    assert calibration.method == "iknda"
    swapped = examples.features.copy()
    swapped[:, GOM_COLUMNS] = swapped[::-1, GOM_COLUMNS]
    np.testing.assert_array_equal(
        calibration.compute_log_odds(swapped), calibration.compute_log_odds(examples.features)
    )


def test_repeated_frames_do_not_improve_the_estimate(seed):
    camera = SyntheticCamera(seed, 3, 3, cue=0)
    frames = camera.create_examples(True, [0], 20) + camera.create_examples(False, [0], 20)
    examples = ExampleSet.from_examples([frames[i % 40] for i in camera.rng.permutation(120)])
    folds = assign_folds(examples)
    assert all(len(set(folds[examples.view_labels == view])) == 1 for view in range(40))
    report = calibrate_source(examples)
    assert (report.reason, report.calibration) == ("not_separable", None)
    one_view_each = ExampleSet.from_examples([frames[0], frames[-1]] * 20)
    assert calibrate_source(one_view_each).reason == "too_few_examples"


def test_whole_people_are_held_out(seed):
    examples = SyntheticCamera(seed).create_set([0, 1, 2], 4)
    assert assign_folds(examples).tolist() == examples.person_labels.tolist()


def test_the_default_stays_when_it_is_better(seed):
    # Attacks that score very low pull the fitted boundary into those that do not.
    examples = SyntheticCamera(seed).create_set([0], 8)
    examples.features[:, LOG_ODDS_COLUMN] = [8] * 8 + [-1, -40] * 4
    report = calibrate_source(examples)
    assert (report.reason, report.calibration) == ("default_is_as_good", None)


@pytest.mark.parametrize(
    ("live_log_odds", "attack_log_odds", "floor"),
    [(7, -15, MAX_FLOOR), (6, 3, CLEAR_SPOOF_LOG_ODDS), (-9, 9, CLEAR_SPOOF_LOG_ODDS)],
)
def test_an_unseen_kind_of_attack_stays_rejected(seed, live_log_odds, attack_log_odds, floor):
    camera = SyntheticCamera(seed, live_log_odds, attack_log_odds)
    examples = camera.create_set([0], 15)
    features = examples.features[examples.is_live]  # as live as can be, but for the default score
    features[:, LOG_ODDS_COLUMN] = floor - camera.rng.uniform(0.01, 2, len(features))
    for method in ("threshold", "iknda", "iknda_gom"):
        log_odds = fit_calibration(examples, method).compute_log_odds(features)
        assert log_odds.max() < floor < DEFAULT_LIVE_LOG_ODDS


def test_a_template_matches_all_examples_of_its_person_only(seed):
    camera = SyntheticCamera(seed)
    identities = [example.identity for example in camera.create_examples(True, [0, 1], 3)]
    assert match_person(identities, [("test", camera.templates[1])]).tolist() == [0] * 3 + [1] * 3
    assert not match_person(identities, [("other", camera.templates[1])]).any()
