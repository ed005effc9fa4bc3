"""Scoring against confirmed samples, without the bias of the source that captured them.

Poor images from one camera resemble each other. As ordinary templates they would attract every
probe from that camera, and raise the cohort penalty and the threshold for everyone. They are
therefore left out of the ordinary score, and get a second one with each source's mean subtracted.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from faceroll_core.arrays import FloatArray, IntArray, l2_normalize
from faceroll_core.matching.calibration import ImpostorPriors
from faceroll_core.matching.gallery import NO_LABEL, GalleryView
from faceroll_core.matching.labeled_embeddings import LabeledEmbeddings
from faceroll_core.matching.scoring import (
    CANDIDATE_COUNT,
    FusionWeights,
    score_candidates,
    sum_by_label,
)
from faceroll_core.matching.search import search_top_k

# Shrinks a bias toward 0, so that the mean of a few people's faces is not taken for the camera's.
BIAS_PSEUDO_COUNT = 10
# Scales the score of a person with confirmed samples. Impostor scores within one camera have a
# heavier tail, even without its mean.
CONFIRMED_SCORE_SCALE = 0.94


class SourceBiasModel:
    """Derived from the gallery alone, so it holds nothing of strangers or of erased people."""

    def __init__(
        self, gallery: GalleryView, sources: Mapping[int, str], priors: ImpostorPriors
    ) -> None:
        """`sources` maps the id of each confirmed sample to its source."""
        self._gallery, self._sources, self._priors = gallery, sources, priors
        confirmed_rows = gallery.find_rows_by_id(list(sources))
        samples = gallery.get_samples(confirmed_rows)
        labels = gallery.labels.copy()
        labels[confirmed_rows] = NO_LABEL
        # A person whose samples are all confirmed is absent from `unconfirmed_gallery`.
        remaining_labels = labels[gallery.find_rows_by_label(samples.labels)]
        person_count = gallery.person_count - len(np.setdiff1d(samples.labels, remaining_labels))
        self.unconfirmed_gallery = replace(gallery, labels=labels, person_count=person_count)

        normalized = priors.normalize(samples.embeddings)
        sample_sources = np.array([sources[id_] for id_ in samples.ids.tolist()])
        self._biases: dict[str | None, FloatArray] = {}
        for source in np.unique(sample_sources).tolist():
            mask = sample_sources == source
            self._biases[source] = _estimate_bias(normalized[mask], samples.labels[mask])
        self._confirmed_gallery = GalleryView.from_embeddings(self._remove_biases(samples))

    def score_candidates(
        self, embeddings: FloatArray, source: str | None, ordinary_labels: IntArray
    ) -> tuple[IntArray, FloatArray]:
        """Return labels (P, M) and scores (P, M) for the (P, D) `embeddings` from `source`.

        The candidates are chosen from `ordinary_labels` and the nearest confirmed people.
        """
        probes = l2_normalize(self._priors.normalize(embeddings) - self._biases.get(source, 0))
        confirmed_labels, _ = search_top_k(self._confirmed_gallery, probes, CANDIDATE_COUNT)
        rows = self._gallery.find_rows_by_label(np.union1d(ordinary_labels, confirmed_labels))
        templates = self._remove_biases(self._gallery.get_samples(rows))
        priors = replace(self._priors, background=None, auxiliary_dimensions=0)
        labels, scores = score_candidates(
            GalleryView.from_embeddings(templates), probes, priors, None, probes
        ).rank(FusionWeights(), self._gallery.person_count, priors.std)
        is_confirmed = np.isin(labels, self._confirmed_gallery.labels)
        # Without a bias on either side, the ordinary score is the only one.
        unconfirmed_scores = scores if source in self._biases else -1
        return labels, np.where(is_confirmed, CONFIRMED_SCORE_SCALE * scores, unconfirmed_scores)

    def _remove_biases(self, samples: LabeledEmbeddings) -> LabeledEmbeddings:
        normalized = self._priors.normalize(samples.embeddings)
        for embedding, id_ in zip(normalized, samples.ids.tolist(), strict=True):
            embedding -= self._biases.get(self._sources.get(id_), 0)
        return LabeledEmbeddings(samples.ids, samples.labels, l2_normalize(normalized))


def _estimate_bias(embeddings: FloatArray, labels: IntArray) -> FloatArray:
    """Return the (d,) shrunk mean of (n, d) `embeddings`, in which each person counts once."""
    sample_counts = np.unique(labels, return_counts=True)[1]
    person_means = sum_by_label(embeddings, labels) / sample_counts[:, None]
    return (person_means.sum(axis=0) / (len(person_means) + BIAS_PSEUDO_COUNT)).astype(np.float32)
