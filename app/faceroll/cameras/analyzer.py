"""Tracks the faces in one camera's newest frame, on threads that all cameras share."""

import logging
import threading
import time
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from uuid import uuid4, uuid5

from faceroll.cameras import errors
from faceroll.cameras.metrics import CameraMetrics
from faceroll.domain import SERVER_ACTOR, Camera, CameraSettings, CollectionReference
from faceroll.errors import ServiceError
from faceroll.services.api_keys import Principal
from faceroll.services.probes import RecognitionRequest
from faceroll.services.tracking import TrackingService, TrackingSession, TrackResult
from faceroll_core.tracking.motion import WHOLE_FRAME, Region
from faceroll_core.tracking.tracker import TrackerOptions
from faceroll_core.video.frames import DecodedFrame

TRACK_RETENTION_S = 60.0  # time to type a name
MAX_RETAINED_TRACKS = 100  # about 11 MB of chips

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CameraView:
    frame: DecodedFrame
    tracks: dict[str, TrackResult]  # by an id that no other session uses
    notice: str | None = None


class FrameAnalyzer:
    """Has at most one task on `executor`, whose FIFO queue therefore serves cameras in turn."""

    def __init__(
        self, camera: Camera, tracking: TrackingService, executor: Executor, metrics: CameraMetrics
    ) -> None:
        self.camera = camera  # replaced when its settings change
        self.view: CameraView | None = None
        self.error: str | None = None
        self._tracking = tracking
        self._executor = executor
        self._metrics = metrics
        self._session: TrackingSession | None = None
        self._session_settings: CameraSettings | None = None
        self._session_id = uuid4()
        self._lock = threading.Lock()
        self._pending: tuple[DecodedFrame, float] | None = None
        self._must_end_session = False
        self._is_scheduled = False
        self._recent_tracks: dict[str, tuple[TrackResult, float]] = {}  # oldest first

    def submit_frame(self, frame: DecodedFrame, arrival_time: float) -> None:
        with self._lock:
            if self._pending:
                self._metrics.dropped_frames.inc()
            self._pending = frame, arrival_time
            self._schedule_task()

    def end_stream(self) -> None:
        with self._lock:
            self._pending, self._must_end_session = None, True
            self._schedule_task()

    def find_track(self, track_id: str) -> TrackResult | None:
        with self._lock:
            return self._recent_tracks[track_id][0] if track_id in self._recent_tracks else None

    def forget_old_tracks(self) -> None:
        cutoff = time.monotonic() - TRACK_RETENTION_S
        with self._lock:
            items = list(self._recent_tracks.items())[-MAX_RETAINED_TRACKS:]
            self._recent_tracks = {id_: item for id_, item in items if item[1] > cutoff}

    def _schedule_task(self) -> None:
        if not self._is_scheduled and (self._pending or self._must_end_session):
            with suppress(RuntimeError):  # the process is stopping
                self._executor.submit(self._run_task)
                self._is_scheduled = True

    def _run_task(self) -> None:
        with self._lock:
            pending, self._pending = self._pending, None
            must_end_session, self._must_end_session = self._must_end_session, False
        settings, start_cpu_s = self.camera.settings, time.thread_time()
        try:
            if must_end_session or settings != self._session_settings:
                self._end_session()
            if pending:
                self._analyze_frame(settings, *pending)
        except Exception as error:
            self._handle_error(error)
        self._metrics.cpu_seconds.inc(time.thread_time() - start_cpu_s)
        with self._lock:
            self._is_scheduled = False
            self._schedule_task()

    def _end_session(self) -> None:
        session, self._session, self.view = self._session, None, None
        if session:
            session.finish_tracks()

    def _analyze_frame(
        self, settings: CameraSettings, frame: DecodedFrame, arrival_time: float
    ) -> None:
        if self._session is None:
            self._session = self._open_session(settings)
            self._session_settings, self._session_id = settings, uuid4()
        tracks = {
            str(uuid5(self._session_id, f"{track.id} {track.start}")): track
            for track in self._session.process_frame(frame).visible_tracks
        }
        now = time.monotonic()
        with self._lock:
            for track_id, track in tracks.items():
                self._recent_tracks.pop(track_id, None)
                self._recent_tracks[track_id] = track, now
        self.view, self.error = CameraView(frame, tracks, self._session.notice), None
        self._metrics.analyzed_frames.inc()
        self._metrics.lag_seconds.observe(now - arrival_time)

    def _open_session(self, settings: CameraSettings) -> TrackingSession:
        collection = CollectionReference.from_pk(self.camera.collection_pk)
        principal = Principal("enroll", SERVER_ACTOR, collection, settings.name, settings.liveness)
        region = WHOLE_FRAME
        if box := settings.region:
            region = Region(box.x, box.y, min(1, box.x + box.width), min(1, box.y + box.height))
        options = TrackerOptions(region, settings.min_face_size, keeps_detections=False)
        return self._tracking.open_session(RecognitionRequest(principal, collection), options)

    def _handle_error(self, error: Exception) -> None:
        """The camera fails only if the cause outlasts a frame: a database error may not."""
        self.view = None  # it would otherwise show the last frame's names until the error ends
        if not isinstance(error, ServiceError):
            if self.error != errors.INTERNAL_ERROR:
                log.error("tracking failed", exc_info=error, extra={"camera_id": self.camera.id})
            self._session, self.error = None, errors.INTERNAL_ERROR
        elif error.code in ("models_missing", "upgrading"):
            self.error = f"Faces cannot be identified: the collection's state is {error.code}."
