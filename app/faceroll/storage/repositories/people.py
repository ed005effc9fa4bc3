from collections.abc import Iterable, Sequence
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from itertools import batched
from typing import Any

import sqlalchemy as sa

from faceroll.domain import Collection, Consent, Origin, Person, PersonAttributes, PersonListItem
from faceroll.errors import ServiceError
from faceroll.names import build_match_key, build_search_key, casefold_name, has_control_characters
from faceroll.storage.repositories.base import QUERY_BATCH_SIZE, Repository, Row, to_utc
from faceroll.storage.tables import people, samples, tombstones

_SELECT_IN_COLLECTION = sa.select(people).filter_by(collection_key=sa.bindparam("collection_pk"))
_SELECT_BY_NAME = _SELECT_IN_COLLECTION.filter_by(match_key=sa.bindparam("match_key"))
_SELECT_BY_ID = _SELECT_IN_COLLECTION.filter_by(id=sa.bindparam("id"))
_SELECT_BY_EXTERNAL_ID = _SELECT_IN_COLLECTION.filter_by(external_id=sa.bindparam("id"))
_SELECT_BY_PKS = sa.select(people).where(people.c.key.in_(sa.bindparam("pks", expanding=True)))
_INSERT = sa.insert(people).returning(people)


class PersonRepository(Repository):
    def list_by_name(self, collection_pk: int, name: str) -> list[Person]:
        """Return the people whose name looks the same as `name`."""
        parameters = {"collection_pk": collection_pk, "match_key": build_match_key(name)}
        return [_to_person(row) for row in self._execute(_SELECT_BY_NAME, parameters)]

    def find_by_name(self, collection_pk: int, name: str) -> Person | None:
        return select_by_spelling(self.list_by_name(collection_pk, name), name)

    def get_by_name(self, collection_pk: int, name: str) -> Person:
        if person := self.find_by_name(collection_pk, name):
            return person
        raise make_person_not_found_error("name")

    def find_by_id(self, collection_pk: int, person_id: str) -> Person | None:
        row = self._find_row(_SELECT_BY_ID, collection_pk=collection_pk, id=person_id)
        return _to_person(row) if row else None

    def get_by_id(self, collection_pk: int, person_id: str) -> Person:
        if person := self.find_by_id(collection_pk, person_id):
            return person
        raise make_person_not_found_error("id")

    def find_by_external_id(self, collection_pk: int, external_id: str) -> Person | None:
        row = self._find_row(_SELECT_BY_EXTERNAL_ID, collection_pk=collection_pk, id=external_id)
        return _to_person(row) if row else None

    def find_by_pks(self, pks: Iterable[int]) -> dict[int, Person]:
        rows = self._execute(_SELECT_BY_PKS, {"pks": list(pks)})
        return {row.key: _to_person(row) for row in rows}

    def list_all(self, collection_pk: int) -> list[Person]:
        rows = self._execute(_SELECT_IN_COLLECTION, {"collection_pk": collection_pk})
        return [_to_person(row) for row in rows]

    def list_after(self, collection_pk: int, after_key: str, limit: int) -> list[Person]:
        query = _SELECT_IN_COLLECTION.where(people.c.sort_key > after_key).order_by(
            people.c.sort_key
        )
        rows = self._execute(query.limit(limit), {"collection_pk": collection_pk})
        return [_to_person(row) for row in rows]

    def list_names(self, collection_pk: int) -> list[str]:
        query = sa.select(people.c.name).filter_by(collection_key=collection_pk)
        return list(self._execute(query.order_by(people.c.sort_key)).scalars())

    def list_expired(self, collection: Collection, limit: int) -> list[Person]:
        """Return people past their own expiry, or past the collection's retention period."""
        now = datetime.now(UTC)
        conditions = [people.c.expires_at <= now]
        if days := collection.settings.person_retention_days:
            conditions.append(people.c.last_active_at <= now - timedelta(days=days))
        # One query for each condition, so that each uses its index.
        query = sa.select(people).filter_by(collection_key=collection.pk).limit(limit)
        rows = {
            row.key: row
            for condition in conditions
            for row in self._execute(query.where(condition))
        }
        return [_to_person(row) for row in rows.values()]

    def count(self, collection_pk: int, search: str = "", external_id: str | None = None) -> int:
        query = sa.select(sa.func.count()).where(_build_filter(collection_pk, search, external_id))
        return self._execute(query).scalar_one()

    def list_page(
        self, collection_pk: int, search: str, external_id: str | None, after_key: str, limit: int
    ) -> list[PersonListItem]:
        """Return people in order of name, then external id."""
        is_own_sample = samples.c.person_key == people.c.key
        sample_count = sa.select(sa.func.count()).where(is_own_sample)
        first_id = sa.select(samples.c.id).where(is_own_sample).order_by(samples.c.key).limit(1)
        query = (
            sa.select(people, sample_count.label("sample_count"), first_id.label("first_id"))
            .where(_build_filter(collection_pk, search, external_id), people.c.sort_key > after_key)
            .order_by(people.c.sort_key)
            .limit(limit)
        )
        rows = self._execute(query)
        return [PersonListItem(_to_person(row), row.sample_count, row.first_id) for row in rows]

    def add(
        self, collection_pk: int, attributes: PersonAttributes, origin: Origin | None = None
    ) -> Person:
        values = {
            "collection_key": collection_pk,
            "origin_id": origin and origin.id,
            **build_person_columns(attributes),
            **self._get_origin_columns(people, origin),
        }
        return _to_person(self._execute(_INSERT, values).one())

    def save(self, person: Person) -> Person:
        statement = sa.update(people).filter_by(key=person.pk).values(build_person_columns(person))
        return _to_person(self._execute(statement.returning(people)).one())

    def mark_active(self, pks: Iterable[int]) -> None:
        """Restart these people's retention period."""
        for batch_pks in batched(pks, QUERY_BATCH_SIZE, strict=False):
            statement = sa.update(people).where(people.c.key.in_(batch_pks))
            self._execute(statement.values(last_active_at=datetime.now(UTC)))

    def reset_activity(self, collection_pk: int, time: datetime | None) -> None:
        statement = sa.update(people).filter_by(collection_key=collection_pk)
        self._execute(statement.values(last_active_at=time))

    def delete(self, erased: Sequence[Person]) -> None:
        """Leave a tombstone for each person's id, and for the id that an archive knew them by."""
        for batch in batched(erased, QUERY_BATCH_SIZE, strict=False):
            self._execute(sa.delete(people).where(people.c.key.in_([p.pk for p in batch])))
            rows: list[dict[str, Any]] = [
                {"person_id": p.id, "collection_key": None} for p in batch
            ]
            rows += [
                {"person_id": person.origin_id, "collection_key": person.collection_pk}
                for person in batch
                if person.origin_id not in (None, person.id)  # it is live in another collection
            ]
            self._execute(sa.insert(tombstones), rows)

    def has_tombstone(self, collection_pk: int, person_id: str) -> bool:
        scope = tombstones.c.collection_key
        query = sa.select(tombstones).filter_by(person_id=person_id)
        return bool(self._find_row(query.where(scope.is_(None) | (scope == collection_pk))))


