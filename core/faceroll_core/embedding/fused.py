"""The fused profile's extractors: a deep embedding, followed by the leading GOM components."""

import json
from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np

from faceroll_core.arrays import FloatArray, l2_normalize
from faceroll_core.embedder_spec import EmbedderStatistics
from faceroll_core.embedding import sface_int8
from faceroll_core.embedding.extractor import Extractor, compute_fingerprint
from faceroll_core.embedding.gom_extractor import GomExtractor, compute_gom_fingerprint
from faceroll_core.embedding.network import OnnxNetwork
from faceroll_core.embedding.pca import BUNDLED_PCA_PATH
from faceroll_core.imaging import exposure
from faceroll_core.imaging.chip import Chip

BUNDLED_WHITENING_PATH = Path(__file__).with_name("sface_whitening.npz")

# Increment when the algorithm changes. The fingerprint already covers settings and files.
VERSION = 2

# GOM's fraction of the squared length, for the rerankers. Validation sets its score weight.
GOM_WEIGHT = 0.08
GOM_DIMENSIONS = 384
GOM_SCALES = (1, 3)  # the other three add little to SFace, and cost 10% of a request


class FusingExtractor(Extractor):
    """A deep embedding, which a subclass computes, followed by GOM. Thread-safe."""

    deep_dimensions: int  # the count of leading values that are the deep model's
    _averages_mirror = True

    def __init__(self) -> None:
        self._gom = GomExtractor(scales=GOM_SCALES, dimensions=GOM_DIMENSIONS)

    def extract_embeddings(self, chips: Sequence[Chip]) -> FloatArray:
        gom = self._gom.extract_embeddings(chips)
        return np.hstack([(1 - GOM_WEIGHT) ** 0.5 * self._embed(chips), GOM_WEIGHT**0.5 * gom])

    def extract_primary_embeddings(self, chips: Sequence[Chip]) -> FloatArray:
        gom = np.zeros((len(chips), GOM_DIMENSIONS), np.float32)
        return np.hstack([(1 - GOM_WEIGHT) ** 0.5 * self._embed(chips), gom])

    def refine_embeddings(self, chips: Sequence[Chip], embeddings: FloatArray) -> FloatArray:
        """Average the deep part with that of the mirrored chip."""
        if not self._averages_mirror:
            return embeddings
        deep, gom = np.hsplit(embeddings, [self.deep_dimensions])
        mirrored = self._embed([replace(c, pixels=c.pixels[:, ::-1].copy()) for c in chips])
        deep = l2_normalize(l2_normalize(deep) + mirrored)
        return np.hstack([(1 - GOM_WEIGHT) ** 0.5 * deep, gom])

    @abstractmethod
    def _embed(self, chips: Sequence[Chip]) -> FloatArray:
        """Return (len(chips), deep_dimensions) unit vectors."""


class NetworkExtractor(FusingExtractor):
    """Any network but SFace. Calibration `statistics` are part of the embedding space."""

    fingerprint_prefix = "onnx"

    def __init__(self, network: OnnxNetwork, model_digest: str) -> None:
        super().__init__()
        self.network, self._model_digest = network, model_digest
        self.deep_dimensions = network.dimensions
        self.dimensions = network.dimensions + GOM_DIMENSIONS
        self._set_statistics(None)

    def with_statistics(self, statistics: EmbedderStatistics) -> Self:
        extractor = copy(self)
        extractor._set_statistics(statistics)
        return extractor

    def _set_statistics(self, statistics: EmbedderStatistics | None) -> None:
        self._center = np.array(statistics.center if statistics else 0, np.float32)
        definition = {
            "model": self._model_digest,
            "input": asdict(self.network.input_format),
            "statistics": statistics and asdict(statistics),
            "gom": (self._gom.fingerprint, GOM_WEIGHT),
        }
        contents = [json.dumps(definition).encode()]
        self.fingerprint = compute_fingerprint(
            self.fingerprint_prefix, VERSION, contents, _get_exposure_settings()
        )

    def _embed(self, chips: Sequence[Chip]) -> FloatArray:
        return l2_normalize(l2_normalize(self.network.embed_exposed(chips)) - self._center)


class FusedExtractor(FusingExtractor):
    """The default embedder: whitened SFace."""

    deep_dimensions = sface_int8.DIMENSIONS
    dimensions = sface_int8.DIMENSIONS + GOM_DIMENSIONS

    def __init__(self, sface_path: Path, whitening_path: Path = BUNDLED_WHITENING_PATH) -> None:
        super().__init__()
        self.sface = sface_int8.SFace(sface_path)
        with np.load(whitening_path) as arrays:
            self._mean, self._axes = arrays["mean"], arrays["axes"]
        self.fingerprint = compute_fused_fingerprint(sface_path, whitening_path)

    def as_version_1(self) -> FusedExtractor:
        """Return the extractor without mirror averaging, which serves a gallery as it upgrades."""
        extractor = copy(self)
        extractor.fingerprint = self.fingerprint.replace(f"fused-{VERSION}-", "fused-1-")
        extractor._averages_mirror = False
        return extractor

    def _embed(self, chips: Sequence[Chip]) -> FloatArray:
        sface = l2_normalize(self.sface.embed_exposed(chips))
        return l2_normalize((sface - self._mean) @ self._axes)


def compute_fused_fingerprint(sface_path: Path, whitening_path: Path) -> str:
    """Return the fingerprint of every file and setting that FusedExtractor depends on."""
    # Released fingerprints hash this tuple's repr, with the fingerprint of the unrestricted GOM.
    fusion = compute_gom_fingerprint(BUNDLED_PCA_PATH), GOM_WEIGHT, GOM_DIMENSIONS, GOM_SCALES
    paths = sface_path, sface_int8.BUNDLED_RANGES_PATH, whitening_path
    settings = {
        **_get_exposure_settings(),
        "sface.crop": sface_int8.FACE_CROP,
        "sface.normalization": (sface_int8.PIXEL_MEAN, sface_int8.PIXEL_STD),
        "sface.dimensions": sface_int8.DIMENSIONS,
    }
    contents = chain([repr(fusion).encode()], (path.read_bytes() for path in paths))
    return compute_fingerprint("fused", VERSION, contents, settings)


def _get_exposure_settings() -> dict[str, object]:
    return {
        "exposure.metering_region": exposure.METERING_REGION,
        "exposure.shadow": (exposure.SHADOW_QUANTILE, exposure.SHADOW_LEVEL),
        "exposure.highlight": (exposure.HIGHLIGHT_QUANTILE, exposure.HIGHLIGHT_LEVEL),
        "exposure.max_gain": exposure.MAX_GAIN,
        "exposure.min_gamma": exposure.MIN_GAMMA,
    }
