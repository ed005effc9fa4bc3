"""One source's decision function: a two-class IKNDA, or only a threshold."""

from dataclasses import dataclass
from typing import Literal, cast

import numpy as np
from scipy.special import expit, logit

from faceroll_core.arrays import FloatArray
from faceroll_core.imaging.chip import Chip
from faceroll_core.liveness.checker import DEFAULT_THRESHOLDS
from faceroll_core.liveness.examples import (
    GOM_COLUMNS,
    HIDDEN_COLUMNS,
    LAYER_SIZES,
    LOG_ODDS_COLUMN,
    ExampleSet,
    build_feature_vector,
)
from faceroll_core.liveness.networks import LivenessFeatures
from faceroll_core.subspace.iknda import Iknda, IkndaSettings
from faceroll_core.subspace.kernel import KernelProjection

CalibrationMethod = Literal["threshold", "iknda", "iknda_gom"]

DEFAULT_LIVE_LOG_ODDS = float(logit(DEFAULT_THRESHOLDS.live))
MAX_FLOOR = DEFAULT_LIVE_LOG_ODDS - 1  # leaves room for people who score below the examples
CLEAR_SPOOF_LOG_ODDS = float(logit(0.1))  # no calibration raises a default score below this
LIVE_FLOOR_QUANTILE, LIVE_FLOOR_MARGIN = 0.1, 2.0  # the margin is in log-odds
MIN_HARD_ATTACK_COUNT = 2
BOUNDARY_FRACTION = 0.55  # of the way from the mean attack to the mean live face

MIN_IKNDA_EXAMPLES = 10  # of each kind
# GOM describes identity too, so it is used only if this fraction of each kind shows a person who
# is also in the other kind.
MIN_PAIRED_FRACTION = 0.8
GOM_WEIGHT = 0.5  # its squared length, relative to the total variance of the hidden features
KERNEL_SIGMA = 16.0  # in the same unit
REGULARIZATION = 0.01
STD_SMOOTHING = 0.1  # of a layer's mean std, so that a nearly constant column is not amplified
DISCRIMINANT_WEIGHT = 0.7  # the networks' own log-odds have the rest


@dataclass(frozen=True, eq=False)
class Discriminant:
    """IKNDA's one coordinate, on the scale of the networks' log-odds."""

    column_scales: FloatArray  # (FEATURE_DIMENSIONS,)
    projection: KernelProjection
    gain: float

    def compute_log_odds(self, features: FloatArray) -> FloatArray:
        return self.gain * self.projection.transform(features * self.column_scales)[:, 0]


@dataclass(frozen=True, eq=False)
class SourceCalibration:
    """Thread-safe. It shifts scores instead of thresholds, so that a score has one meaning."""

    method: CalibrationMethod
    discriminant: Discriminant | None
    offset: float
    floor: float  # default log-odds below this are never raised

    def compute_score(self, features: LivenessFeatures, chip: Chip) -> float:
        vector = build_feature_vector(features, chip if self.method == "iknda_gom" else None)
        return float(expit(self.compute_log_odds(vector[None])[0]))

    def compute_log_odds(self, features: FloatArray) -> FloatArray:
        """Map (n, FEATURE_DIMENSIONS) `features` to (n,) log-odds of being live."""
        default = features[:, LOG_ODDS_COLUMN]
        calibrated = _blend_log_odds(features, self.discriminant) + self.offset
        return np.where(default < self.floor, np.minimum(calibrated, default), calibrated)


def select_richest_method(examples: ExampleSet) -> CalibrationMethod:
    live = examples.person_labels[examples.is_live]
    attack = examples.person_labels[~examples.is_live]
    if min(len(live), len(attack)) < MIN_IKNDA_EXAMPLES:
        return "threshold"
    paired_fraction = min(np.isin(live, attack).mean(), np.isin(attack, live).mean())
    return "iknda_gom" if paired_fraction >= MIN_PAIRED_FRACTION else "iknda"


def fit_calibration(examples: ExampleSet, method: CalibrationMethod) -> SourceCalibration:
    """`examples` must have both kinds."""
    discriminant = None if method == "threshold" else _fit_discriminant(examples, method)
    log_odds = _blend_log_odds(examples.features, discriminant)
    live_mean, attack_mean = log_odds[examples.is_live].mean(), log_odds[~examples.is_live].mean()
    boundary = float(attack_mean + BOUNDARY_FRACTION * (live_mean - attack_mean))
    return SourceCalibration(
        method if discriminant else "threshold",
        discriminant,
        DEFAULT_LIVE_LOG_ODDS - boundary,
        _compute_floor(examples),
    )


def _compute_floor(examples: ExampleSet) -> float:
    """Limit which default scores may be raised, since the examples may lack a kind of attack.

    Only live examples that score low, or attack examples that score high, lower the floor.
    """
    default = examples.features[:, LOG_ODDS_COLUMN]
    if (default[~examples.is_live] >= CLEAR_SPOOF_LOG_ODDS).sum() >= MIN_HARD_ATTACK_COUNT:
        return CLEAR_SPOOF_LOG_ODDS
    live_floor = np.quantile(default[examples.is_live], LIVE_FLOOR_QUANTILE) - LIVE_FLOOR_MARGIN
    return float(np.clip(live_floor, CLEAR_SPOOF_LOG_ODDS, MAX_FLOOR))


def _compute_layer_scales(activations: FloatArray) -> FloatArray:
    """Standardize the (n, D) columns, and give the layer its share of a total variance of 1."""
    stds = activations.std(axis=0)
    if not stds.any():
        return stds
    scales = 1 / (stds + STD_SMOOTHING * stds.mean())
    return cast(FloatArray, scales / np.linalg.norm(scales * stds) / len(LAYER_SIZES) ** 0.5)


def _fit_discriminant(examples: ExampleSet, method: CalibrationMethod) -> Discriminant | None:
    """Return None if the features do not separate the kinds."""
    features, is_live = examples.features, examples.is_live
    layers = np.split(features[:, HIDDEN_COLUMNS], np.cumsum(LAYER_SIZES)[:-1], axis=1)
    scales = np.zeros(features.shape[1], np.float32)
    scales[HIDDEN_COLUMNS] = np.concatenate([_compute_layer_scales(layer) for layer in layers])
    scales[GOM_COLUMNS] = GOM_WEIGHT**0.5 if method == "iknda_gom" else 0
    vectors = features * scales
    model = Iknda.fit(
        IkndaSettings(KERNEL_SIGMA), np.arange(len(vectors)), is_live.astype(np.int64), vectors
    )
    if (projection := model.solve(REGULARIZATION, 1)) is None:
        return None
    gap, default_gap = (
        float(values[is_live].mean() - values[~is_live].mean())
        for values in (projection.transform(vectors)[:, 0], features[:, LOG_ODDS_COLUMN])
    )
    return Discriminant(scales, projection, abs(default_gap) / gap) if gap else None


def _blend_log_odds(features: FloatArray, discriminant: Discriminant | None) -> FloatArray:
    default = features[:, LOG_ODDS_COLUMN]
    if discriminant is None:
        return default
    learned = discriminant.compute_log_odds(features)
    return DISCRIMINANT_WEIGHT * learned + (1 - DISCRIMINANT_WEIGHT) * default
