"""Follows the faces of one video or camera, and embeds only those that could change a decision."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

from faceroll_core.imaging.face import Box, Face
from faceroll_core.imaging.pyramid import ImagePyramid
from faceroll_core.liveness.checker import MIN_FACE_SIZE, NOT_JUDGED, LivenessChecker
from faceroll_core.liveness.decision import Liveness, LivenessMode
from faceroll_core.pipeline import FaceObservation, FacePipeline
from faceroll_core.tracking.association import Position, assign_detections
from faceroll_core.tracking.decision import TrackMatcher
from faceroll_core.tracking.frame import VideoFrame
from faceroll_core.tracking.liveness import TrackLiveness
from faceroll_core.tracking.motion import LUMA_SIDE, WHOLE_FRAME, MotionGate, Region
from faceroll_core.tracking.track import MIN_FIRST_VIEW_WEIGHT, Track, weigh_observation, weigh_view

DEFAULT_FPS = 5.0
DEFAULT_MIN_FACE_SIZE = 24  # pixels, brow to chin
MAX_LOST_S = 2.5  # a face that was hidden for longer starts another track
MAX_ASSIGNED_GAP_S = 1.1  # after this, only an embedding can continue a track
IDLE_SCAN_INTERVAL_S = 1.0  # while the faces in view do not move
MIN_STILL_DETECTIONS = 8  # scans at the full rate of an undecided face that does not move
MIN_REPORTED_DETECTIONS = 3  # of an uncertain track
SCAN_MARGIN = 0.04  # of the frame's long side, around the motion
TRACK_MARGIN = 1.0  # face sizes, around a track's predicted center
MAX_EMBEDDINGS_PER_FRAME = 8  # for undecided tracks; the others wait for the next frame
# Cosines between an embedding and a track's template, in units of the prior impostor std.
MIN_CONTINUED_SIMILARITY = 4.2  # where the position agrees
MIN_RESUMED_SIMILARITY = 5.8  # where it does not
MAX_DIFFERENT_SIMILARITY = 3.3  # even where the position is beyond doubt
MIN_SPLIT_WEIGHT = 0.3  # of both sides; poorer views of one face can be that different


@dataclass(frozen=True)
class TrackerOptions:
    region: Region = WHOLE_FRAME  # a face whose center is outside it is ignored
    min_face_size: int = DEFAULT_MIN_FACE_SIZE
    keeps_detections: bool = True  # False keeps only the last, for a stream without an end
    checks_every_name: bool = False  # embed a named face in each scan, even at a sure position


@dataclass
class _Detection:
    face: Face
    position: Position
    track: Track | None = None
    is_sure: bool = False
    is_embedded: bool = False
    observation: FaceObservation | None = None
    liveness: Liveness | None = None


class FaceTracker:
    """Not thread-safe. Successive calls may come from different threads, each with its pipeline."""

    def __init__(self, options: TrackerOptions) -> None:
        self._options = options
        self._gate = MotionGate(options.region)
        self._tracks: list[Track] = []
        self._ended_tracks: list[Track] = []
        self._ids = count(1)
        self._scan_time = -math.inf
        self._frame_size = 0, 0
        self._liveness_mode: LivenessMode = "off"

    @property
    def visible_tracks(self) -> list[Track]:
        """The tracks in the last scanned frame that are known to be faces."""
        return [t for t in self._tracks if t.end == self._scan_time and t.best_observation]

    @property
    def track_ids(self) -> set[int]:
        return {track.id for track in self._tracks}

    def process_frame(
        self,
        frame: VideoFrame,
        pipeline: FacePipeline,
        matcher: TrackMatcher,
        checker: LivenessChecker | None = None,
    ) -> None:
        """`checker` is None while liveness is off."""
        if (mode := checker.mode if checker else "off") != self._liveness_mode:
            self._liveness_mode, self._gate = mode, MotionGate(self._options.region)
            self._end_tracks(self._tracks, matcher)
        lost_tracks = [t for t in self._tracks if frame.time - t.end > MAX_LOST_S]
        if any(track.end == self._scan_time for track in lost_tracks):
            # Frames were dropped. The face may still be there, and cause no motion.
            self._gate = MotionGate(self._options.region)
        self._end_tracks(lost_tracks, matcher)
        motion = self._gate.find_motion(frame.get_luma(LUMA_SIDE))
        if motion is None and not self._is_idle_scan_due(frame.time):
            return
        image = frame.get_image()
        if self._frame_size != (image.width, image.height):  # positions are no longer comparable
            self._frame_size = image.width, image.height
            self._end_tracks(self._tracks, matcher)
        detections = self._detect_faces(frame.time, image, motion, pipeline)
        self._assign_by_position(frame.time, detections)
        self._scan_time = frame.time
        self._embed_due_faces(image, detections, pipeline)
        self._assign_by_embedding(detections, pipeline)
        for detection in detections:
            if checker:
                _check_liveness(image, detection, pipeline, checker)
            self._extend_track(detection)
        for detection in detections:
            self._decide_track(detection, matcher)

    def revalidate_matches(self, matcher: TrackMatcher) -> None:
        """Call it when the gallery has changed: a match is otherwise final."""
        for track in self._tracks:
            matcher.revalidate_match(track)

    def end_all_tracks(self, matcher: TrackMatcher) -> None:
        self._end_tracks(self._tracks, matcher)

    def pop_ended_tracks(self) -> list[Track]:
        tracks, self._ended_tracks = self._ended_tracks, []
        return tracks

    def _end_tracks(self, tracks: Sequence[Track], matcher: TrackMatcher) -> None:
        for track in tracks:
            matcher.decide_unknown(track)
            track.apply_liveness(had_name=True)
            is_brief = track.detection_count < MIN_REPORTED_DETECTIONS
            if track.best_observation and not (is_brief and track.decision == "uncertain"):
                self._ended_tracks.append(track)
        self._tracks = [track for track in self._tracks if track not in tracks]

    def _is_idle_scan_due(self, time: float) -> bool:
        """An undecided face needs more embeddings, and a decided one must not be lost."""
        return any(
            time - self._scan_time >= IDLE_SCAN_INTERVAL_S
            or (track.decision == "uncertain" and track.detection_count < MIN_STILL_DETECTIONS)
            for track in self._tracks
            if track.end == self._scan_time
        )

    def _detect_faces(
        self, time: float, image: ImagePyramid, motion: Region | None, pipeline: FacePipeline
    ) -> list[_Detection]:
        width, height, options = image.width, image.height, self._options
        bounds = []
        if motion:
            margin = SCAN_MARGIN * max(width, height)
            left, top, right, bottom = motion
            bounds.append(
                (
                    left * width - margin,
                    top * height - margin,
                    right * width + margin,
                    bottom * height + margin,
                )
            )
        for track in self._tracks:
            center, margin = track.position.predict_center(time), TRACK_MARGIN * track.position.size
            bounds.append(
                (
                    center.real - margin,
                    center.imag - margin,
                    center.real + margin,
                    center.imag + margin,
                )
            )
        lefts, tops, rights, bottoms = zip(*bounds, strict=True)
        x, y = int(min(max(0, min(lefts)), width - 1)), int(min(max(0, min(tops)), height - 1))
        box = Box(
            x,
            y,
            max(1, int(min(width, max(rights))) - x),
            max(1, int(min(height, max(bottoms))) - y),
        )
        faces = pipeline.scan_region(image, box, options.min_face_size)
        return [
            _Detection(face, position)
            for face in faces
            if (position := Position.measure_face(time, image, face)).size >= options.min_face_size
            and options.region.contains_point(
                position.center.real / width, position.center.imag / height
            )
        ]

    def _assign_by_position(self, time: float, detections: Sequence[_Detection]) -> None:
        tracks = [
            t for t in self._tracks if time - t.end < MAX_ASSIGNED_GAP_S or t.end == self._scan_time
        ]
        assignments = assign_detections(
            [t.position for t in tracks], [d.position for d in detections]
        )
        for index, (track_index, is_sure) in assignments.items():
            if self._options.checks_every_name and tracks[track_index].decision == "match":
                is_sure = False
            if is_sure or tracks[track_index].best_observation:  # else nothing could confirm it
                detections[index].track, detections[index].is_sure = tracks[track_index], is_sure

    def _embed_due_faces(
        self, image: ImagePyramid, detections: Sequence[_Detection], pipeline: FacePipeline
    ) -> None:
        budget = MAX_EMBEDDINGS_PER_FRAME
        for detection in sorted(
            detections, key=lambda d: d.track.embedding_time if d.track else -math.inf
        ):
            track, face, position = detection.track, detection.face, detection.position
            # A name is never carried over a doubtful step.
            must_check = (
                track is not None and not detection.is_sure and bool(track.best_observation)
            )
            is_due = (
                track.is_embedding_due(position, face)
                if track
                else weigh_view(face, position.size) >= MIN_FIRST_VIEW_WEIGHT
            )
            if must_check or (is_due and budget > 0):
                budget -= 1
                is_known_face = (
                    track is not None and bool(track.best_observation) and detection.is_sure
                )
                detection.observation = pipeline.observe_face(
                    image, detection.face, is_known_face=is_known_face
                )
                detection.is_embedded = True

    def _assign_by_embedding(self, detections: list[_Detection], pipeline: FacePipeline) -> None:
        """Detach faces that differ from their track, and attach those that resemble a free one."""
        priors = pipeline.profile.priors

        def compute_similarity(observation: FaceObservation, track: Track) -> float:
            first, second = (
                priors.normalize(v[None])[0] for v in (observation.embedding, track.template)
            )
            return float(first @ second) / priors.std

        for detection in list(detections):
            track, observation = detection.track, detection.observation
            if not (track and track.best_observation and detection.is_embedded):
                continue
            if observation is None:
                if not detection.is_sure:
                    detections.remove(detection)
                continue
            similarity = compute_similarity(observation, track)
            is_clear = min(weigh_observation(observation), track.total_weight) >= MIN_SPLIT_WEIGHT
            min_similarity = (
                MAX_DIFFERENT_SIMILARITY if detection.is_sure else MIN_CONTINUED_SIMILARITY
            )
            if is_clear and track.decision == "match":
                min_similarity = MIN_RESUMED_SIMILARITY
            if similarity < min_similarity and (is_clear or not detection.is_sure):
                detection.track = None
        for detection in detections:
            if (observation := detection.observation) and not (
                detection.track and detection.track.best_observation
            ):
                taken_tracks = [other.track for other in detections]
                free_tracks = [
                    t for t in self._tracks if t.best_observation and t not in taken_tracks
                ]
                similarities = [compute_similarity(observation, track) for track in free_tracks]
                if similarities and (best := max(similarities)) >= MIN_RESUMED_SIMILARITY:
                    detection.track = free_tracks[similarities.index(best)]

    def _extend_track(self, detection: _Detection) -> None:
        if (track := detection.track) is None:
            position = detection.position
            track = detection.track = Track(
                next(self._ids), position.time, position, detection.face
            )
            self._tracks.append(track)
            if self._liveness_mode != "off":
                track.liveness = TrackLiveness(self._liveness_mode)
        track.add_detection(detection.position, detection.face)
        if not self._options.keeps_detections:
            del track.detections[:-1]
        if detection.is_embedded:
            track.add_attempt(detection.observation)
        if track.liveness and detection.liveness:
            track.liveness.add_check(track.end, detection.liveness)

    def _decide_track(self, detection: _Detection, matcher: TrackMatcher) -> None:
        if (track := detection.track) is None:
            return
        had_name = track.decision == "match"
        # A name that was withheld may be released by a liveness check alone.
        if detection.observation or (detection.liveness and track.candidate_label is not None):
            others = (other for other in self.visible_tracks if other is not track)
            matcher.decide_track(track, {other.label for other in others})
        track.apply_liveness(had_name=had_name)


def _check_liveness(
    image: ImagePyramid, detection: _Detection, pipeline: FacePipeline, checker: LivenessChecker
) -> None:
    """Check each embedded face, and any other whose track is due."""
    track, position = detection.track, detection.position
    if view := detection.observation:
        detection.liveness = checker.check_face(image, view.face, view.chip, view.quality)
        detection.observation = replace(view, liveness=detection.liveness)
    elif (
        track
        and track.best_observation
        and track.liveness
        and track.liveness.is_check_due(position.time)
    ):
        is_small = position.size < MIN_FACE_SIZE  # saves the alignment
        detection.liveness = (
            NOT_JUDGED if is_small else pipeline.check_liveness(image, detection.face, checker)
        )
