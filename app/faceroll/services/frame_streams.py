"""Tracks faces through frames that a client uploads one by one, such as a webcam's."""

import logging
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from faceroll.errors import ServiceError
from faceroll.runtime.worker_pool import WorkerPool
from faceroll.services.face_selection import ImageLoader
from faceroll.services.probes import ProbeProcessor, RecognitionRequest
from faceroll.services.tracking import (
    TrackingService,
    TrackingSession,
    TrackResult,
    hide_unmatched_scores,
)
from faceroll_core.imaging.pyramid import ImagePyramid
from faceroll_core.liveness.decision import LivenessMode
from faceroll_core.tracking.frame import StillFrame
from faceroll_core.tracking.tracker import TrackerOptions

IDLE_TIMEOUT_S = 4.0
EXPIRY_INTERVAL_S = 1.0
MAX_STREAMS_PER_KEY = 32
MAX_STREAMS = 256
# A replica receives only some frames, and may miss that one face replaced another.
TRACKER_OPTIONS = TrackerOptions(keeps_detections=False, checks_every_name=True)

logger = logging.getLogger(__name__)


class _StreamKey(NamedTuple):
    api_key_id: str | None  # None for the configured admin key
    collection_pk: int
    source: str | None
    liveness: LivenessMode | None
    stream_id: str


@dataclass
class _Stream:
    session: TrackingSession
    last_frame_time: float
    lock: threading.Lock = field(default_factory=threading.Lock)
    pending_frame_count: int = 0


@dataclass(frozen=True)
class FrameResult:
    image: ImagePyramid  # closed once the result is returned: only its size is usable
    tracks: list[TrackResult]  # largest first
    notice: str | None


class FrameStreamService:
    def __init__(
        self,
        tracking: TrackingService,
        probes: ProbeProcessor,
        workers: WorkerPool,
        images: ImageLoader,
    ) -> None:
        self._tracking = tracking
        self._probes = probes
        self._workers = workers
        self._images = images
        self._streams: dict[_StreamKey, _Stream] = {}
        self._lock = threading.Lock()  # guards `_streams`, and their times and counts
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run_expiry, name="stream-expiry", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Call it after the workers stop and before the recorder does, to record open tracks."""
        self._stopping.set()
        self._thread.join()
        self._finish_idle_streams(0)

    async def identify_frame(
        self, request: RecognitionRequest, stream_id: str, data: bytes
    ) -> FrameResult:
        def identify() -> FrameResult:
            with self._images.open_image(data) as image:
                stream = self._acquire_stream(request, stream_id)
                try:
                    with stream.lock:
                        update = stream.session.process_frame(StillFrame(time.monotonic(), image))
                finally:
                    self._release_stream(stream)
            tracks = sorted(update.visible_tracks, key=_compute_area, reverse=True)
            tracks = hide_unmatched_scores(request.principal, tracks)
            return FrameResult(image, tracks, stream.session.notice)

        return await self._workers.run(identify)

    def _acquire_stream(self, request: RecognitionRequest, stream_id: str) -> _Stream:
        principal, collection_pk = request.principal, self._probes.load_gallery(request)[0].pk
        source = principal.resolve_source(request.source)
        key = _StreamKey(principal.actor.key_id, collection_pk, source, request.liveness, stream_id)
        with self._lock:
            if key not in self._streams:
                self._check_capacity(key.api_key_id)
                # With `pk`, a rename cannot move the stream's tracks to another collection.
                request = replace(request, collection=replace(request.collection, pk=collection_pk))
                session = self._tracking.open_session(request, TRACKER_OPTIONS)
                self._streams[key] = _Stream(session, time.monotonic())
            self._streams[key].pending_frame_count += 1
            return self._streams[key]

    def _release_stream(self, stream: _Stream) -> None:
        with self._lock:
            stream.pending_frame_count -= 1
            stream.last_frame_time = time.monotonic()

    def _check_capacity(self, api_key_id: str | None) -> None:
        if sum(key.api_key_id == api_key_id for key in self._streams) >= MAX_STREAMS_PER_KEY:
            cause = f"This key has {MAX_STREAMS_PER_KEY} open streams"
        elif len(self._streams) >= MAX_STREAMS:
            cause = f"The server has {MAX_STREAMS} open streams"
        else:
            return
        advice = f"Reuse one `stream` per camera; it closes after {IDLE_TIMEOUT_S:g} s idle."
        raise ServiceError("overloaded", f"{cause}, the maximum. {advice}")

    def _run_expiry(self) -> None:
        while not self._stopping.wait(EXPIRY_INTERVAL_S):
            self._finish_idle_streams(IDLE_TIMEOUT_S)

    def _finish_idle_streams(self, timeout_s: float) -> None:
        with self._lock:
            idle_streams = [
                self._streams.pop(key)
                for key, stream in list(self._streams.items())
                if not stream.pending_frame_count
                and time.monotonic() - stream.last_frame_time >= timeout_s
            ]
        for stream in idle_streams:
            try:
                with suppress(ServiceError):  # the collection was deleted, or is unavailable
                    stream.session.finish_tracks()
            except Exception:
                logger.exception("Finishing a stream's tracks failed")


def _compute_area(track: TrackResult) -> int:
    return track.face.box.width * track.face.box.height
