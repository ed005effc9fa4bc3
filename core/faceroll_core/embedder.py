"""Loads a deep model other than SFace, with the impostor statistics of its scores."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from faceroll_core.embedder_spec import (
    ARCFACE_INPUT,
    MIN_CALIBRATION_PEOPLE,
    EmbedderError,
    EmbedderSpec,
    EmbedderStatistics,
)
from faceroll_core.embedding import mobilefacenet_int8, plausibility
from faceroll_core.embedding.fused import GOM_DIMENSIONS, NetworkExtractor
from faceroll_core.embedding.network import OnnxNetwork
from faceroll_core.embedding.onnx_model import OnnxModel, read_model
from faceroll_core.execution_providers import CPU
from faceroll_core.inference import get_execution_provider
from faceroll_core.matching.background import Background
from faceroll_core.matching.calibration import DEFAULT_FPIR, ImpostorPriors, compute_threshold
from faceroll_core.model_registry import W600K_MBF_EMBEDDER, Profile

# An uncalibrated model's least tail_std, which gives a threshold of 0.6. SFace's is 0.099.
MIN_UNCALIBRATED_TAIL_STD = 0.15
# Drawn faces resemble each other more than real ones do. A threshold above this quantile of their
# cosines also covers a model whose outputs share a large mean.
DRAWN_IMPOSTOR_QUANTILE = 0.9
UNCALIBRATED_STD_RATIO = 0.8  # of std to tail_std


@dataclass(frozen=True)
class Embedder:
    spec: EmbedderSpec
    extractor: NetworkExtractor
    priors: ImpostorPriors
    is_calibrated: bool

    @property
    def notice(self) -> str | None:
        if self.is_calibrated:
            return None
        return (
            f"The embedder {self.spec.name} is not calibrated. It uses a conservative prior, which "
            "misses more faces, and its false-match rate is an estimate. Run `faceroll models "
            f"calibrate DIR` on photos of at least {MIN_CALIBRATION_PEOPLE} people, and restart."
        )

    def with_statistics(self, statistics: EmbedderStatistics) -> Self:
        deviations = statistics.std, statistics.tail_std, statistics.same_camera_std
        is_valid = all(0 < std < 1 for std in deviations) and np.isfinite(statistics.center).all()
        if not is_valid or len(statistics.center) != self.extractor.deep_dimensions:
            raise EmbedderError("the calibration does not fit the model")
        return type(self)(
            replace(self.spec, statistics=statistics),
            self.extractor.with_statistics(statistics),
            ImpostorPriors(*deviations, auxiliary_dimensions=GOM_DIMENSIONS),
            is_calibrated=True,
        )

    def build_profile(self, default_profile: Profile) -> Profile:
        """The detector is unchanged, so it still runs SFace on the faces that it is unsure of."""
        return replace(
            default_profile,
            extractor=self.extractor,
            priors=self.priors,
            previous_extractors=(),
            embedder_name=self.spec.name,
        )


def load_embedder(spec: EmbedderSpec, model_path: Path) -> Embedder:
    """Raise EmbedderError if the model cannot be loaded, or a manifest's settings are wrong."""
    model = read_model(model_path)
    if spec.name == W600K_MBF_EMBEDDER:
        return _load_w600k_mbf(spec, model)
    if spec.input_format:
        plausibility.check_landmarks(spec.input_format)
    network = OnnxNetwork.from_model(model, spec.input_format or ARCFACE_INPUT)
    scores = plausibility.score_drawn_faces(network)
    if spec.input_format:
        plausibility.check_known_model(model.sha256, spec.input_format)
        plausibility.check_output(network)
        plausibility.check_scaling(network, scores)
    drawn_cosine = float(np.quantile(scores.impostor_cosines, DRAWN_IMPOSTOR_QUANTILE))
    tail_std = max(MIN_UNCALIBRATED_TAIL_STD, drawn_cosine / compute_threshold(1, DEFAULT_FPIR, 1))
    priors = ImpostorPriors(
        UNCALIBRATED_STD_RATIO * tail_std, tail_std, tail_std, auxiliary_dimensions=GOM_DIMENSIONS
    )
    embedder = Embedder(spec, NetworkExtractor(network, model.sha256), priors, is_calibrated=False)
    return embedder.with_statistics(spec.statistics) if spec.statistics else embedder


def _load_w600k_mbf(spec: EmbedderSpec, model: OnnxModel) -> Embedder:
    if get_execution_provider() is CPU:
        network = OnnxNetwork(mobilefacenet_int8.MobileFaceNet(model.proto), ARCFACE_INPUT)
    else:  # in the same space: the int8 outputs have a cosine of 0.998 to these
        network = OnnxNetwork.from_model(model, ARCFACE_INPUT)
    ranges_digest = hashlib.sha256(mobilefacenet_int8.BUNDLED_RANGES_PATH.read_bytes()).hexdigest()
    priors = ImpostorPriors(
        std=0.066,
        tail_std=0.086,  # 0.075 on LFW, but other populations and single cameras have heavier tails
        same_camera_std=0.105,
        background=Background.load(spec.name, precision=100),
        auxiliary_dimensions=GOM_DIMENSIONS,
    )
    extractor = NetworkExtractor(network, model.sha256 + ranges_digest)
    return Embedder(spec, extractor, priors, is_calibrated=True)
