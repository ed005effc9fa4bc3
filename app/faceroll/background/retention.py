"""Erases the people whose expiry or retention period has passed."""

import logging
import time
from collections.abc import Sequence

from faceroll.domain import Actor, Collection, CollectionReference
from faceroll.errors import ServiceError
from faceroll.runtime.activity import ActivityRecorder
from faceroll.storage.session import Storage

CHECK_INTERVAL_S = 0.5
BATCH_SIZE = 500
RETENTION_ACTOR = Actor(None, "retention")

log = logging.getLogger(__name__)


class RetentionJob:
    def __init__(self, storage: Storage, activity: ActivityRecorder) -> None:
        self._storage = storage
        self._activity = activity
        self._next_run_time = 0.0

    def run_step(self, collections: Sequence[Collection], *, is_leader: bool) -> None:
        """Every process stores its matches first, so that nobody who was just seen is erased."""
        if time.monotonic() < self._next_run_time:
            return
        self._next_run_time = time.monotonic() + CHECK_INTERVAL_S
        try:
            self._activity.store_matches()
            for collection in collections if is_leader else ():
                self._erase_expired(collection)
        except ServiceError:
            log.exception("retention failed and will be retried")

    def _erase_expired(self, collection: Collection) -> None:
        with self._storage.read() as session:
            if not session.people.list_expired(collection, 1):
                return
        with self._storage.edit_collection(CollectionReference.from_pk(collection.pk)) as (
            session,
            collection,
        ):
            people = session.people.list_expired(collection, BATCH_SIZE)
            session.erase_people(people, "person.expired", RETENTION_ACTOR)
