"""Events, and the best face of each. An event's time is its row's `created_at`."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import batched
from typing import Any

import numpy as np
import sqlalchemy as sa

from faceroll.domain import (
    MAX_EVENT_DURATION,
    MAX_VISIT_DURATION,
    Event,
    EventFace,
    EventFilter,
    PersonSummary,
    Presence,
)
from faceroll.errors import ServiceError
from faceroll.storage.repositories.base import QUERY_BATCH_SIZE, Repository, Row, to_utc
from faceroll.storage.repositories.embeddings import STORED_DTYPE
from faceroll.storage.repositories.samples import decode_box_and_quality, encode_box_and_quality
from faceroll.storage.repositories.unknowns import UnknownRepository
from faceroll.storage.tables import event_faces, events, people
from faceroll_core.liveness.decision import Liveness
from faceroll_core.pipeline import EncodedChip

MAX_COUNTED_EVENTS = 10_000  # a count takes time in proportion to its result

SELECT_EVENTS = sa.select(
    events,
    people.c.id.label("person_id"),
    people.c.name.label("person_name"),
    people.c.external_id,
    sa.exists().where(event_faces.c.event_key == events.c.key).label("has_image"),
).outerjoin(people, people.c.key == events.c.person_key)
_SELECT_IN_COLLECTION = SELECT_EVENTS.where(
    events.c.collection_key == sa.bindparam("collection_pk")
)
_SELECT_BY_ID = _SELECT_IN_COLLECTION.where(events.c.id == sa.bindparam("id"))
# '+ ""' disables the source index, so that the narrow range of end times is scanned.
_SELECT_OPEN = _SELECT_IN_COLLECTION.where(
    events.c.end_time > sa.bindparam("after"), events.c.source + "" == sa.bindparam("source")
)
_SELECT_BY_PKS = SELECT_EVENTS.where(events.c.key.in_(sa.bindparam("pks", expanding=True)))
_SELECT_FACES = sa.select(event_faces).where(
    event_faces.c.event_key.in_(sa.bindparam("pks", expanding=True))
)
_INSERT = sa.insert(events).returning(events.c.key, events.c.id)
_UPDATE = sa.update(events).where(events.c.key == sa.bindparam("pk"))
_INSERT_FACE = sa.insert(event_faces)
_DELETE_FACE = sa.delete(event_faces).where(event_faces.c.event_key == sa.bindparam("pk"))


class EventRepository(Repository):
    """Its writes keep `unknown_faces` equal to the stored faces of events without a person."""

    def __init__(self, connection: sa.Connection) -> None:
        super().__init__(connection)
        self._unknowns = UnknownRepository(connection)

    def get_by_id(self, collection_pk: int, event_id: str) -> Event:
        if row := self._find_row(_SELECT_BY_ID, collection_pk=collection_pk, id=event_id):
            return to_event(row)
        raise ServiceError("event_not_found", "No event in this collection has this id.")

    def find_by_pks(self, pks: Iterable[int]) -> dict[int, Event]:
        return {row.key: to_event(row) for row in self._execute(_SELECT_BY_PKS, {"pks": list(pks)})}

    def list_open(self, collection_pk: int, source: str, after: datetime) -> list[Event]:
        """Return the source's events that end after `after`, and may grow longer."""
        parameters = {"collection_pk": collection_pk, "source": source, "after": after}
        all_events = map(to_event, self._execute(_SELECT_OPEN, parameters))
        return [event for event in all_events if event.end_time < event.time + MAX_VISIT_DURATION]

    def list_page(
        self,
        collection_pk: int,
        filters: EventFilter,
        before: tuple[datetime, int] | None = None,
        limit: int | None = None,
    ) -> list[Event]:
        """Return events, newest first. `before` is the time and pk of the previous page's last."""
        query = SELECT_EVENTS.where(*_build_conditions(collection_pk, filters))
        if before:
            time = events.c.created_at
            query = query.where(time <= before[0], (time < before[0]) | (events.c.key < before[1]))
        query = query.order_by(events.c.created_at.desc(), events.c.key.desc()).limit(limit)
        return [to_event(row) for row in self._execute(query)]

    def count(self, collection_pk: int, filters: EventFilter) -> int:
        query = sa.select(events.c.key).where(*_build_conditions(collection_pk, filters))
        rows = query.limit(MAX_COUNTED_EVENTS).subquery()
        return self._execute(sa.select(sa.func.count()).select_from(rows)).scalar_one()

    def summarize_presence(
        self, person_pks: list[int], start: datetime, end: datetime, source: str | None
    ) -> dict[int, Presence]:
        """Summarize the events that overlap [start, end), with times clipped to it."""
        time, end_time = events.c.created_at, events.c.end_time
        query = (
            sa.select(
                events.c.person_key, sa.func.min(time), sa.func.max(end_time), sa.func.count()
            )
            .where(events.c.person_key.in_(person_pks), end_time >= start, time < end)
            .where(time > start - MAX_EVENT_DURATION)
            .group_by(events.c.person_key)
        )
        if source is not None:
            query = query.where(events.c.source == source)
        return {
            pk: Presence(
                max(to_utc(first), start), min(to_utc(last), end - timedelta.resolution), count
            )
            for pk, first, last, count in self._execute(query)
        }

    def add(self, event: Event) -> tuple[int, str]:
        """Return the new pk and id."""
        values = {
            "collection_key": event.collection_pk,
            "source": event.source,
            **_build_columns(event),
        }
        row = self._execute(_INSERT, values).one()
        return row.key, row.id

    def save(self, event: Event) -> None:
        self._execute(_UPDATE, {"pk": event.pk, **_build_columns(event)})
        if event.person:
            self._unknowns.remove_face(event.pk)
        elif event.has_image:
            self._unknowns.enqueue_face(event.pk)

    def move_all(self, source_person_pk: int, target_person_pk: int) -> None:
        for column in ("person_key", "candidate_key"):
            statement = sa.update(events).where(events.c[column] == source_person_pk)
            self._execute(statement.values({column: target_person_pk}))

    def delete(self, pks: Iterable[int]) -> None:
        self._execute(sa.delete(events).where(events.c.key.in_(list(pks))))

    def list_expired(self, collection_pk: int, before: datetime, limit: int) -> list[int]:
        query = sa.select(events.c.key).filter_by(collection_key=collection_pk)
        return list(self._execute(query.where(events.c.end_time < before).limit(limit)).scalars())

    def list_expired_faces(self, collection_pk: int, before: datetime, limit: int) -> list[int]:
        """Return the pks of events without a match that still have a face."""
        query = (
            sa.select(events.c.key)
            .join(event_faces)
            .where(
                events.c.person_key.is_(None),
                events.c.created_at < before,
                events.c.collection_key + 0 == collection_pk,
            )
        )
        return list(self._execute(query.limit(limit)).scalars())

    def iter_ids_with_faces(self, collection_pk: int) -> Iterator[tuple[int, str]]:
        """Yield the pk and id of each event that has a stored face."""
        query = sa.select(*events.c["key", "id"]).filter_by(collection_key=collection_pk)
        for row in self._execute(query.join(event_faces)):
            yield row.key, row.id

    def find_faces(self, pks: Iterable[int]) -> dict[int, EventFace]:
        return {
            row.event_key: _to_face(row)
            for batch_pks in batched(pks, QUERY_BATCH_SIZE, strict=False)
            for row in self._execute(_SELECT_FACES, {"pks": batch_pks})
        }

    def set_face(self, pk: int, face: EventFace) -> None:
        cluster_id = self._unknowns.find_cluster_id(pk)
        self.delete_faces([pk])
        values = {
            "event_key": pk,
            **encode_box_and_quality(face.box, face.quality),
            "aligned_by": face.chip.aligned_by,
            "landmarks": face.chip.landmarks.tolist(),
            "jpeg": face.chip.jpeg,
            "fingerprint": face.fingerprint,
            "embedding": face.embedding.astype(STORED_DTYPE).tobytes(),
        }
        self._execute(_INSERT_FACE, values)
        self._unknowns.enqueue_face(pk, cluster_id)

    def delete_faces(self, pks: Iterable[int]) -> None:
        if parameters := [{"pk": pk} for pk in pks]:
            self._execute(_DELETE_FACE, parameters)


