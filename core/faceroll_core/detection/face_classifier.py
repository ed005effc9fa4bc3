"""Third detection stage: a linear classifier that separates human faces from animals and objects.

YuNet scores a dog as high as a human profile, so the classifier also reads the aligned chip,
through SFace and YuNet's backbone. scripts/fit_face_classifier.py fits its weights.
"""

import math
from pathlib import Path

import cv2
import numpy as np

from faceroll_core.arrays import FloatArray
from faceroll_core.detection.verifier import VerifiedDetection
from faceroll_core.detection.yunet_network import EYES_TO_MOUTH, YuNetBackbone
from faceroll_core.embedding.sface_int8 import SFace
from faceroll_core.imaging.chip import Chip

BUNDLED_WEIGHTS_PATH = Path(__file__).with_name("face_classifier.npz")
HEAD_REGION = np.s_[24:168, 24:168]  # chip pixels
BACKBONE_SIDE = 64
BACKBONE_MEAN, BACKBONE_STD = 128, 40  # gray levels of the normalized input's center
MIN_CONTRAST = 2.0  # gray levels added to the std, so that a flat chip does not amplify noise
# Feature ranges. Clipping prevents linear extrapolation from outliers.
EYE_DISTANCE_RANGE = 0.3, 0.9  # divided by the eyes-to-mouth distance: profile to frontal
MIRROR_ERROR_RANGE = 0.01, 0.3
SIZE_RANGE = 20, 120  # pixels


class FaceClassifier:
    def __init__(
        self, yunet_path: Path, sface: SFace, weights_path: Path = BUNDLED_WEIGHTS_PATH
    ) -> None:
        self._extractor = FeatureExtractor(yunet_path, sface)
        with np.load(weights_path) as arrays:
            self._weights, self._bias = arrays["weights"], float(arrays["bias"])

    def compute_logit(self, chip: Chip, detection: VerifiedDetection) -> float:
        """Return the log odds that `detection` is a human face."""
        features = np.concatenate(self._extractor.extract_features(chip, detection))
        return float(features @ self._weights) + self._bias


class FeatureExtractor:
    def __init__(self, yunet_path: Path, sface: SFace) -> None:
        self._backbone, self._sface = YuNetBackbone(yunet_path), sface

    def extract_features(
        self, chip: Chip, detection: VerifiedDetection
    ) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        """Return the embedding, backbone, chip (norm and yaw) and verification feature groups."""
        face = detection.face
        embedding = self._sface.embed_exposed([chip])[0]
        norm = float(np.linalg.norm(embedding))  # SFace's output is short for non-faces
        eye_distance = math.dist(*face.landmarks[:2]) / np.hypot(*EYES_TO_MOUTH @ face.landmarks)
        verification = [
            face.score,
            detection.logit,
            detection.crop_score,
            math.log(np.clip(detection.mirror_error, *MIRROR_ERROR_RANGE)),
            math.log(np.clip(face.size, *SIZE_RANGE)),
        ]
        return (
            embedding / norm,
            self._pool_backbone_features(chip),
            np.array([norm, np.clip(eye_distance, *EYE_DISTANCE_RANGE)]),
            np.array(verification),
        )

    def _pool_backbone_features(self, chip: Chip) -> FloatArray:
        # Grayscale and normalized contrast, so that skin color is not a feature.
        head = cv2.resize(
            chip.pixels[HEAD_REGION], (BACKBONE_SIDE, BACKBONE_SIDE), interpolation=cv2.INTER_AREA
        )
        gray = cv2.cvtColor(head, cv2.COLOR_BGR2GRAY).astype(np.float32)
        center = _crop_center(gray)
        gain = BACKBONE_STD / (center.std() + MIN_CONTRAST)
        normalized = np.clip((gray - center.mean()) * gain + BACKBONE_MEAN, 0, 255)
        means = [_crop_center(maps).mean(axis=(1, 2)) for maps in self._backbone(normalized)]
        pooled: FloatArray = np.sqrt(np.concatenate(means))
        return pooled


def _crop_center(array: FloatArray) -> FloatArray:
    """Return the central half of the last two axes, which have equal lengths."""
    margin = array.shape[-1] // 4
    return array[..., margin:-margin, margin:-margin]
