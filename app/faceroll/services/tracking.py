"""Runs the tracker of one video, camera or webcam against a collection, and records its events."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import groupby
from typing import Literal

from faceroll.domain import Collection, Person
from faceroll.events.visits import Sighting
from faceroll.runtime.activity import ActivityRecorder
from faceroll.runtime.gallery_cache import GallerySnapshot
from faceroll.runtime.profiles import ProfileManager
from faceroll.services.api_keys import Principal
from faceroll.services.probes import ProbeProcessor, RecognitionRequest
from faceroll.storage.session import Storage
from faceroll_core.imaging.face import Face
from faceroll_core.liveness.decision import Liveness, is_spoof
from faceroll_core.matching.decision import Decision
from faceroll_core.pipeline import FaceObservation
from faceroll_core.tracking.decision import TrackMatcher
from faceroll_core.tracking.frame import VideoFrame
from faceroll_core.tracking.track import Track, TrackDetection
from faceroll_core.tracking.tracker import FaceTracker, TrackerOptions

REPORT_INTERVAL_S = 5.0  # a track whose decision stands extends its event this often

type _Outcome = Decision | Literal["spoof"]


@dataclass(frozen=True)
class TrackSummary:
    """A track at one moment. Times are those of the frames."""

    start: float
    end: float
    decision: Decision
    person: Person | None
    score: float | None
    decided_at: float | None
    detections: Sequence[TrackDetection]
    liveness: Liveness | None  # over its recent frames; None while liveness is off


@dataclass(frozen=True)
class TrackResult(TrackSummary):
    id: int
    face: Face  # in the last frame
    observation: FaceObservation  # the best view


@dataclass(frozen=True)
class TrackingUpdate:
    visible_tracks: list[TrackResult]
    ended_tracks: list[TrackResult]  # each is returned once


class TrackingService:
    def __init__(
        self,
        storage: Storage,
        profiles: ProfileManager,
        probes: ProbeProcessor,
        activity: ActivityRecorder,
    ) -> None:
        self.storage = storage
        self.profiles = profiles
        self.probes = probes
        self.activity = activity

    def open_session(self, request: RecognitionRequest, options: TrackerOptions) -> TrackingSession:
        return TrackingSession(self, request, options)


class TrackingSession:
    """Call it from worker threads, one at a time. Each call sees the current gallery."""

    def __init__(
        self, service: TrackingService, request: RecognitionRequest, options: TrackerOptions
    ) -> None:
        # When frame time 0 was recorded, for a file. None records events at the current time.
        self.start_time: datetime | None = None
        self.notice: str | None = None  # set while liveness is on, and its models are missing
        self._service = service
        self._request = request
        self._source = request.principal.resolve_source(request.source)
        self._options = options
        self._tracker = FaceTracker(options)
        self._fingerprint: str | None = None
        self._gallery_sequence: int | None = None
        self._reports: dict[int, tuple[_Outcome, float]] = {}  # the last of each track, by its id

    def process_frame(self, frame: VideoFrame) -> TrackingUpdate:
        return self._update_tracks(frame)

    def finish_tracks(self) -> list[TrackResult]:
        """End every track, as at the end of a file. The session can then take a new stream."""
        return self._update_tracks(None).ended_tracks

    def _update_tracks(self, frame: VideoFrame | None) -> TrackingUpdate:
        collection, snapshot, target_fpir = self._service.probes.load_gallery(self._request)
        if snapshot.fingerprint != self._fingerprint:  # templates are no longer comparable
            self._tracker, self._fingerprint = FaceTracker(self._options), snapshot.fingerprint
            self._reports = {}
        matcher = TrackMatcher(snapshot.matcher, target_fpir, self._source)
        if snapshot.version.sequence != self._gallery_sequence:
            self._gallery_sequence = snapshot.version.sequence
            self._tracker.revalidate_matches(matcher)
        if frame is None:
            self._tracker.end_all_tracks(matcher)
        else:
            pipeline = self._service.profiles.get_pipeline(snapshot.profile)
            checker = self._service.probes.get_liveness_checker(self._request, collection)
            self.notice = self._service.probes.get_liveness_notice(checker)
            self._tracker.process_frame(frame, pipeline, matcher, checker)
        visible_tracks, ended_tracks = (
            self._tracker.visible_tracks,
            self._tracker.pop_ended_tracks(),
        )
        people = self._load_people([*visible_tracks, *ended_tracks])
        self._service.activity.record_matches(collection, people.values())
        if self._source:
            self._record_tracks(collection, snapshot, visible_tracks, ended_tracks)
        return TrackingUpdate(
            _build_results(visible_tracks, people), _build_results(ended_tracks, people)
        )

    def _load_people(self, tracks: Sequence[Track]) -> dict[int, Person]:
        """A track whose person was erased or merged loses its name, and is decided again."""
        if not (pks := {track.label for track in tracks if track.label is not None}):
            return {}
        with self._service.storage.read() as session:
            people = {
                pk: p for pk, p in session.people.find_by_pks(pks).items() if not p.has_expired
            }
        for track in tracks:
            if track.label is not None and track.label not in people:
                track.clear_decision()
        return people

    def _record_tracks(
        self,
        collection: Collection,
        snapshot: GallerySnapshot,
        visible_tracks: Sequence[Track],
        ended_tracks: Sequence[Track],
    ) -> None:
        """An undecided track is recorded only when it ends, or lasts REPORT_INTERVAL_S."""
        due_tracks = list(ended_tracks)
        for track in visible_tracks:
            outcome: _Outcome = "spoof" if is_spoof(_get_liveness(track)) else track.decision
            last_outcome, time = self._reports.get(track.id, ("uncertain", track.start))
            if outcome != last_outcome or track.end - time >= REPORT_INTERVAL_S:
                self._reports[track.id] = outcome, track.end
                due_tracks.append(track)
        self._reports = {
            id_: item for id_, item in self._reports.items() if id_ in self._tracker.track_ids
        }
        if self.start_time is None:
            self._record_sightings(collection, snapshot, due_tracks, None)
            return
        for end, tracks in groupby(sorted(due_tracks, key=lambda t: t.end), key=lambda t: t.end):
            self._record_sightings(
                collection, snapshot, tracks, self.start_time + timedelta(seconds=end)
            )

    def _record_sightings(
        self,
        collection: Collection,
        snapshot: GallerySnapshot,
        tracks: Iterable[Track],
        time: datetime | None,
    ) -> None:
        sightings = [
            Sighting(
                replace(
                    track.best_observation, embedding=track.template, liveness=_get_liveness(track)
                ),
                track.decision,
                track.label or track.candidate_label,
                track.score,
            )
            for track in tracks
            if track.best_observation
        ]
        self._service.probes.record_sightings(self._request, collection, snapshot, sightings, time)


def reload_people[T: TrackSummary](storage: Storage, tracks: Sequence[T]) -> list[T]:
    """Return `tracks` with their current people. An erased person's track becomes uncertain."""
    with storage.read() as session:
        people = session.people.find_by_pks({track.person.pk for track in tracks if track.person})

    def reload_person(track: T) -> T:
        if track.person is None:
            return track
        if (person := people.get(track.person.pk)) and not person.has_expired:
            return replace(track, person=person)
        return replace(track, decision="uncertain", person=None, decided_at=None)

    return list(map(reload_person, tracks))


def hide_unmatched_scores[T: TrackSummary](principal: Principal, tracks: Iterable[T]) -> list[T]:
    """The score of a non-match would guide an `identify` key's search for an enrolled face."""
    may_see_scores = principal.has_role("enroll")
    return [
        track if track.person or may_see_scores else replace(track, score=None) for track in tracks
    ]


def _get_liveness(track: Track) -> Liveness | None:
    return track.liveness.judgment if track.liveness else None


def _build_results(tracks: Iterable[Track], people: dict[int, Person]) -> list[TrackResult]:
    return [
        TrackResult(
            track.start,
            track.end,
            track.decision,
            people.get(track.label or 0),
            track.score,
            track.decided_at,
            track.detections,
            _get_liveness(track),
            track.id,
            track.face,
            track.best_observation,
        )
        for track in tracks
        if track.best_observation
    ]
