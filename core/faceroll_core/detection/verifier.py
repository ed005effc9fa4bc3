"""Second detection stage, on a crop that is normalized for roll, scale and illumination.

It accepts or rejects a detection, determines its orientation and refines its landmarks.
"""

import math
from typing import NamedTuple, cast

import cv2
import numpy as np

from faceroll_core.arrays import FloatArray, ImageArray
from faceroll_core.detection.landmark_refiner import MIRRORED_ORDER, LandmarkRefiner
from faceroll_core.detection.yunet_network import RawDetection, YuNet
from faceroll_core.imaging.geometry import invert_transform, transform_points
from faceroll_core.imaging.illumination import normalize_illumination
from faceroll_core.imaging.pyramid import ImagePyramid

CROP_SIDE = 128
CROP_FACE_SIZE = 80  # size of YuNet's box in the crop
METERING_REGION = np.s_[42:86, 42:86]
MAX_UPSCALE = 1.3  # upscaling a reduced level this much is cheaper than decoding a larger one

# Thresholds on YuNet scores.
MIN_CROP_SCORE = 0.2
MIN_SUPPORTING_SCORE = 0.45  # required of both the scan and the crop
MIN_SUPPORTED_SCORE = 0.6  # accepts a detection that has supporting evidence
MIN_STANDALONE_SCORE = 0.75  # accepts a detection without it
MIN_VERIFIABLE_SIZE = 20  # pixels; the crop of a smaller face is too blurred to score

# The refiner handles frontal faces only, but unlike YuNet its logit depends on orientation.
MIN_REFINER_SIZE = 40  # pixels
MIN_FRONTAL_LOGIT = 2.0
MIN_UPRIGHT_LOGIT = 5.0
SCORE_PER_LOGIT = 0.02
ORIENTATION_BONUS = 0.08
MIN_CERTAIN_SCORE = 0.98  # YuNet's score plus the weighted logit; primates reach 0.96


class VerifiedDetection(NamedTuple):
    face: RawDetection
    logit: float  # the refiner's
    crop_score: float = 0.0  # mean of the crop and its mirror image; 0 if no crop was scored
    mirror_error: float = 1.0  # mean landmark distance between those two, divided by the box size

    @property
    def is_confident(self) -> bool:
        return self.logit >= MIN_UPRIGHT_LOGIT and self.face.score >= MIN_STANDALONE_SCORE

    @property
    def is_certain(self) -> bool:
        """Whether the scores alone rule out an animal or an object."""
        combined_score = self.face.score + SCORE_PER_LOGIT * self.logit
        return self.is_confident and combined_score >= MIN_CERTAIN_SCORE

    def compute_rank_score(self, quarter_turns: int) -> float:
        """Rank candidates for one face, given the `quarter_turns` estimated for the image."""
        bonus = ORIENTATION_BONUS * (self.face.quarter_turns == quarter_turns)
        return self.face.score + SCORE_PER_LOGIT * self.logit + bonus


