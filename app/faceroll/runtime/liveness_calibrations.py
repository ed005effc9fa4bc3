"""Each process's cache of the liveness calibrations that it has fitted from stored examples."""

import threading
import time
from dataclasses import dataclass
from datetime import datetime

from faceroll.storage.repositories.liveness import ExamplesVersion
from faceroll.storage.session import Storage
from faceroll_core.liveness.examples import ExampleSet
from faceroll_core.liveness.validation import CalibrationReport, calibrate_source

MAX_CACHED_SOURCES = 128  # each takes up to 3 MB
EVICTION_INTERVAL_S = 1.0


@dataclass(frozen=True)
class CalibratedSource:
    source: str
    version: ExamplesVersion
    report: CalibrationReport
    updated_at: datetime  # of the newest example


class CalibrationCache:
    """Thread-safe."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._entries: dict[tuple[int, str], CalibratedSource] = {}
        self._lock = threading.Lock()
        self._next_eviction_time = 0.0

    def find_source(self, collection_pk: int, source: str) -> CalibratedSource | None:
        """Return None if it has no examples. It is refitted if any process has changed them."""
        key = collection_pk, source
        with self._storage.read() as session:
            version = session.liveness.get_version(*key)
        entry = self._entries.get(key)
        if (entry.version == version) if entry else not version.example_count:
            return entry
        with self._lock:
            entry = self._entries.get(key)
            if entry and entry.version == version:
                return entry
            self._entries.pop(key, None)
            if entry := self._fit_source(*key):
                self._entries[key] = entry
            if len(self._entries) > MAX_CACHED_SOURCES:
                del self._entries[next(iter(self._entries))]
            return entry

    def evict_stale_entries(self) -> None:
        """A fitted model holds its examples' features, so it must not outlast their erasure."""
        if not self._entries or time.monotonic() < self._next_eviction_time:
            return
        self._next_eviction_time = time.monotonic() + EVICTION_INTERVAL_S
        with self._lock, self._storage.read() as session:
            self._entries = {
                key: entry
                for key, entry in self._entries.items()
                if entry.version == session.liveness.get_version(*key)
            }

    def _fit_source(self, collection_pk: int, source: str) -> CalibratedSource | None:
        with self._storage.read() as session:
            stored = session.liveness.list_examples(collection_pk, source)
        if not stored:
            return None
        report = calibrate_source(ExampleSet.from_examples([item.example for item in stored]))
        version = ExamplesVersion(len(stored), stored[-1].pk)
        return CalibratedSource(source, version, report, stored[-1].created_at)
