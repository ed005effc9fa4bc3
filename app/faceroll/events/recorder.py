"""Writes events on its own thread, so that no request waits for the database."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime

from faceroll.errors import ServiceError
from faceroll.events.visits import Frame, VisitTracker
from faceroll.storage.session import Storage

BATCH_INTERVAL_S = 0.05  # the frames of a busy source share one commit
IDLE_INTERVAL_S = 5.0
RETRY_DELAY_S = 1.0
MAX_QUEUED_FACES = 1000  # about 110 MB of chips, while the database is unavailable

log = logging.getLogger(__name__)


class EventRecorder:
    def __init__(self, storage: Storage, on_commit: Callable[[], None]) -> None:
        self.dropped_face_count = 0
        self._storage = storage
        self._on_commit = on_commit
        self._tracker = VisitTracker()
        self._frames: deque[Frame] = deque()
        self._queued_face_count = 0
        self._lock = threading.Lock()
        self._has_frames = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="event-recorder", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Store the queued frames first."""
        self._stopping.set()
        self._has_frames.set()
        self._thread.join()

    def submit_frame(self, frame: Frame) -> None:
        with self._lock:
            if self._queued_face_count >= MAX_QUEUED_FACES:
                self.dropped_face_count += len(frame.sightings)
                return
            self._queued_face_count += len(frame.sightings)
            self._frames.append(frame)
        self._has_frames.set()

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._has_frames.wait(IDLE_INTERVAL_S)
            self._has_frames.clear()
            if not self._store_queued_frames():
                self._has_frames.set()
                self._stopping.wait(RETRY_DELAY_S)
            self._tracker.forget_closed_events(datetime.now(UTC))
            self._stopping.wait(BATCH_INTERVAL_S)
        self._store_queued_frames()

    def _store_queued_frames(self) -> bool:
        """Return False if the database failed, in which case the frames stay queued."""
        with self._lock:
            frames = list(self._frames)
        if not frames:
            return True
        try:
            self._store_frames(frames)
        except Exception as error:
            log.exception("storing events failed")
            self._tracker.forget_all_events()
            if isinstance(error, ServiceError) and error.code != "internal_error":
                return False
        with self._lock:
            for _ in frames:
                self._queued_face_count -= len(self._frames.popleft().sightings)
        return True

    def _store_frames(self, frames: list[Frame]) -> None:
        with self._storage.write() as session:
            # Locks are taken in pk order, so that replicas cannot deadlock.
            collection_pks = sorted({frame.collection_pk for frame in frames})
            collections = {
                pk: session.collections.find_by_pk(pk, for_update=True) for pk in collection_pks
            }
            for frame in frames:
                if collection := collections[frame.collection_pk]:
                    self._tracker.store_frame(session, collection, frame)
        self._on_commit()
