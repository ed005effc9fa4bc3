"""A small CNN that refines approximate landmarks and scores whether they mark an upright face.

scripts/train_refiner.py trains it.
"""

from pathlib import Path

import cv2
import numpy as np

from faceroll_core.arrays import FloatArray
from faceroll_core.imaging.alignment import extract_patch
from faceroll_core.imaging.chip import CHIP_MARGIN, FACE_SIDE, REFERENCE_LANDMARKS
from faceroll_core.imaging.geometry import (
    estimate_similarity_transform,
    make_scaling,
    transform_points,
)
from faceroll_core.imaging.pyramid import ImagePyramid
from faceroll_core.inference import OnnxSession

BUNDLED_REFINER_PATH = Path(__file__).with_name("refiner.onnx")
PATCH_SIDE = 48
# Landmarks of an aligned face, in patch pixels.
PATCH_LANDMARKS = transform_points(
    REFERENCE_LANDMARKS - CHIP_MARGIN, make_scaling(PATCH_SIDE / FACE_SIDE, PATCH_SIDE / FACE_SIDE)
)
MIRRORED_ORDER = [1, 0, 2, 4, 3]
MIN_CONTRAST = 1.0  # gray levels added to the std, so that a flat patch does not amplify noise


class LandmarkRefiner:
    """The network maps a (1, 1, 48, 48) patch to 10 offsets from PATCH_LANDMARKS and a logit."""

    def __init__(self) -> None:
        self._session = OnnxSession(BUNDLED_REFINER_PATH)

    def refine_landmarks(
        self, image: ImagePyramid, initial_landmarks: FloatArray, mirror: bool = False
    ) -> tuple[FloatArray, float]:
        """Return refined (5, 2) landmarks, and the logit that they mark an upright face.

        `mirror` flips the patch horizontally, for test-time augmentation.
        """
        to_image = estimate_similarity_transform(PATCH_LANDMARKS, initial_landmarks)
        if mirror:
            to_image = to_image @ np.array([[-1, 0, PATCH_SIDE - 1], [0, 1, 0], [0, 0, 1]])
        patch = cv2.cvtColor(extract_patch(image, to_image, PATCH_SIDE), cv2.COLOR_BGR2GRAY)
        mean, std = (value.item() for value in cv2.meanStdDev(patch))
        standardized = (patch.astype(np.float32) - mean) / (std + MIN_CONTRAST)
        output = self._session(standardized[None, None])[0]
        landmarks = transform_points(PATCH_LANDMARKS + output[:10].reshape(5, 2), to_image)
        return landmarks[MIRRORED_ORDER] if mirror else landmarks, float(output[10])
