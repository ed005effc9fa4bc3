"""Notes who was matched, for collections with a retention period, without delaying a request."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from faceroll.domain import Collection, Person
from faceroll.storage.session import Storage

# The stored time is this coarse, which bounds both the writes and what it reveals.
MAX_RESOLUTION = timedelta(hours=1)
RESOLUTION_FRACTION = 0.01  # of the retention period


class ActivityRecorder:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._pending_pks: set[int] = set()

    def record_matches(self, collection: Collection, people: Iterable[Person]) -> None:
        if days := collection.settings.person_retention_days:
            resolution = min(MAX_RESOLUTION, RESOLUTION_FRACTION * timedelta(days=days))
            cutoff = datetime.now(UTC) - resolution
            for person in people:
                if person.last_active_at is None or person.last_active_at < cutoff:
                    self._pending_pks.add(person.pk)

    def store_matches(self) -> None:
        if pks := self._pending_pks.copy():
            with self._storage.write() as session:
                session.people.mark_active(pks)
            self._pending_pks -= pks
