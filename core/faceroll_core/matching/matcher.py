"""Identification and verification against one view of a gallery."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from faceroll_core.arrays import FloatArray, IntArray
from faceroll_core.matching.calibration import (
    MIN_EFFECTIVE_GALLERY_SIZE,
    ImpostorPriors,
    compute_threshold,
)
from faceroll_core.matching.decision import (
    Decision,
    IdentificationDecision,
    classify_score,
    decide_identities,
    round_scores,
)
from faceroll_core.matching.gallery import GalleryView
from faceroll_core.matching.labeled_embeddings import LabeledEmbeddings
from faceroll_core.matching.model import Calibration, MatcherModel
from faceroll_core.matching.probes import Probes, compute_thumbnails
from faceroll_core.matching.rejections import RejectionFilter
from faceroll_core.matching.reranker import uses_thumbnails
from faceroll_core.matching.scoring import (
    MAX_STD_REDUCTION,
    CandidateScores,
    merge_rankings,
    score_candidates,
)
from faceroll_core.matching.source_bias import SourceBiasModel

MIN_MATED_SIMILARITY = 2.6  # in units of impostor_std; 0.5% of impostor comparisons reach it
# A probe whose best score is this far below or above the threshold, in units of impostor_std, is
# scored again with a refined embedding. About 5% of probes are.
REFINEMENT_BAND = (0.6, 0.4)


class VerificationDecision(NamedTuple):
    decision: Decision
    score: float
    threshold: float


class Matcher:
    """Scores probes against a gallery. With no `model`, it uses the priors and no reranker."""

    def __init__(
        self,
        gallery: GalleryView,
        model: MatcherModel | None,
        priors: ImpostorPriors,
        source_bias: SourceBiasModel | None = None,
        rejections: RejectionFilter | None = None,
    ) -> None:
        # The samples that `model` is calibrated on and scores. `source_bias` scores the others.
        self.ordinary_gallery = source_bias.unconfirmed_gallery if source_bias else gallery
        self._source_bias = source_bias
        self._rejections = rejections
        self._gallery = gallery
        self._priors = priors
        self._model = model or MatcherModel(None, Calibration(priors.same_camera_std))
        self.calibration = self._model.calibration

    @property
    def reads_primary_only(self) -> bool:
        """Whether scores are independent of a probe's auxiliary dimensions."""
        return not (any(self.calibration.weights) or self._source_bias or self._rejections)

    @property
    def person_count(self) -> int:
        return self._gallery.person_count

    def get_threshold(self, target_fpir: float, person_count: int | None = None) -> float:
        """Return the threshold for a search of `person_count` people, by default the gallery's."""
        person_count = person_count or self._gallery.person_count
        return round(compute_threshold(self.calibration.impostor_std, target_fpir, person_count), 4)

    def get_expected_fpir(self, target_fpir: float) -> float:
        """Return the FPIR, which is below `target_fpir` under MIN_EFFECTIVE_GALLERY_SIZE people."""
        size_ratio = min(1, self._gallery.person_count / MIN_EFFECTIVE_GALLERY_SIZE)
        return round(target_fpir * size_ratio, 9)

    def get_expected_fnir(self, target_fpir: float) -> float | None:
        """Return the FNIR of the held-out mated samples, or None if there are too few."""
        tpir = self.calibration.compute_tpir(self.get_threshold(target_fpir))
        return None if tpir is None else round(1 - tpir, 4)

    def rank_candidates(self, probes: Probes) -> tuple[IntArray, FloatArray]:
        """Return each probe's candidate labels (P, M) and scores (P, M), by descending score."""
        labels, scores = self._score_candidates(self.ordinary_gallery, probes).rank(
            self.calibration.weights, self.ordinary_gallery.person_count, self._priors.std
        )
        if self._source_bias or self._rejections:
            labels, scores = self._apply_feedback(probes, labels, scores)
        return labels, scores - self._compute_penalties(probes)[:, None]

    def identify(self, probes: Probes, target_fpir: float) -> list[IdentificationDecision]:
        """Identify `probes`, which must be the faces of one image."""
        threshold = self.get_threshold(target_fpir)
        labels, scores = self.rank_candidates(probes)
        if refined := self._refine_probes(probes, scores.max(axis=1, initial=-1), threshold):
            labels, scores = self.rank_candidates(refined)
        return decide_identities(labels, scores, threshold, self.calibration.impostor_std)

    def verify(self, probes: Probes, label: int, target_fpir: float) -> list[VerificationDecision]:
        """Score `label` as `identify` would, and apply the threshold of a single comparison."""
        threshold = self.get_threshold(target_fpir, person_count=1)
        scores = self._score_label(probes, label)
        if refined := self._refine_probes(probes, scores, threshold):
            scores = self._score_label(refined, label)
        impostor_std = self.calibration.impostor_std
        return [
            VerificationDecision(classify_score(score, threshold, impostor_std), score, threshold)
            for score in round_scores(scores)
        ]

    def find_duplicate_identities(
        self, probes: Probes, label: int, target_fpir: float
    ) -> list[tuple[int, float] | None]:
        """Return, for each new sample of `label`, another matching label and its score, or None."""
        threshold = self.get_threshold(target_fpir)

        def find_duplicate(labels: IntArray, scores: FloatArray) -> tuple[int, float] | None:
            for candidate, score in zip(labels.tolist(), round_scores(scores), strict=True):
                if candidate != label and score >= threshold:
                    return candidate, score
            return None

        return list(map(find_duplicate, *self.rank_candidates(probes), strict=True))

    def find_outliers(self, probes: Probes, label: int) -> list[bool]:
        """Flag each new sample of `label` that resembles none of its others, enrolled or new."""
        templates = self._gallery.get_embeddings(self._gallery.find_rows_by_label([label]))
        normalized = self._priors.normalize(np.concatenate([probes.embeddings, templates]))
        cosines = normalized[: len(probes.embeddings)] @ normalized.T
        np.fill_diagonal(cosines, -1)
        is_only_sample = cosines.shape[1] == 1
        min_cosine = MIN_MATED_SIMILARITY * self.calibration.impostor_std
        return ((cosines.max(axis=1) < min_cosine) & (not is_only_sample)).tolist()

    def _score_label(self, probes: Probes, label: int) -> FloatArray:
        gallery, weights = self.ordinary_gallery, self.calibration.weights
        candidates = self._score_candidates(gallery, probes)
        cohort_penalties = candidates.compute_cohort_penalties(
            weights, gallery.person_count, self._priors.std
        )
        references = GalleryView.from_embeddings(
            gallery.get_samples(gallery.find_rows_by_label([label]))
        )
        similarities = self._score_candidates(references, probes).fuse_similarities(weights)
        scores: FloatArray = similarities.max(axis=1, initial=-1) - cohort_penalties
        if self._source_bias or self._rejections:
            labels = np.c_[np.full(len(scores), label), candidates.labels]
            table = np.c_[scores, np.full(candidates.labels.shape, -1)]
            labels, table = self._apply_feedback(probes, labels, table)
            scores = table.max(axis=1, initial=-1, where=labels == label)
        return scores - self._compute_penalties(probes)

    def _apply_feedback(
        self, probes: Probes, labels: IntArray, scores: FloatArray
    ) -> tuple[IntArray, FloatArray]:
        """Rank again, by each person's higher score, with 0 for a rejected face."""
        if self._source_bias:
            extra_labels, extra_scores = self._source_bias.score_candidates(
                probes.embeddings, probes.source, labels
            )
            # These scores have no fused components, for which impostor_std may have been reduced.
            scale = 1 - MAX_STD_REDUCTION * sum(self.calibration.weights)
            labels, scores = np.c_[labels, extra_labels], np.c_[scores, scale * extra_scores]
        if self._rejections:
            scores = np.where(self._rejections.find_excluded(probes.embeddings, labels), 0, scores)
        return merge_rankings(labels, scores)

    def _refine_probes(self, probes: Probes, scores: FloatArray, threshold: float) -> Probes | None:
        """Refine the probes whose (P,) `scores` are borderline. Return None if none is."""
        margins = (scores - threshold) / self.calibration.impostor_std
        rows = np.flatnonzero((margins > -REFINEMENT_BAND[0]) & (margins < REFINEMENT_BAND[1]))
        if probes.refine_embeddings is None or not len(rows):
            return None
        embeddings = probes.embeddings.copy()
        embeddings[rows] = probes.refine_embeddings(rows)
        return replace(probes, embeddings=embeddings)

    def _score_candidates(self, gallery: GalleryView, probes: Probes) -> CandidateScores:
        reranker = self._model.reranker if self.calibration.weights.rerank else None
        reranker_inputs = probes.embeddings
        if reranker and uses_thumbnails(reranker.method):
            reranker_inputs = compute_thumbnails(probes.chips)
        return score_candidates(gallery, probes.embeddings, self._priors, reranker, reranker_inputs)

    def _compute_penalties(self, probes: Probes) -> FloatArray:
        priors = self._priors
        return priors.std * priors.add_population_penalties(
            probes.embeddings, probes.quality_penalties
        )


def compare_faces(
    probes: Probes, reference: Probes, priors: ImpostorPriors, target_fpir: float
) -> list[VerificationDecision]:
    """Verify `probes` against the single face in `reference`, which need not be enrolled."""
    labels = np.zeros(1, np.int64)
    gallery = GalleryView.from_embeddings(LabeledEmbeddings(labels, labels, reference.embeddings))
    penalties = np.maximum(probes.quality_penalties, reference.quality_penalties)
    matcher = Matcher(gallery, None, priors)
    return matcher.verify(replace(probes, quality_penalties=penalties), 0, target_fpir)
