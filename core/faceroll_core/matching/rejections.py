"""Faces that an operator declared not to be a person, and the probes that they exclude."""

import numpy as np

from faceroll_core.arrays import BoolArray, FloatArray, IntArray
from faceroll_core.matching.calibration import ImpostorPriors
from faceroll_core.matching.gallery import GalleryView
from faceroll_core.matching.labeled_embeddings import LabeledEmbeddings

# A rejected face whose cosine with the person exceeds this, in units of the prior std, may be the
# person. A probe must then be closer to it than to the person by MARGIN_GAIN times the excess.
MAX_IMPOSTOR_SIMILARITY = 4.5
MARGIN_GAIN = 2.0
SAME_IMAGE_COSINE = 0.9  # from here on, no margin applies


class RejectionFilter:
    def __init__(
        self, gallery: GalleryView, rejections: LabeledEmbeddings, priors: ImpostorPriors
    ) -> None:
        """`rejections` holds normalized embeddings, each labeled with the person it is not."""
        self._priors = priors
        samples = gallery.get_samples(gallery.find_rows_by_label(rejections.labels))
        templates = priors.normalize(samples.embeddings)
        self._faces = {
            label: (
                rejections.embeddings[rejections.labels == label],
                templates[samples.labels == label],
            )
            for label in np.unique(samples.labels).tolist()
        }

    def find_excluded(self, embeddings: FloatArray, labels: IntArray) -> BoolArray:
        """Flag the (P, M) candidate `labels` for which a (P, D) probe is a rejected face."""
        is_excluded = np.zeros(labels.shape, bool)
        for label in self._faces.keys() & set(labels.ravel().tolist()):
            rejected, templates = self._faces[label]
            probes = self._priors.normalize(embeddings)
            excess = (rejected @ templates.T).max(axis=1) - (
                MAX_IMPOSTOR_SIMILARITY * self._priors.std
            )
            cosines = probes @ rejected.T
            margins = MARGIN_GAIN * np.maximum(excess, 0) * (cosines < SAME_IMAGE_COSINE)
            is_closer = (cosines - margins).max(axis=1) > (probes @ templates.T).max(axis=1)
            is_excluded |= (labels == label) & is_closer[:, None]
        return is_excluded
