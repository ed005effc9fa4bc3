"""The open-set protocol: the service's pipeline on mated and impostor probes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from faceroll_core.arrays import BoolArray, FloatArray, IntArray
from faceroll_core.imaging.pyramid import ImagePyramid
from faceroll_core.matching.calibration import ImpostorPriors
from faceroll_core.matching.gallery import GalleryView
from faceroll_core.matching.hyperparameters import Hyperparameters
from faceroll_core.matching.labeled_embeddings import LabeledEmbeddings
from faceroll_core.matching.matcher import Matcher
from faceroll_core.matching.model import MatcherModel
from faceroll_core.matching.probes import Probes
from faceroll_core.matching.validation import validate_gallery
from faceroll_core.pipeline import FacePipeline, select_center_face


class ProbeFeatures(NamedTuple):
    embedding: FloatArray  # (D,)
    template: FloatArray  # (D,) the refined embedding, which enrollment stores
    quality_penalty: float

    def to_probes(self) -> Probes:
        penalties = np.array([self.quality_penalty])
        return Probes(
            self.embedding[None], penalties, refine_embeddings=lambda _: self.template[None]
        )


class OpenSetRates(NamedTuple):
    tpir: float
    misidentification_rate: float  # fraction of mated probes that match another person
    rejection_rate: float  # fraction of mated probes that match no one
    rank1: float  # fraction of mated probes whose mate ranks first, at any score
    fpir: float


def extract_probe_features(
    image: ImagePyramid, pipeline: FacePipeline, *, whole: bool = False
) -> ProbeFeatures | None:
    """Return the features of the face nearest the center, or None if there is no face."""
    if not (faces := pipeline.detect_faces(image, whole=whole)):
        return None
    [observation] = pipeline.extract_features(image, [select_center_face(image, faces)])
    extractor, embedding = pipeline.profile.extractor, observation.embedding
    [template] = extractor.refine_embeddings([observation.chip], embedding[None])
    return ProbeFeatures(embedding, template, observation.quality.penalty)


def train_matcher(
    labels: IntArray,
    features: Sequence[ProbeFeatures],
    priors: ImpostorPriors,
    *,
    uses_reranker: bool = True,
) -> Matcher:
    """Enroll and calibrate as the service does."""
    templates = np.array([sample.template for sample in features])
    samples = LabeledEmbeddings(np.arange(len(labels)), labels, templates)
    gallery, hyperparameters = GalleryView.from_embeddings(samples), Hyperparameters()
    calibration = validate_gallery(
        gallery, hyperparameters if uses_reranker else None, priors
    ).calibration
    reranker = hyperparameters.fit(samples) if calibration.weights.rerank else None
    return Matcher(gallery, MatcherModel(reranker, calibration), priors)


def measure_open_set_rates(
    labels: IntArray,
    features: list[ProbeFeatures],
    split: tuple[BoolArray, BoolArray],
    priors: ImpostorPriors,
    target_fpir: float,
) -> OpenSetRates:
    """Enroll one side of `split`, then identify each other sample separately."""
    is_enrolled, is_impostor = split
    gallery_features = [features[row] for row in np.flatnonzero(is_enrolled)]
    matcher = train_matcher(labels[is_enrolled], gallery_features, priors)
    is_rank1, is_match = np.zeros((2, len(labels)), bool)
    for row in np.flatnonzero(~is_enrolled):
        [result] = matcher.identify(features[row].to_probes(), target_fpir)
        is_rank1[row] = result.labels[0] == labels[row]
        is_match[row] = result.decision == "match"
    is_mated = ~is_enrolled & ~is_impostor
    return OpenSetRates(
        tpir=float((is_match & is_rank1)[is_mated].mean()),
        misidentification_rate=float((is_match & ~is_rank1)[is_mated].mean()),
        rejection_rate=float((~is_match)[is_mated].mean()),
        rank1=float(is_rank1[is_mated].mean()),
        fpir=float(is_match[is_impostor].mean()),
    )
