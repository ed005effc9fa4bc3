"""Candidate similarities, and the cohort penalty for populations that the background lacks."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from faceroll_core.arrays import FloatArray, IntArray, l2_normalize
from faceroll_core.matching.calibration import ImpostorPriors
from faceroll_core.matching.gallery import GalleryView
from faceroll_core.matching.labeled_embeddings import compute_index_in_group
from faceroll_core.matching.reranker import Reranker
from faceroll_core.matching.search import search_top_k

CANDIDATE_COUNT = 12
BEST_TEMPLATE_WEIGHT = 0.5  # the remaining weight goes to the person's mean template
MAX_PROJECTED_TEMPLATES = 8  # per candidate, newest first
# Maximum relative reduction of impostor_std per unit of fusion weight. A candidate without
# projected templates has its similarity reduced by the same fraction, which preserves the FPIR.
MAX_STD_REDUCTION = 0.5

COHORT_SIZE = 4  # the non-mated candidates after the first
COHORT_PSEUDO_COUNT = 1.0  # shrinks the excess of a small cohort toward 0
TEMPLATE_COHORT_WEIGHT = 0.35  # the remaining weight goes to the probe's cohort
# The next two are in units of the prior std.
MAX_COHORT_RESIDUAL = 3.0  # keeps a duplicate identity in the cohort from rejecting a true match
COHORT_TOLERANCE = 0.4  # an excess below this is sampling noise
# Extra gain of the penalty in a large gallery. Chance is computed for all of its people, so the
# excess understates the bias of a population that is only a part of them.
MINORITY_GAIN = 0.5


class FusionWeights(NamedTuple):
    """Fractions of the similarity. The remainder goes to the primary embedding."""

    auxiliary: float = 0.0
    rerank: float = 0.0


@dataclass(frozen=True)
class CandidateScores:
    """Each array is (P, M): the M candidates of P probes."""

    labels: IntArray
    primary_similarities: FloatArray  # after background normalization
    auxiliary_similarities: FloatArray
    projected_similarities: FloatArray  # in the reranker's space
    best_candidate_similarities: FloatArray  # between the best candidate and each candidate

    def fuse_similarities(self, weights: FusionWeights) -> FloatArray:
        return (
            (1 - sum(weights)) * self.primary_similarities
            + weights.auxiliary * self.auxiliary_similarities
            + weights.rerank * self.projected_similarities
        )

    def compute_cohort_penalties(
        self, weights: FusionWeights, person_count: int, prior_std: float
    ) -> FloatArray:
        """Return (P,) penalties for resembling the non-mated candidates more than chance would.

        A shared camera, an unmodeled population or blur raises the similarity of a probe, and of
        its best candidate, to several people. That part carries no information about identity.
        """
        probe_excess = compute_cohort_excess(
            self.fuse_similarities(weights), person_count, prior_std
        )
        template_excess = (1 - sum(weights)) * compute_cohort_excess(
            self.best_candidate_similarities, person_count, prior_std
        )
        excess = probe_excess + TEMPLATE_COHORT_WEIGHT * (template_excess - probe_excess)
        return convert_excess_to_penalty(excess, person_count, prior_std)

    def rank(
        self, weights: FusionWeights, person_count: int, prior_std: float
    ) -> tuple[IntArray, FloatArray]:
        """Return labels (P, M) and scores (P, M), by descending score."""
        penalties = self.compute_cohort_penalties(weights, person_count, prior_std)
        scores = self.fuse_similarities(weights) - penalties[:, None]
        order = np.argsort(-scores, axis=1, kind="stable")
        return np.take_along_axis(self.labels, order, 1), np.take_along_axis(scores, order, 1)


def score_candidates(
    gallery: GalleryView,
    embeddings: FloatArray,
    priors: ImpostorPriors,
    reranker: Reranker | None,
    reranker_inputs: FloatArray,
) -> CandidateScores:
    """Score the CANDIDATE_COUNT people nearest to each of the (P, D) probe `embeddings`.

    `reranker_inputs` holds the same probes in the form that `reranker` projects.
    """
    labels, _ = search_top_k(gallery, priors.get_primary(embeddings), CANDIDATE_COUNT)
    if not labels.size:
        return CandidateScores(labels, *np.empty((4, *labels.shape), np.float32))
    unique_labels, inverse = np.unique(labels, return_inverse=True)
    columns = inverse.reshape(labels.shape)
    rows = gallery.find_rows_by_label(unique_labels)[::-1]
    templates = gallery.get_samples(rows[np.argsort(gallery.labels[rows], kind="stable")])
    starts = np.searchsorted(templates.labels, unique_labels)

    def compare(probes: FloatArray, references: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the (P, M) similarities, and the centroid of each of `unique_labels`."""
        centroids = l2_normalize(np.add.reduceat(references, starts))
        best_cosines = np.maximum.reduceat(probes @ references.T, starts, axis=1)
        table = BEST_TEMPLATE_WEIGHT * best_cosines + (1 - BEST_TEMPLATE_WEIGHT) * (
            probes @ centroids.T
        )
        return np.take_along_axis(table, columns, axis=1), centroids

    both = embeddings, templates.embeddings
    primary, centroids = compare(*map(priors.normalize, both))
    auxiliary, _ = compare(*map(priors.get_auxiliary, both))
    best_columns = np.take_along_axis(columns, primary.argmax(axis=1)[:, None], axis=1)
    best_similarities = (centroids[columns] @ centroids[best_columns].mT)[..., 0]
    if reranker is None:
        return CandidateScores(labels, primary, auxiliary, primary, best_similarities)

    newest = templates[compute_index_in_group(templates.labels) < MAX_PROJECTED_TEMPLATES]
    template_coordinates, is_projected = reranker.project_templates(newest)
    coordinates = reranker.project_inputs(reranker_inputs)
    # An impostor lies mostly outside the learned subspace, so norms below 1 are not scaled up.
    coordinates = coordinates / np.maximum(np.linalg.norm(coordinates, axis=1, keepdims=True), 1)
    table = coordinates @ l2_normalize(sum_by_label(template_coordinates, newest.labels)).T
    # The reranker reads unnormalized embeddings, so it keeps a minority population's bias.
    population_bias = np.maximum(compare(*map(priors.get_primary, both))[0] - primary, 0)
    projected = np.where(
        np.isin(labels, newest.labels[is_projected]),
        np.take_along_axis(table, columns, axis=1) - population_bias,
        (1 - MAX_STD_REDUCTION) * primary,
    )
    return CandidateScores(labels, primary, auxiliary, projected, best_similarities)


