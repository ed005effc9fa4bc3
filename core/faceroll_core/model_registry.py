"""The pretrained model files, and the profiles that are built from them.

Importing this module loads no numeric library, so settings and the command line can use it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from faceroll_core.embedding.extractor import Extractor
    from faceroll_core.imaging.face import Detector
    from faceroll_core.matching.calibration import ImpostorPriors


@dataclass(frozen=True)
class ModelFile:
    repository: str  # on the Hugging Face hub
    name: str
    sha256: str
    license: str
    byte_count: int = 0  # approximate if the file could not be measured
    hub_path: str | None = None  # within the repository, if it is not `name`


@dataclass(frozen=True)
class Profile:
    """A loaded detector and extractor, with the impostor statistics of their scores."""

    name: str
    create_detector: Callable[[], Detector]
    extractor: Extractor
    priors: ImpostorPriors
    # Extractors of released versions. Each serves its galleries while they are re-embedded.
    previous_extractors: tuple[Extractor, ...] = ()
    embedder_name: str | None = None  # of the deep model; the classic profile has none


@dataclass(frozen=True)
class ProfileSpec:
    name: str  # stored in collections.profile and chips.aligned_by
    model_files: tuple[ModelFile, ...]
    load: Callable[..., Profile]  # takes the path of each of model_files


YUNET = ModelFile(
    "opencv/face_detection_yunet",
    "face_detection_yunet_2023mar_int8bq.onnx",
    "49f000ec501fef24739071fc7e68267d32209045b6822c0c72dce1da25726f10",
    "MIT",
    122_489,
)
SFACE = ModelFile(
    "opencv/face_recognition_sface",
    "face_recognition_sface_2021dec_int8bq.onnx",
    "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
    "Apache-2.0",
    10_667_852,
)
W600K_MBF = ModelFile(
    "immich-app/buffalo_s",
    "w600k_mbf.onnx",
    "9cc6e4a75f0e2bf0b1aed94578f144d15175f357bdc05e815e5c4a02b319eb4f",
    "Non-commercial research only",
    13_616_099,
    "recognition/model.onnx",
)
AURAFACE = ModelFile(
    "fal/AuraFace-v1",
    "glintr100.onnx",
    "a7933ea5330113b01c9b60351d8f4c33003f145d8470ac5f0e52ee2effe25c60",
    "Apache-2.0",
    261_000_000,
)
MINIFASNET_V2 = ModelFile(
    "yakhyo/uniface-weights",
    "minifasnet_v2.onnx",
    "b32929adc2d9c34b9486f8c4c7bc97c1b69bc0ea9befefc380e4faae4e463907",
    "Apache-2.0",
    1_743_581,
)
MINIFASNET_V1SE = ModelFile(
    "yakhyo/uniface-weights",
    "minifasnet_v1se.onnx",
    "ebab7f90c7833fbccd46d3a555410e78d969db5438e169b6524be444862b3676",
    "Apache-2.0",
    1_742_335,
)
DEFAULT_EMBEDDER = "sface"
W600K_MBF_EMBEDDER = "w600k_mbf"
EMBEDDER_FILES = {DEFAULT_EMBEDDER: SFACE, W600K_MBF_EMBEDDER: W600K_MBF, "auraface": AURAFACE}
CALIBRATED_EMBEDDERS = DEFAULT_EMBEDDER, W600K_MBF_EMBEDDER  # their statistics are bundled
MANIFEST_SUFFIX = ".toml"
LIVENESS_MODEL_FILES = MINIFASNET_V2, MINIFASNET_V1SE  # for every profile


def load_classic_profile() -> Profile:
    from faceroll_core.detection.cascade import CascadeDetector
    from faceroll_core.embedding.gom_extractor import GomExtractor
    from faceroll_core.matching.background import Background
    from faceroll_core.matching.calibration import ImpostorPriors

    priors = ImpostorPriors(
        std=0.046,
        tail_std=0.054,
        same_camera_std=0.067,
        background=Background.load(FALLBACK_PROFILE.name),
    )
    return Profile(FALLBACK_PROFILE.name, CascadeDetector, GomExtractor(), priors)


def load_fused_profile(yunet_path: Path, sface_path: Path) -> Profile:
    from faceroll_core.detection.yunet import YuNetDetector
    from faceroll_core.embedding.fused import GOM_DIMENSIONS, FusedExtractor
    from faceroll_core.matching.background import Background
    from faceroll_core.matching.calibration import ImpostorPriors

    priors = ImpostorPriors(
        std=0.094,
        tail_std=0.099,
        same_camera_std=0.102,
        background=Background.load(DEFAULT_PROFILE.name),
        auxiliary_dimensions=GOM_DIMENSIONS,
    )
    extractor = FusedExtractor(sface_path)
    create_detector = partial(YuNetDetector, yunet_path, extractor.sface)
    return Profile(
        DEFAULT_PROFILE.name,
        create_detector,
        extractor,
        priors,
        (extractor.as_version_1(),),
        DEFAULT_EMBEDDER,
    )


DEFAULT_PROFILE = ProfileSpec("fused", (YUNET, SFACE), load_fused_profile)
# Needs no model file, so it serves while the default profile's are unavailable.
FALLBACK_PROFILE = ProfileSpec("classic", (), load_classic_profile)
PROFILES = {spec.name: spec for spec in (FALLBACK_PROFILE, DEFAULT_PROFILE)}
