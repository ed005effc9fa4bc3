"""Open-set cross-validation of a gallery, which selects the fusion weights.

Each fold withholds some people as impostors, and holds out one mated sample of each other person.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtri

from faceroll_core.arrays import BoolArray, FloatArray, IntArray, hash_ids
from faceroll_core.matching.calibration import (
    DEFAULT_FPIR,
    MIN_DUPLICATE_SCORE,
    ImpostorPriors,
    compute_impostor_similarities,
    compute_threshold,
    estimate_impostor_std,
)
from faceroll_core.matching.gallery import GalleryView, subsample_gallery
from faceroll_core.matching.hyperparameters import Hyperparameters, ThumbnailLoader
from faceroll_core.matching.labeled_embeddings import LabeledEmbeddings, compute_index_in_group
from faceroll_core.matching.model import Calibration
from faceroll_core.matching.scoring import (
    MAX_STD_REDUCTION,
    CandidateScores,
    FusionWeights,
    score_candidates,
)

FOLD_COUNT = 4
MAX_SAMPLES = 1500
AUXILIARY_WEIGHTS = (0.08, 0.16)
RERANK_WEIGHTS = (0.15, 0.3, 0.5)
TAIL_FRACTION = 0.25  # of the impostors' top scores, which show how a weight scales the tail
# Relative increase of impostor_std per unit of fusion weight: added scores have heavier tails.
TAIL_MARGIN = 0.4
MIN_HELD_OUT_SAMPLES = 16  # fewer cannot show that a weight improves the objective
MIN_OBJECTIVE_GAIN = 0.0005


@dataclass(frozen=True)
class Validation:
    calibration: Calibration
    person_count: int
    objective: float = 0.0  # smoothed TPIR of the held-out samples at DEFAULT_FPIR


class _Fold(NamedTuple):
    candidates: CandidateScores
    probes: LabeledEmbeddings
    is_impostor: BoolArray  # (P,)
    person_count: int


def validate_gallery(
    gallery: GalleryView,
    hyperparameters: Hyperparameters | None,
    priors: ImpostorPriors,
    load_thumbnails: ThumbnailLoader | None = None,
) -> Validation:
    """Estimate `impostor_std`, and select the fusion weights that maximize the objective."""
    samples, impostor_std = subsample_gallery(gallery, MAX_SAMPLES), priors.same_camera_std
    if gallery.person_count >= FOLD_COUNT:
        similarities = compute_impostor_similarities(samples, priors)
        impostor_std = estimate_impostor_std(similarities, samples.labels, priors)
        # A sample that clearly matches another person is a label error, not a hard impostor.
        bulk_std = max(impostor_std, float(np.nanmedian(np.abs(similarities)) / ndtri(0.75)))
        samples = samples[np.nanmax(similarities, axis=1) < MIN_DUPLICATE_SCORE * bulk_std]
    class_sizes = np.unique(samples.labels, return_counts=True)[1]
    if len(class_sizes) < FOLD_COUNT:
        return Validation(Calibration(impostor_std), gallery.person_count)
    # With one sample held out, a class needs three to contribute within-class scatter.
    if (class_sizes > 2).sum() * (FOLD_COUNT - 1) < MIN_HELD_OUT_SAMPLES:
        hyperparameters = None
    folds = _score_folds(samples, hyperparameters, priors, load_thumbnails)
    baseline_tail, baseline_scores = _evaluate_weights(folds, FusionWeights(), priors)
    best = _evaluate_calibration(
        Calibration(impostor_std, FusionWeights(), baseline_scores), gallery.person_count
    )
    if len(baseline_scores) < MIN_HELD_OUT_SAMPLES:
        return best

    trials = [{"auxiliary": weight} for weight in AUXILIARY_WEIGHTS if priors.auxiliary_dimensions]
    trials += [{"rerank": weight} for weight in RERANK_WEIGHTS if hyperparameters]
    for change in trials:
        weights = best.calibration.weights._replace(**change)
        tail, mated_scores = _evaluate_weights(folds, weights, priors)
        std_ratio = max(tail / max(baseline_tail, 1e-6), 1 - MAX_STD_REDUCTION * sum(weights))
        fused_std = impostor_std * std_ratio * (1 + TAIL_MARGIN * sum(weights))
        calibration = Calibration(fused_std, weights, mated_scores)
        validation = _evaluate_calibration(calibration, gallery.person_count)
        if validation.objective > best.objective + MIN_OBJECTIVE_GAIN:
            best = validation
    return best


def _score_folds(
    samples: LabeledEmbeddings,
    hyperparameters: Hyperparameters | None,
    priors: ImpostorPriors,
    load_thumbnails: ThumbnailLoader | None,
) -> list[_Fold]:
    """Score each fold's probes against a model fitted to its other samples."""
    inputs = hyperparameters.build_inputs(samples, load_thumbnails) if hyperparameters else samples
    _, class_indices, class_sizes = np.unique(
        samples.labels, return_inverse=True, return_counts=True
    )
    # Folds depend on a label's rank, not its value, so a copy of the gallery gets the same folds.
    fold_indices = (np.argsort(hash_ids(np.arange(len(class_sizes)))) % FOLD_COUNT)[class_indices]
    index_in_class, class_size = compute_index_in_group(samples.labels), class_sizes[class_indices]
    folds = []
    for fold_index in range(FOLD_COUNT):
        is_impostor = fold_indices == fold_index
        is_probe = is_impostor | ((class_size > 1) & (index_in_class == fold_index % class_size))
        gallery, probes = GalleryView.from_embeddings(samples[~is_probe]), samples[is_probe]
        reranker = hyperparameters.fit(inputs[~is_probe]) if hyperparameters else None
        candidates = score_candidates(
            gallery, probes.embeddings, priors, reranker, inputs.embeddings[is_probe]
        )
        folds.append(_Fold(candidates, probes, is_impostor[is_probe], gallery.person_count))
    return folds


def _evaluate_weights(
    folds: list[_Fold], weights: FusionWeights, priors: ImpostorPriors
) -> tuple[float, FloatArray]:
    """Return the mean of the highest impostor scores, and the sorted mated scores."""
    rankings = [fold.candidates.rank(weights, fold.person_count, priors.std) for fold in folds]
    top_labels: IntArray = np.concatenate([labels[:, 0] for labels, _ in rankings])
    top_scores = np.concatenate([scores[:, 0] for _, scores in rankings])
    ids = np.concatenate([fold.probes.ids for fold in folds])
    true_labels = np.concatenate([fold.probes.labels for fold in folds])
    is_impostor = np.concatenate([fold.is_impostor for fold in folds])
    tail_count = max(1, round(TAIL_FRACTION * is_impostor.sum()))
    tail = float(np.sort(top_scores[is_impostor])[-tail_count:].mean())
    # A person with fewer samples than folds has one held out several times. It counts once.
    _, first_occurrences = np.unique(ids[~is_impostor], return_index=True)
    mated_scores = np.where(top_labels == true_labels, top_scores, 0)[~is_impostor]
    return tail, np.sort(mated_scores[first_occurrences])


def _evaluate_calibration(calibration: Calibration, person_count: int) -> Validation:
    if not len(calibration.mated_scores):
        return Validation(calibration, person_count)
    threshold = compute_threshold(calibration.impostor_std, DEFAULT_FPIR, person_count)
    objective = expit(2 * (calibration.mated_scores - threshold) / calibration.impostor_std).mean()
    return Validation(calibration, person_count, float(objective))