def to_event(row: Row) -> Event:
    person = None
    if row.person_key is not None:
        person = PersonSummary(
            pk=row.person_key, id=row.person_id, name=row.person_name, external_id=row.external_id
        )
    return Event(
        pk=row.key,
        id=row.id,
        collection_pk=row.collection_key,
        time=to_utc(row.created_at),
        end_time=to_utc(row.end_time),
        source=row.source,
        decision=row.decision,
        person=person,
        candidate_pk=row.candidate_key,
        score=row.score,
        has_image=row.has_image,
        liveness=row.liveness_result and Liveness(row.liveness_result, row.liveness_score),
    )


def _build_columns(event: Event) -> dict[str, Any]:
    return {
        "created_at": event.time,
        "end_time": event.end_time,
        "decision": event.decision,
        "person_key": event.person.pk if event.person else None,
        "candidate_key": event.candidate_pk,
        "score": event.score,
        "liveness_result": event.liveness.result if event.liveness else None,
        "liveness_score": event.liveness.score if event.liveness else None,
    }


def _build_conditions(collection_pk: int, filters: EventFilter) -> list[sa.ColumnElement[bool]]:
    # A person belongs to one collection, and their index is the more selective.
    conditions = [
        events.c.collection_key == collection_pk
        if filters.person_pk is None
        else events.c.person_key == filters.person_pk
    ]
    if filters.source is not None:
        conditions.append(events.c.source == filters.source)
    if filters.decision is not None:
        conditions.append(events.c.decision == filters.decision)
    if filters.since is not None:
        conditions.append(events.c.created_at >= filters.since)
    if filters.until is not None:
        conditions.append(events.c.created_at < filters.until)
    return conditions


def _to_face(row: Row) -> EventFace:
    chip = EncodedChip(row.jpeg, np.array(row.landmarks, np.float32), row.aligned_by)
    embedding = np.frombuffer(row.embedding, STORED_DTYPE)
    return EventFace(*decode_box_and_quality(row), chip, row.fingerprint, embedding)
