"""Deletes expired events, and the expired faces of events without a match."""

import logging
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from faceroll.domain import Collection, CollectionReference, CollectionSettings
from faceroll.errors import ServiceError
from faceroll.storage.session import Storage

BATCH_SIZE = 200  # rows in one transaction, so that an enrollment waits only briefly
# Each sweep ends with a scan of the SQLite file, so sweeps are rare unless the period is short.
SWEEP_INTERVAL_FRACTION = 0.01
MIN_SWEEP_INTERVAL_S, MAX_SWEEP_INTERVAL_S = 1, 3600

log = logging.getLogger(__name__)


class EventRetentionJob:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        # By collection pk: when its last sweep ended, and under which settings.
        self._last_sweeps: dict[int, tuple[float, CollectionSettings]] = {}

    def run_step(self, collections: Sequence[Collection]) -> bool:
        """Delete one batch in each collection that is due. Return whether more may remain."""
        has_more_work = False
        for collection in filter(self._is_due, collections):
            try:
                if self._delete_batch(collection):
                    has_more_work = True
                    continue
            except ServiceError:
                log.exception("event retention failed and will be retried")
            self._last_sweeps[collection.pk] = time.monotonic(), collection.settings
        return has_more_work

    def _is_due(self, collection: Collection) -> bool:
        sweep_time, settings = self._last_sweeps.get(collection.pk, (0, None))
        if settings is None or settings != collection.settings:
            return True
        days = min(settings.event_retention_days, settings.unknown_retention_days or float("inf"))
        interval_s = SWEEP_INTERVAL_FRACTION * timedelta(days=days).total_seconds()
        interval_s = min(max(interval_s, MIN_SWEEP_INTERVAL_S), MAX_SWEEP_INTERVAL_S)
        return time.monotonic() >= sweep_time + interval_s

    def _delete_batch(self, collection: Collection) -> bool:
        now, settings = datetime.now(UTC), collection.settings
        with self._storage.read() as session:
            cutoff = now - timedelta(days=settings.event_retention_days)
            event_pks = session.events.list_expired(collection.pk, cutoff, BATCH_SIZE)
            cutoff = now - timedelta(days=settings.unknown_retention_days)
            face_pks = (
                []
                if event_pks
                else session.events.list_expired_faces(collection.pk, cutoff, BATCH_SIZE)
            )
        if not (event_pks or face_pks):
            return False
        with self._storage.edit_collection(CollectionReference.from_pk(collection.pk)) as (
            session,
            _,
        ):
            session.events.delete(event_pks)
            unmatched_events = session.events.find_by_pks(face_pks).values()
            session.events.delete_faces(event.pk for event in unmatched_events if not event.person)
            session.erasures.add(None)
        return True
