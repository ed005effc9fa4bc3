"""Judges one face as live, spoof or undetermined."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from faceroll_core.arrays import FloatArray
from faceroll_core.imaging.chip import Chip
from faceroll_core.imaging.face import Face
from faceroll_core.imaging.pyramid import ImagePyramid
from faceroll_core.imaging.quality import Quality
from faceroll_core.liveness.decision import Liveness, LivenessMode
from faceroll_core.liveness.networks import LivenessFeatures, LivenessNetworks, measure_square_box

MIN_FACE_SIZE = 48  # pixels, brow to chin
MIN_EDGE_DISTANCE = 0.12  # of each landmark from the frame's edge, in face boxes
# Defects lower a live face's score, so each scales down the odds below which a face is a spoof.
UNRELIABLE_ODDS_RATIO = 1e-4  # nearly blurred, or in a frame without color, like a night camera's
MARGINAL_ODDS_RATIO = 0.02  # small, soft, dark, side-on, or at the frame's edge
CLOSE_UP_ODDS_RATIO = 0.1  # the frame holds little but the face
MIN_RELIABLE_SHARPNESS, MIN_CLEAR_SHARPNESS = 0.16, 0.19
MIN_CLEAR_FACE_SIZE = 64
MIN_CLEAR_CONTEXT, MIN_CLEAR_CENTER_DISTANCE = 1.3, 0.4  # in face boxes
MAX_MONOCHROME_CHROMA = 4  # the range of a pixel's channels, in 99% of the frame
CHROMA_SAMPLE_SIDE = 64
NOT_JUDGED = Liveness("undetermined", 0.5)


class LivenessThresholds(NamedTuple):
    """A score between the two is undetermined: only `require_live` holds that face back."""

    spoof: float  # a lower score is a spoof
    live: float  # this score or a higher one is live

    def classify_score(self, score: float) -> Liveness:
        if score >= self.live:
            return Liveness("live", score)
        return Liveness("spoof" if score < self.spoof else "undetermined", score)

    def lower_spoof_threshold(self, odds_ratio: float) -> LivenessThresholds:
        weight = odds_ratio * self.spoof
        return self._replace(spoof=weight / (weight + 1 - self.spoof))


DEFAULT_THRESHOLDS = LivenessThresholds(spoof=0.5, live=0.88)


class LivenessCalibration(Protocol):
    """What was learned about one source."""

    def compute_score(self, features: LivenessFeatures, chip: Chip) -> float:
        """Return the probability that the face is live."""


@dataclass(frozen=True)
class LivenessChecker:
    """Thread-safe. Without `networks`, every face is undetermined."""

    mode: LivenessMode
    networks: LivenessNetworks | None
    calibration: LivenessCalibration | None = None

    def check_face(self, image: ImagePyramid, face: Face, chip: Chip, quality: Quality) -> Liveness:
        if (features := self.extract_features(image, face, quality)) is None:
            return NOT_JUDGED
        calibration, thresholds = self.calibration, DEFAULT_THRESHOLDS
        score = calibration.compute_score(features, chip) if calibration else features.default_score
        if score < thresholds.spoof:
            thresholds = thresholds.lower_spoof_threshold(select_odds_ratio(image, face, quality))
        return thresholds.classify_score(score)

    def extract_features(
        self, image: ImagePyramid, face: Face, quality: Quality
    ) -> LivenessFeatures | None:
        """Return None without the networks, and for a face that cannot be judged."""
        if self.networks is None or not is_judgeable(image, face, quality):
            return None
        return self.networks.extract_features(image, face)


def is_judgeable(image: ImagePyramid, face: Face, quality: Quality) -> bool:
    """False for a face that is too small, blurred or cut off."""
    if quality.size < MIN_FACE_SIZE or "blurred" in quality.advice:
        return False
    side = measure_square_box(face)[1]
    # Filling the frame must not exempt an attack from the check.
    fills_frame = side > min(image.width, image.height)
    return _is_inside(image, face.landmarks, 0 if fills_frame else MIN_EDGE_DISTANCE * side)


def select_odds_ratio(image: ImagePyramid, face: Face, quality: Quality) -> float:
    """Return the ratio for a judgeable face's worst defect, or 1 if it has none."""
    if quality.sharpness < MIN_RELIABLE_SHARPNESS or is_monochrome(image):
        return UNRELIABLE_ODDS_RATIO
    center, side = measure_square_box(face)
    if (
        quality.advice
        or quality.size < MIN_CLEAR_FACE_SIZE
        or quality.sharpness < MIN_CLEAR_SHARPNESS
        or not _is_inside(image, center, MIN_CLEAR_CENTER_DISTANCE * side)
    ):
        return MARGINAL_ODDS_RATIO
    return CLOSE_UP_ODDS_RATIO if min(image.width, image.height) < MIN_CLEAR_CONTEXT * side else 1


def is_monochrome(image: ImagePyramid) -> bool:
    pixels = image.get_pixels(min(1, CHROMA_SAMPLE_SIDE / max(image.width, image.height)))
    return bool(np.percentile(np.ptp(pixels, axis=2), 99) <= MAX_MONOCHROME_CHROMA)


def _is_inside(image: ImagePyramid, points: FloatArray, margin: float) -> bool:
    limits = image.width - margin, image.height - margin
    return bool(((points >= margin) & (points < limits)).all())