def build_person_columns(attributes: PersonAttributes) -> dict[str, Any]:
    name, external_id, consent = attributes.name, attributes.external_id, attributes.consent
    return {
        "name": name,
        "external_id": external_id,
        # A folded name has no double space, so the keys of different people differ.
        "sort_key": casefold_name(name) + ("" if external_id is None else f"  {external_id}"),
        "match_key": build_match_key(name),
        "search_key": build_search_key(name),
        "metadata": attributes.metadata,
        "consent": consent and asdict(consent) | {"given_at": consent.given_at.isoformat()},
        "expires_at": attributes.expires_at,
        "muted": attributes.muted,
    }


def select_by_spelling(namesakes: Sequence[Person], name: str) -> Person | None:
    """Return the only person of `namesakes`, else the only one whose name is spelled as `name`."""
    if len(namesakes) < 2:
        return namesakes[0] if namesakes else None
    exact_matches = [p for p in namesakes if casefold_name(p.name) == casefold_name(name)]
    if len(exact_matches) == 1 and not all(person.external_id for person in namesakes):
        return exact_matches[0]
    raise ServiceError(
        "ambiguous_name",
        f"{len(namesakes)} people in this collection have this name. "
        "Select one by external_id or id.",
        people=[person.to_problem_member() for person in namesakes],
    )


def make_person_not_found_error(field: str) -> ServiceError:
    return ServiceError("person_not_found", f"No person in this collection has this {field}.")


def _build_filter(
    collection_pk: int, search: str, external_id: str | None
) -> sa.ColumnElement[bool]:
    condition = people.c.collection_key == collection_pk
    if has_control_characters(search + (external_id or "")):
        return condition & sa.false()
    if external_id is not None:
        condition &= people.c.external_id == external_id
    if search_key := build_search_key(search):
        has_name = people.c.search_key.contains(search_key, autoescape=True)
        condition &= has_name | people.c.external_id.icontains(search.strip(), autoescape=True)
    return condition


def _to_person(row: Row) -> Person:
    consent = row.consent
    return Person(
        pk=row.key,
        id=row.id,
        collection_pk=row.collection_key,
        name=row.name,
        external_id=row.external_id,
        sort_key=row.sort_key,
        metadata=row.metadata,
        consent=consent
        and Consent(**consent | {"given_at": datetime.fromisoformat(consent["given_at"])}),
        expires_at=row.expires_at and to_utc(row.expires_at),
        last_active_at=row.last_active_at and to_utc(row.last_active_at),
        muted=row.muted,
        origin_id=row.origin_id,
        created_at=to_utc(row.created_at),
    )
