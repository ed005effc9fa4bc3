"""One face's track: its template, its decision, and when another embedding could change that."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from faceroll_core.arrays import FloatArray, l2_normalize
from faceroll_core.imaging.face import Box, Face
from faceroll_core.imaging.pose import estimate_pose
from faceroll_core.liveness.decision import allows_match
from faceroll_core.matching.decision import Decision
from faceroll_core.pipeline import FaceObservation
from faceroll_core.tracking.association import Position
from faceroll_core.tracking.liveness import TrackLiveness

FULL_WEIGHT_SIZE = 80  # pixels; a larger face adds no detail
MIN_WEIGHT = 0.01
MAX_YAW, MAX_PITCH = 70, 60  # degrees, at which a face has no weight
# An undecided track is embedded again after an interval, or sooner for a better view. The interval
# grows with each embedding, so a face that stays costs little.
NEAR_INTERVAL_S = 0.19  # while it nearly matches someone
FAR_INTERVAL_S, INTERVAL_GROWTH = 0.35, 1.5
MIN_VIEW_GAIN = 1.5  # the weight of a better view, relative to the best so far
MIN_FIRST_VIEW_WEIGHT = 0.6  # a poorer face is first embedded at its second detection
RECHECK_INTERVAL_S = 3.0  # for a decided track, in case its face was replaced unnoticed


class TrackDetection(NamedTuple):
    time: float
    box: Box


@dataclass(eq=False)
class Track:
    id: int
    start: float
    position: Position
    face: Face  # in the latest frame
    detections: list[TrackDetection] = field(default_factory=list)
    detection_count: int = 0
    decision: Decision = "uncertain"
    label: int | None = None  # set for a match
    candidate_label: int | None = None  # who an uncertain track nearly matches
    score: float | None = None
    decided_at: float | None = None
    best_observation: FaceObservation | None = None
    embedding_count: int = 0
    total_weight: float = 0.0
    embedding_time: float = -np.inf  # of the last attempt
    liveness: TrackLiveness | None = None  # None while liveness is off
    _is_template_admissible: bool = False  # its views all passed the liveness check
    _weighted_embedding: FloatArray | float = 0.0
    _weighted_penalty: float = 0.0
    _best_view_weight: float = 0.0
    _best_weight: float = 0.0
    _attempt_count: int = 0

    @property
    def end(self) -> float:
        return self.position.time

    @property
    def template(self) -> FloatArray:
        """The (D,) quality-weighted mean embedding. Requires `embedding_count` above 0."""
        return l2_normalize(np.atleast_2d(self._weighted_embedding))[0]

    @property
    def coherence(self) -> float:
        """The length of the mean embedding: 1 for identical views, less for varied ones."""
        return float(np.linalg.norm(self._weighted_embedding)) / self.total_weight

    @property
    def quality_penalty(self) -> float:
        return self._weighted_penalty / self.total_weight

    def is_embedding_due(self, position: Position, face: Face) -> bool:
        if self.liveness and self.liveness.may_gain_name and not self._is_template_admissible:
            return True
        elapsed_s = position.time - self.embedding_time
        if elapsed_s >= RECHECK_INTERVAL_S or self.decision == "match":
            return elapsed_s >= RECHECK_INTERVAL_S
        if weigh_view(face, position.size) > MIN_VIEW_GAIN * self._best_view_weight:
            return True
        interval_s = FAR_INTERVAL_S if self.candidate_label is None else NEAR_INTERVAL_S
        growth = INTERVAL_GROWTH ** min(self._attempt_count - 1, 20)
        is_settled = self.decision == "unknown" and self.candidate_label is None
        return not is_settled and elapsed_s >= interval_s * growth

    def add_detection(self, position: Position, face: Face) -> None:
        self.position = self.position.move_to(position) if self.detection_count else position
        self.face = face
        self.detections.append(TrackDetection(position.time, face.box))
        self.detection_count += 1

    def add_attempt(self, observation: FaceObservation | None) -> None:
        """Count an embedding of the latest detection, or None if that proved not to be a face."""
        self.embedding_time, self._attempt_count = self.end, self._attempt_count + 1
        view_weight = weigh_view(self.face, self.position.size)
        self._best_view_weight = max(self._best_view_weight, view_weight)
        if observation is None:
            return
        # Views that passed and failed the liveness check never share a template. Otherwise a print
        # could supply the identity, and another person's face the liveness.
        is_admissible = not self.liveness or allows_match(self.liveness.mode, observation.liveness)
        if is_admissible and not self._is_template_admissible:
            self._is_template_admissible = True
            if self.embedding_count:
                self._restart_template()
        elif self._is_template_admissible and not is_admissible:
            return
        weight = weigh_observation(observation)
        self._weighted_embedding = self._weighted_embedding + weight * observation.embedding
        self._weighted_penalty += weight * observation.quality.penalty
        self.total_weight += weight
        self.embedding_count += 1
        if weight > self._best_weight:
            self.best_observation, self._best_weight = observation, weight

    def clear_decision(self) -> None:
        self.decision, self.label, self.decided_at = "uncertain", None, None

    def apply_liveness(self, *, had_name: bool) -> None:
        """Withhold a decision that the track's liveness does not allow."""
        if (liveness := self.liveness) is None:
            return
        may_have_name = liveness.may_keep_name if had_name else liveness.may_gain_name
        is_withheld = not (may_have_name and self._is_template_admissible)
        if liveness.judgment.result == "spoof" or (self.decision == "match" and is_withheld):
            self.clear_decision()

    def _restart_template(self) -> None:
        self._weighted_embedding = self._weighted_penalty = 0.0
        self.total_weight = self._best_weight = 0.0
        self.embedding_count, self._attempt_count = 0, 1
        self.clear_decision()


def weigh_view(face: Face, size: float) -> float:
    """Estimate an embedding's worth from the landmarks alone, from MIN_WEIGHT to 1."""
    pose = estimate_pose(face.landmarks)
    frontality = max(0, 1 - (pose.yaw / MAX_YAW) ** 2 - (pose.pitch / MAX_PITCH) ** 2)
    return max(MIN_WEIGHT, min(1, size / FULL_WEIGHT_SIZE) * frontality)


def weigh_observation(observation: FaceObservation) -> float:
    quality = observation.quality
    return max(MIN_WEIGHT, weigh_view(observation.face, quality.size) * quality.score)
