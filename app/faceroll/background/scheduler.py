"""The background thread. Every process refreshes its galleries; the leader also runs the jobs."""

import logging
import threading
import time
from collections.abc import Iterator

from faceroll.background.erasure import ErasureJob
from faceroll.background.event_retention import EventRetentionJob
from faceroll.background.model_updater import ModelUpdater
from faceroll.background.retention import RetentionJob
from faceroll.background.retraining import run_retrain_job
from faceroll.runtime.activity import ActivityRecorder
from faceroll.runtime.gallery_cache import GalleryCache
from faceroll.runtime.liveness_calibrations import CalibrationCache
from faceroll.runtime.profiles import ProfileManager
from faceroll.storage.leader_election import create_leader_lock
from faceroll.storage.session import Storage

POLL_INTERVAL_S = 0.15
# With no write for IDLE_AFTER_S, only another replica or the clock can cause work.
IDLE_AFTER_S, IDLE_POLL_INTERVAL_S = 2.0, 1.0
RETRY_DELAY_S = 1.0

log = logging.getLogger(__name__)


class Scheduler:
    """Runs one short step of each job per iteration, so that no job delays the others."""

    def __init__(
        self,
        storage: Storage,
        profiles: ProfileManager,
        galleries: GalleryCache,
        calibrations: CalibrationCache,
        activity: ActivityRecorder,
    ) -> None:
        self.is_leader = False
        self.galleries_loaded = threading.Event()
        self._storage = storage
        self._profiles = profiles
        self._galleries = galleries
        self._calibrations = calibrations
        self._leader_lock = create_leader_lock(storage.database)
        self._updaters: dict[int, ModelUpdater] = {}
        self._erasure_job = ErasureJob(storage)
        self._retention_job = RetentionJob(storage, activity)
        self._event_retention_job = EventRetentionJob(storage)
        self._retrain_steps: Iterator[None] | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="scheduler", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
        self._leader_lock.release()

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                if not self._run_iteration():
                    self._wait_for_work()
            except Exception:
                log.exception("background iteration failed and will be retried")
                self._retrain_steps = None
                self._stopping.wait(RETRY_DELAY_S)

    def _wait_for_work(self) -> None:
        deadline = time.monotonic() + IDLE_POLL_INTERVAL_S
        while not self._stopping.wait(POLL_INTERVAL_S):
            now = time.monotonic()
            if now >= deadline or now < self._storage.last_write_time + IDLE_AFTER_S:
                return

    def _run_iteration(self) -> bool:
        """Return whether more work is ready."""
        with self._storage.read() as session:
            # Erasures are read first, so the collections are at least as new as those deletions.
            erasures = session.erasures.list_all()
            collections = session.collections.list_all()
            self._galleries.refresh_all(session, collections)
        self.galleries_loaded.set()
        self._calibrations.evict_stale_entries()
        self._profiles.embedders.synchronize_target(collections)

        self.is_leader = self._leader_lock.try_acquire()
        self._retention_job.run_step(collections, is_leader=self.is_leader)
        if not self.is_leader:
            self._updaters, self._retrain_steps = {}, None
            return False
        self._updaters = {
            collection.pk: self._updaters.get(collection.pk)
            or ModelUpdater(self._storage, self._profiles, self._galleries)
            for collection in collections
        }
        has_more_work = False
        for collection in collections:
            erasure_pks = {e.pk for e in erasures if e.collection_pk == collection.pk}
            has_more_work |= self._updaters[collection.pk].run_step(collection, erasure_pks)
        # A sweep's batches share the one scrub that follows them.
        if self._event_retention_job.run_step(collections):
            erasures, has_more_work = [e for e in erasures if e.collection_pk is not None], True
        change_count = sum(collection.version.sequence for collection in collections)
        self._erasure_job.run_step(erasures, self._updaters, change_count)
        return self._run_retrain_step() or has_more_work

    def _run_retrain_step(self) -> bool:
        if self._retrain_steps is None:
            with self._storage.read() as session:
                job = session.jobs.find_next_unfinished()
            if job is None or job.collection_pk not in self._updaters:
                return False
            updater = self._updaters[job.collection_pk]
            self._retrain_steps = run_retrain_job(self._storage, self._galleries, updater, job)
        try:
            next(self._retrain_steps)
        except StopIteration:
            self._retrain_steps = None
        return True
