"""Follows a collection's outbox. An idle subscription holds no thread or database connection."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from anyio import to_thread

from faceroll.domain import CollectionReference, Event, Notification
from faceroll.errors import ServiceError
from faceroll.events.outbox_watcher import OutboxWatcher
from faceroll.storage.session import Storage
from faceroll_core.matching.decision import Decision

BATCH_SIZE = 100
IDLE_INTERVAL_S = 5.0
# Far below the connection limit, which cannot evict a stream to admit a request.
MAX_SUBSCRIPTIONS = 200


@dataclass(frozen=True)
class StreamFilter:
    person_id: str | None
    source: str | None
    decision: Decision | None
    since: datetime | None

    def matches(self, event: Event) -> bool:
        return (
            self.person_id in (None, event.person and event.person.id)
            and self.source in (None, event.source)
            and self.decision in (None, event.decision)
            and (self.since is None or event.time >= self.since)
        )


@dataclass(frozen=True)
class Subscription:
    collection_pk: int
    filters: StreamFilter
    start_pk: int  # exclusive


class EventStreamService:
    def __init__(self, storage: Storage, watcher: OutboxWatcher) -> None:
        self._storage = storage
        self._watcher = watcher
        self._subscription_count = 0

    def create_subscription(
        self, reference: CollectionReference, filters: StreamFilter, after_pk: int | None
    ) -> Subscription:
        """Start after `after_pk`, else at `filters.since`, else with the next notification."""
        self._check_capacity()
        with self._storage.read() as session:
            collection_pk = session.collections.get(reference).pk
            start_pk = session.outbox.get_last_pk(collection_pk)
            if after_pk is None and filters.since:
                first_pk = session.outbox.find_first_pk_since(collection_pk, filters.since)
                after_pk = first_pk - 1 if first_pk else None
        if after_pk is not None:  # it is past the end if the database was restored from a backup
            start_pk = min(after_pk, start_pk)
        return Subscription(collection_pk, filters, start_pk)

    async def iter_batches(self, subscription: Subscription) -> AsyncGenerator[list[Notification]]:
        """Yield the matching notifications, and an empty list after each idle interval."""
        loop, outbox_changed = asyncio.get_running_loop(), asyncio.Event()

        def handle_outbox_change(collection_pks: set[int]) -> None:
            if subscription.collection_pk in collection_pks:
                with suppress(RuntimeError):  # the loop is closed
                    loop.call_soon_threadsafe(outbox_changed.set)

        self._check_capacity()
        self._subscription_count += 1
        self._watcher.add_listener(handle_outbox_change)
        try:
            after_pk = subscription.start_pk
            while True:
                outbox_changed.clear()
                batch = await to_thread.run_sync(
                    self._read_batch, subscription.collection_pk, after_pk
                )
                after_pk = batch[-1].pk if batch else after_pk
                yield [item for item in batch if subscription.filters.matches(item.event)]
                if len(batch) < BATCH_SIZE:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(outbox_changed.wait(), IDLE_INTERVAL_S)
        finally:
            self._subscription_count -= 1
            self._watcher.remove_listener(handle_outbox_change)

    def _check_capacity(self) -> None:
        if self._subscription_count >= MAX_SUBSCRIPTIONS:
            detail = f"This process already serves {MAX_SUBSCRIPTIONS} event streams. Retry later."
            raise ServiceError("overloaded", detail)

    def _read_batch(self, collection_pk: int, after_pk: int) -> list[Notification]:
        with self._storage.read() as session:
            session.collections.get(CollectionReference.from_pk(collection_pk))  # raises if deleted
            return session.outbox.list_after(collection_pk, after_pk, BATCH_SIZE)
