"""Conversion of a target false positive identification rate (FPIR) to a score threshold.

The upper tail of an impostor's score against one person is modeled as a zero-mean normal
distribution. Its only parameter, `impostor_std`, starts from the profile's priors and follows the
bulk of the gallery's own scores, within bounds. The gallery's tail is never used for it, because
that is where duplicate identities and wrong labels are.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from faceroll_core.arrays import FloatArray, IntArray, l2_normalize
from faceroll_core.matching.background import Background
from faceroll_core.matching.labeled_embeddings import LabeledEmbeddings

DEFAULT_FPIR = 0.003
# Minimum gallery size used to derive the threshold. Limits the cumulative FPIR over repeated
# impostor attempts.
MIN_EFFECTIVE_GALLERY_SIZE = 100
# In units of impostor_std. Two samples that score higher are one person, whatever their labels.
MIN_DUPLICATE_SCORE = 4.0
PRIOR_PERSON_COUNT = 6  # pseudo-count of same_camera_std
SPREAD_QUANTILE_Z = 2.0  # the spread is read at this many standard deviations above the median
# Relative excess of the spread that is ignored in the smallest galleries, whose threshold already
# allows for MIN_EFFECTIVE_GALLERY_SIZE people. It falls to 0 at that size.
SPREAD_TOLERANCE = 0.25
MAX_STD_RATIO = 1.25  # bound of impostor_std, relative to same_camera_std


@dataclass(frozen=True)
class ImpostorPriors:
    """What is known of a profile's impostor scores before any enrollment."""

    std: float  # between unrelated web images
    tail_std: float  # fitted to the far tail of the same scores, which is heavier than normal
    same_camera_std: float  # the tail_std assumed until the gallery is large enough to estimate
    background: Background | None = None
    # Trailing dimensions (GOM, beside a deep embedding) that count only if validation shows a gain.
    auxiliary_dimensions: int = 0

    def get_primary(self, embeddings: FloatArray) -> FloatArray:
        """Return the leading dimensions of (n, D) `embeddings`, at unit length."""
        return l2_normalize(embeddings[:, : embeddings.shape[1] - self.auxiliary_dimensions])

    def get_auxiliary(self, embeddings: FloatArray) -> FloatArray:
        return l2_normalize(embeddings[:, embeddings.shape[1] - self.auxiliary_dimensions :])

    def normalize(self, embeddings: FloatArray) -> FloatArray:
        """Map (n, D) `embeddings` to unit vectors whose impostor cosines have `std`."""
        primary = self.get_primary(embeddings)
        return self.background.normalize(primary) if self.background else primary

    def add_population_penalties(self, embeddings: FloatArray, penalties: FloatArray) -> FloatArray:
        """Add those of the (n, D) `embeddings`' populations to (n,) `penalties`, in `std` units."""
        if self.background is None or self.background.penalties is None:
            return penalties
        posteriors = self.background.compute_posteriors(self.get_primary(embeddings))
        return penalties + posteriors @ self.background.penalties


def compute_threshold(impostor_std: float, target_fpir: float, person_count: int) -> float:
    """Return the score that an impostor's top candidate exceeds with probability `target_fpir`."""
    effective_size = max(person_count, MIN_EFFECTIVE_GALLERY_SIZE)
    return impostor_std * float(-ndtri(-np.expm1(np.log1p(-target_fpir) / effective_size)))


def compute_impostor_similarities(samples: LabeledEmbeddings, priors: ImpostorPriors) -> FloatArray:
    """Return (n, n) cosines minus each row's median. Pairs with one label are NaN.

    The median is the shift that a shared camera causes, which the cohort penalty removes.
    Requires at least two labels.
    """
    normalized = priors.normalize(samples.embeddings)
    cosines = normalized @ normalized.T
    cosines[samples.labels[:, None] == samples.labels] = np.nan
    return cosines - np.nanmedian(cosines, axis=1, keepdims=True)


def estimate_impostor_std(
    similarities: FloatArray, labels: IntArray, priors: ImpostorPriors
) -> float:
    """Estimate `impostor_std` from the output of `compute_impostor_similarities`."""
    impostor_values = similarities[similarities < MIN_DUPLICATE_SCORE * priors.same_camera_std]
    median, upper_quantile = np.quantile(impostor_values, [0.5, ndtr(SPREAD_QUANTILE_Z)])
    excess = float(upper_quantile - median) / (SPREAD_QUANTILE_Z * priors.std) - 1
    person_count = len(np.unique(labels))
    tolerance = SPREAD_TOLERANCE * max(0, 1 - person_count / MIN_EFFECTIVE_GALLERY_SIZE)
    estimate = priors.tail_std * (1 + max(0, excess - tolerance))
    weight = person_count / (person_count + PRIOR_PERSON_COUNT)
    shrunk_estimate = weight * estimate + (1 - weight) * priors.same_camera_std
    return min(max(shrunk_estimate, priors.tail_std), MAX_STD_RATIO * priors.same_camera_std)
