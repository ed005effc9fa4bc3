"""Cross-validates a source's calibration, and keeps it only if it beats the default."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit

from faceroll_core.arrays import BoolArray, FloatArray, IntArray
from faceroll_core.liveness.calibration import (
    DEFAULT_LIVE_LOG_ODDS,
    CalibrationMethod,
    SourceCalibration,
    fit_calibration,
    select_richest_method,
)
from faceroll_core.liveness.examples import LOG_ODDS_COLUMN, ExampleSet

ValidationReason = Literal[
    "beats_default", "default_is_as_good", "too_few_examples", "not_separable"
]

MIN_VIEW_COUNT = 2  # of each kind: one to fit and one to test
FOLD_COUNT = 5
ATTACK_COST = 2  # of an accepted attack, relative to a rejected live face
# Near chance, any threshold may beat the default on the examples, and mean nothing.
MAX_MEAN_ERROR_RATE = 0.3
# A threshold with at most this cost is preferred, since it cannot overfit the examples' people.
MAX_SUFFICIENT_COST = 0.05
# Otherwise the discriminant is, up to this multiple of that cost: one error can double a cost.
MAX_COST_RATIO = 2
MAX_PERSON_FRACTION = 0.8  # holding out a person with more of a kind leaves too little to fit


class ErrorRates(NamedTuple):
    """Under `require_live`."""

    apcer: float
    bpcer: float


@dataclass(frozen=True)
class CalibrationReport:
    reason: ValidationReason
    live_count: int
    attack_count: int
    method: CalibrationMethod | None = None
    rates: ErrorRates | None = None  # cross-validated
    default_rates: ErrorRates | None = None
    calibration: SourceCalibration | None = None  # None unless it is kept


def calibrate_source(examples: ExampleSet) -> CalibrationReport:
    """The result depends only on `examples`, so every process computes the same."""
    is_live = examples.is_live
    counts = int(is_live.sum()), int((~is_live).sum())
    if examples.count_views() < MIN_VIEW_COUNT:
        return CalibrationReport("too_few_examples", *counts)
    method, log_odds = _select_method(examples)
    default_log_odds = examples.features[:, LOG_ODDS_COLUMN]
    rates = compute_error_rates(log_odds, is_live)
    default_rates = compute_error_rates(default_log_odds, is_live)
    if sum(rates) / 2 > MAX_MEAN_ERROR_RATE:
        return CalibrationReport("not_separable", *counts, method, rates, default_rates)
    is_cheaper = _compute_cost(log_odds, is_live) < _compute_cost(default_log_odds, is_live)
    if sum(rates) > sum(default_rates) or not is_cheaper:
        return CalibrationReport("default_is_as_good", *counts, method, rates, default_rates)
    calibration = fit_calibration(examples, method)
    return CalibrationReport(
        "beats_default", *counts, calibration.method, rates, default_rates, calibration
    )


def cross_validate(examples: ExampleSet, method: CalibrationMethod) -> FloatArray:
    """Return each example's log-odds under a calibration that was fitted without its fold."""
    folds = assign_folds(examples)
    log_odds = np.empty(len(folds))
    for fold in np.unique(folds):
        is_held_out = folds == fold
        calibration = fit_calibration(examples[~is_held_out], method)
        log_odds[is_held_out] = calibration.compute_log_odds(examples.features[is_held_out])
    return log_odds


def assign_folds(examples: ExampleSet) -> IntArray:
    """Hold out whole people where a kind has several, and otherwise consecutive runs of views."""
    folds = np.empty(len(examples.is_live), np.int64)
    for mask in (examples.is_live, ~examples.is_live):
        people = examples.person_labels[mask]
        has_several_people = np.bincount(people).max() <= MAX_PERSON_FRACTION * len(people)
        groups = people if has_several_people else examples.view_labels[mask]
        labels, indices = np.unique(groups, return_inverse=True)
        folds[mask] = indices * min(FOLD_COUNT, len(labels)) // len(labels)
    return folds


def compute_error_rates(log_odds: FloatArray, is_live: BoolArray) -> ErrorRates:
    is_accepted = log_odds >= DEFAULT_LIVE_LOG_ODDS
    return ErrorRates(float(is_accepted[~is_live].mean()), float((~is_accepted[is_live]).mean()))


def _select_method(examples: ExampleSet) -> tuple[CalibrationMethod, FloatArray]:
    """Return the method, and its cross-validated log-odds."""
    log_odds = cross_validate(examples, "threshold")
    cost = _compute_cost(log_odds, examples.is_live)
    if cost > MAX_SUFFICIENT_COST and (method := select_richest_method(examples)) != "threshold":
        learned_log_odds = cross_validate(examples, method)
        if _compute_cost(learned_log_odds, examples.is_live) < MAX_COST_RATIO * cost:
            return method, learned_log_odds
    return "threshold", log_odds


def _compute_cost(log_odds: FloatArray, is_live: BoolArray) -> float:
    """Count errors, and near misses too: a few dozen examples often give equal error rates."""
    margins = log_odds - DEFAULT_LIVE_LOG_ODDS
    apcer, bpcer = compute_error_rates(log_odds, is_live)
    attack_cost = apcer + expit(margins[~is_live]).mean()
    return float(ATTACK_COST * attack_cost + bpcer + expit(-margins[is_live]).mean())
