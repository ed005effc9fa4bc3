"""Reading and deleting events."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from faceroll.domain import CollectionReference, Event, EventFilter, Page
from faceroll.errors import ServiceError
from faceroll.services.pagination import MAX_PK_DIGITS, build_page, decode_cursor, make_cursor_error
from faceroll.storage.session import Storage


class EventService:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def list_events(
        self,
        reference: CollectionReference,
        person_id: str | None,
        filters: EventFilter,
        limit: int,
        cursor: str | None,
    ) -> Page[Event]:
        with self._storage.read() as session:
            collection_pk = session.collections.get(reference).pk
            if person_id is not None:
                if not (person := session.people.find_by_id(collection_pk, person_id)):
                    return Page([], 0, None)
                filters = replace(filters, person_pk=person.pk)
            events = session.events.list_page(
                collection_pk, filters, _parse_cursor(cursor), limit + 1
            )
            total = session.events.count(collection_pk, filters)
        return build_page(
            events, limit, total, lambda event: f"{event.time.isoformat()} {event.pk}"
        )

    def get_event(self, reference: CollectionReference, event_id: str) -> Event:
        with self._storage.read() as session:
            return session.events.get_by_id(session.collections.get(reference).pk, event_id)

    def get_image(self, reference: CollectionReference, event_id: str) -> bytes:
        pk = self.get_event(reference, event_id).pk
        with self._storage.read() as session:
            if face := session.events.find_faces([pk]).get(pk):
                return face.chip.jpeg
        raise make_no_image_error()

    def delete_event(self, reference: CollectionReference, event_id: str) -> None:
        with self._storage.edit_collection(reference) as (session, collection):
            event = session.events.get_by_id(collection.pk, event_id)
            session.events.delete([event.pk])
            session.erasures.add(None)
            person_id = event.person.id if event.person else None
            session.audit.add(
                "event.deleted", reference.actor, collection.pk, [person_id], event.id
            )


def make_no_image_error() -> ServiceError:
    detail = "This event has no image. A face without a match is kept for unknown_retention_days."
    return ServiceError("not_found", detail)


def _parse_cursor(cursor: str | None) -> tuple[datetime, int] | None:
    if not (text := decode_cursor(cursor)):
        return None
    with suppress(ValueError):
        time, pk = text.split()
        if len(pk) <= MAX_PK_DIGITS:
            return datetime.fromisoformat(time), int(pk)
    raise make_cursor_error()
