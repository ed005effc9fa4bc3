"""The final decision on each candidate, from its classifier logit and the other candidates."""

import math
from collections.abc import Sequence

from faceroll_core.detection.verifier import MIN_VERIFIABLE_SIZE, VerifiedDetection
from faceroll_core.detection.yunet_network import RawDetection
from faceroll_core.imaging.chip import FACE_SIDE, REFERENCE_LANDMARKS
from faceroll_core.imaging.geometry import estimate_similarity_transform, transform_points
from faceroll_core.imaging.quality import EYE_DISTANCE

# Classifier logits.
MIN_FACE_LOGIT = 0.0
MIN_CONTEXT_LOGIT = 4.0  # a face with this logit is evidence that the image shows people
CONTEXT_BONUS = 1.5  # for one such face, and again each time that their count plus one doubles
MAX_CONTEXT_BONUS = 5.0
ROTATION_PENALTY = 1.0  # few faces are rotated, but every rotation of an animal is scanned
TINY_FACE_PENALTY = 1.5  # without context; below MIN_VERIFIABLE_SIZE the features are unreliable
MAX_EAR_LOGIT = 3.0

# Offsets between landmark centroids, in the frame of the better face and in units of its size.
MAX_DUPLICATE_DISTANCE = 0.25
EAR_BAND_HALF_WIDTH, EAR_BAND_HALF_HEIGHT = 0.5, 0.25
MAX_EAR_BAND_SHIFT = 0.5  # the band moves away from the nose by the yaw ratio, up to this
MAX_EAR_SIZE_RATIO = 0.65  # box size, divided by that of the better face


def select_faces(
    candidates: Sequence[VerifiedDetection], logits: Sequence[float]
) -> list[RawDetection]:
    """Return one detection per human face. `candidates` are best first, and match `logits`."""
    context_count = sum(logit >= MIN_CONTEXT_LOGIT for logit in logits)
    faces: list[RawDetection] = []
    for candidate, logit in zip(candidates, logits, strict=True):
        face = candidate.face
        is_accepted = logit >= compute_min_logit(face, context_count)
        if is_accepted and not any(_is_part_of_face(face, logit, other) for other in faces):
            faces.append(face)
    return faces


def compute_min_logit(face: RawDetection, context_count: int) -> float:
    """Return the threshold for `face` in an image that has `context_count` clear faces."""
    bonus = min(MAX_CONTEXT_BONUS, CONTEXT_BONUS * math.log2(1 + context_count))
    is_tiny = face.size < MIN_VERIFIABLE_SIZE and not context_count
    penalty = ROTATION_PENALTY * bool(face.quarter_turns) + TINY_FACE_PENALTY * is_tiny
    return MIN_FACE_LOGIT + penalty - bonus


def _is_part_of_face(face: RawDetection, logit: float, other: RawDetection) -> bool:
    """Return whether `face` is a second box on `other`, or its ear."""
    if math.dist(face.center, other.center) > max(face.size, other.size):
        return False  # the common case in a crowd, decided without array operations
    to_chip = estimate_similarity_transform(other.landmarks, REFERENCE_LANDMARKS)
    aligned = transform_points(other.landmarks, to_chip)
    x, y = (transform_points(face.landmarks, to_chip) - aligned).mean(axis=0) / FACE_SIDE
    if math.hypot(x, y) < MAX_DUPLICATE_DISTANCE:
        return True
    # A wider region would also remove the faces of people behind `other`.
    yaw_ratio = (aligned[2, 0] - aligned[[0, 1, 3, 4], 0].mean()) / EYE_DISTANCE
    shift = min(MAX_EAR_BAND_SHIFT, max(-MAX_EAR_BAND_SHIFT, yaw_ratio))
    is_in_band = abs(x + shift) < EAR_BAND_HALF_WIDTH and abs(y) < EAR_BAND_HALF_HEIGHT
    return (
        bool(is_in_band) and face.size < MAX_EAR_SIZE_RATIO * other.size and logit < MAX_EAR_LOGIT
    )