class DetectionVerifier:
    def __init__(self, yunet: YuNet) -> None:
        self._yunet = yunet
        self._refiner = LandmarkRefiner()

    def verify_detection(
        self, image: ImagePyramid, detection: RawDetection, trusted: bool, try_rotations: bool
    ) -> list[VerifiedDetection]:
        """Return one candidate per plausible orientation of `detection`, in image coordinates.

        A `trusted` detection needs no supporting score from the crop.
        """
        if detection.score >= MIN_STANDALONE_SCORE and detection.size >= MIN_REFINER_SIZE:
            # Fast path: most faces are frontal, and the refiner alone localizes them as accurately.
            landmarks, logit = self._refine_landmarks(image, detection.landmarks)
            if logit >= MIN_UPRIGHT_LOGIT:
                return [VerifiedDetection(detection._replace(landmarks=landmarks), logit)]
        is_tiny = detection.size < MIN_VERIFIABLE_SIZE
        crop_detection = self._detect_in_crop(image, detection, detection.roll)
        candidates = self._evaluate_candidate(image, detection, crop_detection, trusted or is_tiny)
        if is_tiny or not try_rotations or any(candidate.is_confident for candidate in candidates):
            return candidates
        # YuNet also detects faces rotated by 90° or 180°, but gives them upright landmarks.
        for quarter_turns in (1, 2, 3):
            roll = detection.roll + quarter_turns * math.pi / 2
            rotated = self._detect_in_crop(image, detection, roll)
            if rotated and rotated.score >= MIN_SUPPORTED_SCORE:
                crop_detection = self._detect_in_crop(image, rotated, rotated.roll)
                candidates += self._evaluate_candidate(
                    image, rotated._replace(score=0.0), crop_detection, trusted=False
                )
        return candidates

    def _evaluate_candidate(
        self,
        image: ImagePyramid,
        detection: RawDetection,
        crop_detection: RawDetection | None,
        trusted: bool,
    ) -> list[VerifiedDetection]:
        """Return the accepted candidate as a one-element list, or an empty list."""
        face, crop_score, mirror_error = detection, 0.0, 1.0
        if crop_detection:
            mirrored = self._detect_in_crop(image, crop_detection, crop_detection.roll, mirror=True)
            crop_score = (crop_detection.score + (mirrored.score if mirrored else 0)) / 2
            landmarks = (crop_detection.landmarks + (mirrored or crop_detection).landmarks) / 2
            face = crop_detection._replace(landmarks=landmarks)
            if mirrored:
                distances = np.linalg.norm(crop_detection.landmarks - mirrored.landmarks, axis=1)
                mirror_error = float(distances.mean()) / face.size
        refined, logit = self._refine_landmarks(image, face.landmarks)
        min_score, score = sorted((detection.score, crop_score))
        supported = trusted or min_score >= MIN_SUPPORTING_SCORE or logit >= MIN_FRONTAL_LOGIT
        if score < (MIN_SUPPORTED_SCORE if supported else MIN_STANDALONE_SCORE):
            return []
        if logit >= MIN_UPRIGHT_LOGIT:
            face = face._replace(landmarks=refined)
        elif logit >= MIN_FRONTAL_LOGIT:
            face = face._replace(landmarks=(face.landmarks + refined) / 2)
        return [VerifiedDetection(face._replace(score=score), logit, crop_score, mirror_error)]

    def _refine_landmarks(
        self, image: ImagePyramid, landmarks: FloatArray
    ) -> tuple[FloatArray, float]:
        """Return the mean (5, 2) landmarks and logit of a direct and a mirrored pass."""
        first, logit = self._refiner.refine_landmarks(image, landmarks)
        second, second_logit = self._refiner.refine_landmarks(image, first, mirror=True)
        return (first + second) / 2, (logit + second_logit) / 2

    def _detect_in_crop(
        self, image: ImagePyramid, proposal: RawDetection, roll: float, mirror: bool = False
    ) -> RawDetection | None:
        """Run YuNet on a crop around `proposal`, rotated to cancel `roll` radians."""
        scale = proposal.size / CROP_FACE_SIZE
        cos, sin = scale * math.cos(roll), scale * math.sin(roll)
        x_sign = -1 if mirror else 1
        to_image = np.array([[x_sign * cos, -sin, 0], [x_sign * sin, cos, 0], [0, 0, 1]])
        crop_center = np.full(2, (CROP_SIDE - 1) / 2)
        to_image[:2, 2] = proposal.center - transform_points(crop_center, to_image)
        level = image.get_level(1 / scale / MAX_UPSCALE)
        to_level = (invert_transform(image.get_transform_from(level)) @ to_image)[:2]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        pixels = cast(
            ImageArray, cv2.warpAffine(level, to_level, (CROP_SIDE, CROP_SIDE), flags=flags)
        )
        pixels = normalize_illumination(pixels, pixels[METERING_REGION])
        for detection in self._yunet(pixels, MIN_CROP_SCORE):
            is_centered = math.dist(detection.center, crop_center) < CROP_FACE_SIZE / 3
            if is_centered and detection.size > CROP_FACE_SIZE / 2:
                order = MIRRORED_ORDER if mirror else slice(None)
                reordered = detection._replace(landmarks=detection.landmarks[order])
                return reordered.apply_transform(to_image)
        return None
