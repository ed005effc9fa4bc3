"""Samples, their chips, and the review findings about them that were dismissed."""

from collections.abc import Iterable
from itertools import batched
from typing import Any

import numpy as np
import sqlalchemy as sa

from faceroll.domain import Dismissal, FaceSample, Person, PersonSummary, Sample
from faceroll.errors import ServiceError
from faceroll.storage.repositories.base import QUERY_BATCH_SIZE, Repository, Row, to_utc
from faceroll.storage.tables import chips, dismissals, people, samples
from faceroll_core.imaging.face import Box
from faceroll_core.imaging.quality import Quality
from faceroll_core.pipeline import EncodedChip

# The keys of the stored JSON objects, in the order of the Box and Quality constructors.
BOX_KEYS = ("x", "y", "width", "height")
QUALITY_KEYS = ("size", "sharpness", "brightness", "turn")

_SELECT = sa.select(
    samples,
    people.c.id.label("person_id"),
    people.c.name.label("person_name"),
    people.c.external_id,
).join(people, people.c.key == samples.c.person_key)
_SELECT_IN_COLLECTION = _SELECT.where(samples.c.collection_key == sa.bindparam("collection_pk"))
_SELECT_BY_ID = _SELECT_IN_COLLECTION.where(samples.c.id == sa.bindparam("id"))
_SELECT_BY_SOURCE = _SELECT_IN_COLLECTION.where(samples.c.source_hash == sa.bindparam("hash"))
_SELECT_CHIPS = sa.select(chips).where(chips.c.sample_key.in_(sa.bindparam("pks", expanding=True)))
_INSERT = sa.insert(samples).returning(samples)
_INSERT_CHIP = sa.insert(chips)


class SampleRepository(Repository):
    def find_by_id(self, collection_pk: int, sample_id: str) -> Sample | None:
        row = self._find_row(_SELECT_BY_ID, collection_pk=collection_pk, id=sample_id)
        return _to_sample(row) if row else None

    def get_by_id(self, collection_pk: int, sample_id: str) -> Sample:
        if sample := self.find_by_id(collection_pk, sample_id):
            return sample
        raise make_sample_not_found_error()

    def list_by_source(self, collection_pk: int, source_hash: str) -> list[Sample]:
        parameters = {"collection_pk": collection_pk, "hash": source_hash}
        return [_to_sample(row) for row in self._execute(_SELECT_BY_SOURCE, parameters)]

    def list_by_person(self, person_pk: int) -> list[Sample]:
        return self._list(_SELECT.where(samples.c.person_key == person_pk))

    def list_by_people(self, person_pks: Iterable[int]) -> list[Sample]:
        return [
            sample
            for batch_pks in batched(person_pks, QUERY_BATCH_SIZE, strict=False)
            for sample in self._list(_SELECT.where(samples.c.person_key.in_(batch_pks)))
        ]

    def list_after(self, collection_pk: int, after_pk: int, limit: int) -> list[Sample]:
        return self._list(_SELECT.where(build_after_filter(collection_pk, after_pk)).limit(limit))

    def list_latest(self, collection_pk: int, limit: int) -> list[Sample]:
        query = _SELECT.where(samples.c.collection_key == collection_pk)
        return self._list(query.order_by(samples.c.key.desc()).limit(limit))

    def list_by_offset(
        self, collection_pk: int, person_name: str | None, offset: int, limit: int
    ) -> tuple[list[Sample], int]:
        """Return a slice of the samples, optionally of one exact name, and their total count."""
        query = _SELECT.where(samples.c.collection_key == collection_pk)
        if person_name is not None:
            query = query.where(people.c.name == person_name)
        total = self._execute(sa.select(sa.func.count()).select_from(query.subquery()))
        return self._list(query.offset(offset).limit(limit)), total.scalar_one()

    def list_by_pks(self, pks: Iterable[int]) -> list[Sample]:
        """Return the samples that still exist."""
        return [
            sample
            for batch_pks in batched(pks, QUERY_BATCH_SIZE, strict=False)
            for sample in self._list(_SELECT.where(samples.c.key.in_(batch_pks)))
        ]

    def count(self, collection_pk: int) -> int:
        query = sa.select(sa.func.count()).where(samples.c.collection_key == collection_pk)
        return self._execute(query).scalar_one()

    def get_labels(self, collection_pk: int) -> dict[int, int]:
        """Return the person pk of every sample, by sample pk."""
        query = sa.select(samples.c.key, samples.c.person_key)
        rows = self._execute(query.filter_by(collection_key=collection_pk)).all()
        return {sample_pk: person_pk for sample_pk, person_pk in rows}  # noqa: C416

    def find_chips(self, pks: Iterable[int]) -> dict[int, EncodedChip]:
        return {
            row.sample_key: EncodedChip(
                row.jpeg, np.array(row.landmarks, np.float32), row.aligned_by
            )
            for row in self._execute(_SELECT_CHIPS, {"pks": list(pks)})
        }

    def add(self, person: Person, face: FaceSample) -> Sample:
        values = {
            "collection_key": person.collection_pk,
            "person_key": person.pk,
            "source_hash": face.source_hash,
            "source_name": face.source_name,
            **encode_box_and_quality(face.box, face.quality),
            **self._get_origin_columns(samples, face.origin),
        }
        row = self._execute(_INSERT, values).one()
        chip_values = {
            "sample_key": row.key,
            "jpeg": face.chip.jpeg,
            "landmarks": face.chip.landmarks.tolist(),
            "aligned_by": face.chip.aligned_by,
        }
        self._execute(_INSERT_CHIP, chip_values)
        return _to_sample(row, person)

    def move(self, pk: int, person_pk: int) -> None:
        self._execute(sa.update(samples).filter_by(key=pk).values(person_key=person_pk))

    def move_all(self, source_person_pk: int, target_person_pk: int) -> list[int]:
        """Return the pks of the moved samples."""
        statement = sa.update(samples).filter_by(person_key=source_person_pk)
        statement = statement.values(person_key=target_person_pk)
        return list(self._execute(statement.returning(samples.c.key)).scalars())

    def delete(self, pk: int) -> None:
        self._execute(sa.delete(samples).filter_by(key=pk))

    def _list(self, query: sa.Select[Any]) -> list[Sample]:
        return [_to_sample(row) for row in self._execute(query.order_by(samples.c.key))]


