"""Face quality measures, and the advice and score penalty derived from them."""

from dataclasses import dataclass

import cv2
import numpy as np

from faceroll_core.imaging.chip import REFERENCE_LANDMARKS, Chip
from faceroll_core.imaging.face import Face, measure_face_size

INNER_FACE = np.s_[76:140, 68:124]  # brows to mouth, in chip pixels
EYE_DISTANCE = float(REFERENCE_LANDMARKS[1, 0] - REFERENCE_LANDMARKS[0, 0])

# Advice string: (Quality field, value at severity 0, value at severity 1).
DEFECT_RANGES = {
    "too small": ("size", 56, 20),
    "blurred": ("sharpness", 0.16, 0.08),
    "too dark": ("brightness", 40, 8),
    "side-on": ("turn", 0.45, 0.9),
}
MIN_ADVICE_SEVERITY = 0.25
MAX_PENALTY = 0.5  # in impostor standard deviations


@dataclass(frozen=True)
class Quality:
    size: int  # brow to chin, in image pixels
    sharpness: float  # ratio of high-frequency to low-frequency band energy
    brightness: int  # mean gray level
    turn: float  # yaw ratio: offset of the nose from the midline, in inter-eye distances

    @property
    def defect_severities(self) -> dict[str, float]:
        """The severity of each defect, from 0 (absent) to 1."""
        return {
            name: min(1, max(0, (getattr(self, field) - onset) / (saturation - onset)))
            for name, (field, onset, saturation) in DEFECT_RANGES.items()
        }

    @property
    def score(self) -> float:
        return round(
            float(np.prod([1 - severity for severity in self.defect_severities.values()])), 2
        )

    @property
    def advice(self) -> list[str]:
        return [
            name
            for name, severity in self.defect_severities.items()
            if severity >= MIN_ADVICE_SEVERITY
        ]

    @property
    def penalty(self) -> float:
        """Threshold increase for this face, because low-quality impostor pairs score higher."""
        return MAX_PENALTY * (1 - self.score)


def measure_quality(face: Face, chip: Chip) -> Quality:
    gray = cv2.cvtColor(chip.pixels[INNER_FACE], cv2.COLOR_BGR2GRAY).astype(np.float32)
    # The highest frequency band is excluded, because sensor noise dominates it.
    fine, medium, coarse = (cv2.GaussianBlur(gray, (0, 0), sigma) for sigma in (0.8, 1.4, 5))
    sharpness = cv2.norm(fine, medium) / (cv2.norm(medium, coarse) + 1e-3)
    midline_x = chip.landmarks[[0, 1, 3, 4], 0].mean()
    yaw_ratio = abs(float(chip.landmarks[2, 0] - midline_x)) / EYE_DISTANCE
    size = round(measure_face_size(face.landmarks))
    return Quality(size, round(sharpness, 3), round(float(gray.mean())), round(yaw_ratio, 2))
