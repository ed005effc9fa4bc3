"""Fits a model's impostor statistics to labeled faces, of which a few may have a wrong label."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from faceroll_core.arrays import FloatArray, IntArray, l2_normalize
from faceroll_core.embedder_spec import EmbedderError, EmbedderStatistics
from faceroll_core.matching.calibration import DEFAULT_FPIR, SPREAD_QUANTILE_Z, compute_threshold
from faceroll_core.matching.scoring import sum_by_label

TAIL_QUANTILE_Z = 3.0
# In bulk deviations. A pair that scores higher is one person, whatever its labels.
MIN_MISLABELED_SCORE = 4.5
# The threshold is at 4 deviations, beyond what a small set shows, where tails are heavier.
TAIL_MARGIN = 1.08
SAME_CAMERA_RATIO = 1.08
MIN_MATED_PEOPLE = 10  # with two photos, for the checks that need them
MIN_MEDIAN_MATED_SCORE = 2.0  # in bulk deviations
# For another channel order to be better: the mean gain of the mated scores, and its t statistic.
MIN_RELATIVE_GAIN, MIN_GAIN_T = 0.02, 4.0


class PriorFit(NamedTuple):
    statistics: EmbedderStatistics
    threshold: float  # at the default FPIR, for up to 100 people
    mislabeled_pair_count: int


def fit_statistics(templates: FloatArray, labels: IntArray) -> PriorFit:
    """Fit to (n, D) unit `templates` with (n,) `labels`."""
    center, cosines = _compute_centered_cosines(templates, labels)
    impostor_cosines = cosines[labels[:, None] < labels]
    median = np.median(impostor_cosines)

    def measure_spread(values: FloatArray, z: float) -> float:
        return float(np.quantile(values, ndtr(z)) - median) / z

    std = measure_spread(impostor_cosines, SPREAD_QUANTILE_Z)
    mated_scores = compute_mated_scores(templates, labels) if std > 0 else np.zeros(0)
    if std <= 0 or (
        len(mated_scores) >= MIN_MATED_PEOPLE and np.median(mated_scores) < MIN_MEDIAN_MATED_SCORE
    ):
        raise EmbedderError(
            "the model does not distinguish these people. Check that each directory holds one "
            "person, and check the manifest"
        )
    is_mislabeled = impostor_cosines > median + MIN_MISLABELED_SCORE * std
    tail_std = max(std, measure_spread(impostor_cosines[~is_mislabeled], TAIL_QUANTILE_Z))
    # Few people give an uncertain spread, and an error of `center` that other people then share.
    person_count, threshold_z = len(np.unique(labels)), compute_threshold(1, DEFAULT_FPIR, 1)
    tail_std *= TAIL_MARGIN + 0.5 / person_count**0.5
    tail_std += 1 / (person_count * threshold_z)
    statistics = EmbedderStatistics(
        std, tail_std, SAME_CAMERA_RATIO * tail_std, tuple(center.astype(float).round(6).tolist())
    )
    return PriorFit(statistics, threshold_z * tail_std, int(is_mislabeled.sum()))


def compute_mated_scores(templates: FloatArray, labels: IntArray) -> FloatArray:
    """Return the mean mated cosine of each person with two photos, in impostor deviations."""
    _, cosines = _compute_centered_cosines(templates, labels)
    impostor_cosines = cosines[labels[:, None] < labels]
    people, counts = np.unique(labels, return_counts=True)
    means = [
        cosines[np.ix_(labels == label, labels == label)][np.triu_indices(count, 1)].mean()
        for label, count in zip(people, counts, strict=True)
        if count > 1
    ]
    return (np.array(means) - impostor_cosines.mean()) / impostor_cosines.std()


def is_clearly_better(alternative: FloatArray, current: FloatArray, labels: IntArray) -> bool:
    """Return whether `alternative` embeddings of the same faces separate the people better."""
    scores = compute_mated_scores(current, labels)
    if len(scores) < MIN_MATED_PEOPLE:
        return False
    gains = compute_mated_scores(alternative, labels) - scores
    standard_error = gains.std(ddof=1) / len(gains) ** 0.5
    return bool(gains.mean() > max(MIN_GAIN_T * standard_error, MIN_RELATIVE_GAIN * scores.mean()))


def _compute_centered_cosines(
    templates: FloatArray, labels: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the (D,) mean over people, and the (n, n) cosines after it is subtracted."""
    counts = np.unique(labels, return_counts=True)[1]
    center = (sum_by_label(templates, labels) / counts[:, None]).mean(axis=0)
    centered = l2_normalize(templates - center)
    return center, centered @ centered.T