def merge_rankings(labels: IntArray, scores: FloatArray) -> tuple[IntArray, FloatArray]:
    """Sort (P, M) candidates by descending score, keeping the highest score of each label."""
    order = np.argsort(-scores, axis=1, kind="stable")
    labels, scores = np.take_along_axis(labels, order, 1), np.take_along_axis(scores, order, 1)
    is_repeated = np.tril(labels[:, :, None] == labels[:, None, :], -1).any(axis=2)
    count = min(CANDIDATE_COUNT, (~is_repeated).sum(axis=1).min())
    columns = np.argsort(is_repeated, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(labels, columns, 1), np.take_along_axis(scores, columns, 1)


def sum_by_label(vectors: FloatArray, labels: IntArray) -> FloatArray:
    """Sum (n, D) `vectors` into one row per label, in ascending label order."""
    order = np.argsort(labels, kind="stable")
    _, starts = np.unique(labels[order], return_index=True)
    return np.add.reduceat(vectors[order], starts)


def compute_cohort_excess(
    similarities: FloatArray, person_count: int, prior_std: float
) -> FloatArray:
    """Return the (P,) mean excess of (P, M) `similarities` over chance, from rank 2 onward."""
    cohort = np.sort(similarities, axis=1)[:, -2::-1][:, :COHORT_SIZE]
    residuals = cohort - prior_std * _compute_order_statistics(person_count, cohort.shape[1])
    limit = MAX_COHORT_RESIDUAL * prior_std
    return residuals.clip(-limit, limit).sum(axis=1) / (cohort.shape[1] + COHORT_PSEUDO_COUNT)


def convert_excess_to_penalty(
    excess: FloatArray, person_count: int, prior_std: float
) -> FloatArray:
    gain = 1 + MINORITY_GAIN * max(0, 1 - CANDIDATE_COUNT / max(person_count, 1))
    return gain * np.maximum(excess - COHORT_TOLERANCE * prior_std, 0)


@lru_cache(maxsize=64)
def _compute_order_statistics(person_count: int, cohort_size: int) -> FloatArray:
    """Return the expected 2nd, 3rd, ... largest of `person_count` standard normals (Blom)."""
    return -ndtri((np.arange(2, cohort_size + 2) - 0.375) / (person_count + 0.25))
