"""Each person's first and last time on each local day, from their matched events."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

from faceroll.domain import CollectionReference, Page, Person, Presence
from faceroll.errors import ServiceError
from faceroll.services.pagination import build_page, decode_cursor, make_cursor_error
from faceroll.storage.session import Session, Storage

MAX_DAY_COUNT = 366
MAX_UNPAGED_ITEMS = 1_000_000
PERSON_BATCH_SIZE = 2000


@dataclass(frozen=True)
class AttendanceQuery:
    first_day: date
    last_day: date
    timezone: ZoneInfo
    source: str | None

    def list_days(self) -> list[date]:
        day_count = (self.last_day - self.first_day).days + 1
        if not 1 <= day_count <= MAX_DAY_COUNT:
            detail = f"since to until must span 1 to {MAX_DAY_COUNT} days, got {day_count}."
            raise ServiceError("invalid_request", detail)
        return [self.first_day + timedelta(days=index) for index in range(day_count)]

    def get_day_start(self, day: date) -> datetime:
        """Where daylight saving skips midnight, this is the instant of the change."""
        return datetime.combine(day, time(), self.timezone).astimezone(UTC)


@dataclass(frozen=True)
class AttendanceItem:
    person: Person
    date: date
    presence: Presence | None  # None if absent


class AttendanceService:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def list_page(
        self, reference: CollectionReference, query: AttendanceQuery, limit: int, cursor: str | None
    ) -> Page[AttendanceItem]:
        """Return items by day, then by name."""
        days, (cursor_day, _, after_key) = query.list_days(), decode_cursor(cursor).partition(" ")
        remaining_days = [day for day in days if day.isoformat() >= cursor_day]
        if cursor and cursor_day not in map(date.isoformat, days):
            raise make_cursor_error()
        with self._storage.read() as session:
            pk = session.collections.get(reference).pk
            all_items = _iter_items(session, pk, query, remaining_days, after_key, limit + 1)
            items = list(islice(all_items, limit + 1))
            total = len(days) * session.people.count(pk)
        return build_page(items, limit, total, lambda item: f"{item.date} {item.person.sort_key}")

    def list_all(
        self, reference: CollectionReference, query: AttendanceQuery
    ) -> Iterator[AttendanceItem]:
        days = query.list_days()
        with self._storage.edit_collection(reference) as (session, collection):
            if len(days) * session.people.count(collection.pk) > MAX_UNPAGED_ITEMS:
                detail = f"A CSV may have at most {MAX_UNPAGED_ITEMS} rows. Select fewer days."
                raise ServiceError("too_large", detail)
            session.audit.add("attendance.exported", reference.actor, collection.pk)
        with self._storage.read() as session:
            yield from _iter_items(session, collection.pk, query, days, "", PERSON_BATCH_SIZE)


def _iter_items(
    session: Session,
    collection_pk: int,
    query: AttendanceQuery,
    days: list[date],
    after_key: str,
    batch_size: int,
) -> Iterator[AttendanceItem]:
    """`after_key` applies to the first day."""
    for day in days:
        start, end = query.get_day_start(day), query.get_day_start(day + timedelta(days=1))
        while people := session.people.list_after(collection_pk, after_key, batch_size):
            pks = [person.pk for person in people]
            presences = session.events.summarize_presence(pks, start, end, query.source)
            yield from (AttendanceItem(person, day, presences.get(person.pk)) for person in people)
            after_key = people[-1].sort_key
        after_key = ""