class DismissalRepository(Repository):
    _COLUMNS = ("kind", "sample_key", "person_key", "other_key")  # in the order of Dismissal

    def add(self, collection_pk: int, dismissal: Dismissal) -> None:
        values = dict(zip(self._COLUMNS, dismissal, strict=True))
        if not self._find_row(sa.select(dismissals).filter_by(**values)):
            self._execute(sa.insert(dismissals), {"collection_key": collection_pk, **values})

    def list_all(self, collection_pk: int) -> set[Dismissal]:
        query = sa.select(*dismissals.c[self._COLUMNS]).filter_by(collection_key=collection_pk)
        return {Dismissal(*row) for row in self._execute(query)}


def make_sample_not_found_error() -> ServiceError:
    return ServiceError("sample_not_found", "No sample in this collection has this id.")


def build_after_filter(collection_pk: int, after_pk: int) -> sa.ColumnElement[bool]:
    # "+ 0" disables the collection index, so SQLite scans the primary key and needs no sort.
    return (samples.c.collection_key + 0 == collection_pk) & (samples.c.key > after_pk)


def encode_box_and_quality(box: Box, quality: Quality) -> dict[str, Any]:
    return {
        "box": dict(zip(BOX_KEYS, box, strict=True)),
        "quality": {key: getattr(quality, key) for key in QUALITY_KEYS},
    }


def decode_box_and_quality(row: Row) -> tuple[Box, Quality]:
    box = Box(*(row.box[key] for key in BOX_KEYS))
    return box, Quality(*(row.quality[key] for key in QUALITY_KEYS))


def _to_sample(row: Row, person: PersonSummary | None = None) -> Sample:
    box, quality = decode_box_and_quality(row)
    return Sample(
        pk=row.key,
        id=row.id,
        person=person
        or PersonSummary(
            pk=row.person_key, id=row.person_id, name=row.person_name, external_id=row.external_id
        ),
        source_hash=row.source_hash,
        source_name=row.source_name,
        box=box,
        quality=quality,
        created_at=to_utc(row.created_at),
    )
