"""Assigns a frame's detections to tracks, by position, size and the look of the face."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from faceroll_core.arrays import FloatArray, l2_normalize
from faceroll_core.imaging.alignment import extract_patch
from faceroll_core.imaging.chip import CHIP_MARGIN, FACE_SIDE, REFERENCE_LANDMARKS
from faceroll_core.imaging.face import Face, measure_face_size
from faceroll_core.imaging.geometry import estimate_similarity_transform
from faceroll_core.imaging.pyramid import ImagePyramid

PATCH_SIDE, THUMBNAIL_SIDE = 32, 8
THUMBNAIL_LANDMARKS = (REFERENCE_LANDMARKS - CHIP_MARGIN) * PATCH_SIDE / FACE_SIDE
# Each adds 1 to the cost: a distance in face sizes, a log size ratio, and a loss of correlation.
UNIT_DISTANCE, UNIT_SIZE_CHANGE, UNIT_DISSIMILARITY = 0.6, 0.5, 0.6
DISTANCE_GROWTH_PER_S = 0.8  # face sizes, as a prediction ages
MAX_PREDICTION_S = 0.6
MAX_COST = 3.5
MAX_SURE_COST = 1.8
MIN_SURE_CORRELATION = 0.5
MAX_SURE_DISSIMILARITY_RATIO, DISSIMILARITY_FLOOR = 3.0, 0.03  # against the previous step's
MIN_SURE_MARGIN = 0.7  # over the cost of any rival track or detection
MAX_SURE_GAP_S = 0.7
VELOCITY_SMOOTHING = 0.6  # the weight of the latest step


@dataclass(frozen=True)
class Position:
    """Where a face is at one time, and what it looks like there."""

    time: float
    center: complex
    size: float
    thumbnail: FloatArray  # zero mean, unit length
    velocity: complex = 0j  # pixels per second
    dissimilarity: float = 1.0  # from the previous thumbnail

    @classmethod
    def measure_face(cls, time: float, image: ImagePyramid, face: Face) -> Self:
        to_image = estimate_similarity_transform(THUMBNAIL_LANDMARKS, face.landmarks)
        patch = extract_patch(image, to_image, PATCH_SIDE)
        thumbnail = cv2.resize(patch, (THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA).ravel()
        centered = (thumbnail - thumbnail.mean()).astype(np.float32)
        size = measure_face_size(face.landmarks)
        center = complex(*face.landmarks.mean(axis=0).tolist())
        return cls(time, center, size, l2_normalize(centered[None])[0])

    def predict_center(self, time: float) -> complex:
        return self.center + self.velocity * min(time - self.time, MAX_PREDICTION_S)

    def compute_dissimilarity(self, other: Position) -> float:
        return 1 - float(self.thumbnail @ other.thumbnail)

    def move_to(self, position: Position) -> Position:
        """Return `position`, with the velocity of the way there."""
        step = (position.center - self.center) / max(position.time - self.time, 1e-3)
        velocity = self.velocity + VELOCITY_SMOOTHING * (step - self.velocity)
        return replace(
            position, velocity=velocity, dissimilarity=self.compute_dissimilarity(position)
        )


class Assignment(NamedTuple):
    track_index: int
    is_sure: bool  # False if it could be another face, which only an embedding can tell


def assign_detections(
    tracks: Sequence[Position], detections: Sequence[Position]
) -> dict[int, Assignment]:
    """Return the assignments by detection index."""
    if not tracks or not detections:
        return {}
    costs = np.array([[_compute_cost(track, item) for item in detections] for track in tracks])
    assignments = {}
    for row, column in zip(*linear_sum_assignment(np.minimum(costs, MAX_COST)), strict=True):
        if (cost := costs[row, column]) < MAX_COST:
            track, detection = tracks[row], detections[column]
            rival_costs = np.r_[np.delete(costs[row], column), np.delete(costs[:, column], row)]
            is_sure = (
                cost < MAX_SURE_COST
                and cost + MIN_SURE_MARGIN < rival_costs.min(initial=np.inf)
                and detection.time - track.time < MAX_SURE_GAP_S
                and _is_look_continuous(track, detection)
            )
            assignments[int(column)] = Assignment(int(row), bool(is_sure))
    return assignments


def _is_look_continuous(track: Position, detection: Position) -> bool:
    """A face that barely changed and then changes at once may have been replaced, as by a cut."""
    usual_change = max(track.dissimilarity, DISSIMILARITY_FLOOR)
    max_change = min(1 - MIN_SURE_CORRELATION, MAX_SURE_DISSIMILARITY_RATIO * usual_change)
    return track.compute_dissimilarity(detection) < max_change


def _compute_cost(track: Position, detection: Position) -> float:
    distance = abs(track.predict_center(detection.time) - detection.center)
    unit = UNIT_DISTANCE + DISTANCE_GROWTH_PER_S * (detection.time - track.time)
    return (
        distance / (unit * max(track.size, detection.size))
        + abs(math.log(track.size / detection.size)) / UNIT_SIZE_CHANGE
        + track.compute_dissimilarity(detection) / UNIT_DISSIMILARITY
    )
