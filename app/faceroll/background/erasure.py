"""Removes deleted data from the database's files, once no checkpoint holds it."""

import logging
import time
from collections.abc import Mapping, Sequence

from faceroll.background.model_updater import ModelUpdater
from faceroll.domain import Erasure
from faceroll.errors import StorageError
from faceroll.storage.page_scrubber import DatabaseBusyError, PageScrubber
from faceroll.storage.session import Storage

RETRY_DELAY_S = 1.0
# Inserts leave stale copies in index pages. Scrubbing those after this many changes bounds what
# one deletion has to write, at any gallery size.
INDEX_SCRUB_INTERVAL = 5000

log = logging.getLogger(__name__)


class ErasureJob:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._scrubber = PageScrubber(storage.database)
        self._next_run_time = 0.0
        self._scrubbed_change_count = 0

    def run_step(
        self, erasures: Sequence[Erasure], updaters: Mapping[int, ModelUpdater], change_count: int
    ) -> None:
        """`change_count` is the sum of the collections' change log sequences."""
        ready_pks = [
            erasure.pk
            for erasure in erasures
            if erasure.collection_pk is None
            or erasure.collection_pk not in updaters
            or erasure.pk in updaters[erasure.collection_pk].applied_erasure_pks
        ]
        is_index_scrub_due = change_count - self._scrubbed_change_count >= INDEX_SCRUB_INTERVAL
        start_time = time.monotonic()
        if not (ready_pks or is_index_scrub_due) or start_time < self._next_run_time:
            return
        try:
            self._scrubber.scrub(indexes_only=not ready_pks)
            self._scrubbed_change_count = change_count
            if ready_pks:
                with self._storage.write() as session:
                    session.erasures.delete(ready_pks)
        except DatabaseBusyError:
            pass  # retried in a later step
        except StorageError, OSError:
            log.exception("erasure failed and will be retried")
            self._next_run_time = time.monotonic() + RETRY_DELAY_S
        # A scan delays learning, so it may use at most half of the time.
        self._next_run_time = max(self._next_run_time, 2 * time.monotonic() - start_time)
