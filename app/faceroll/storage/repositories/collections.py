from dataclasses import asdict, fields
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import IntegrityError

from faceroll.domain import Collection, CollectionReference, CollectionSettings, GalleryVersion
from faceroll.errors import ServiceError
from faceroll.names import casefold_name
from faceroll.storage.repositories.base import Repository, Row, to_utc
from faceroll.storage.tables import collections

_SELECT_BY_NAME = sa.select(collections).where(collections.c.folded_name == sa.bindparam("name"))
_SELECT_BY_PK = sa.select(collections).where(collections.c.key == sa.bindparam("pk"))
_LOCK_BY_NAME = _SELECT_BY_NAME.with_for_update()
_LOCK_BY_PK = _SELECT_BY_PK.with_for_update()


class CollectionRepository(Repository):
    """`for_update` locks the row. Every change to a collection's contents takes that lock first."""

    def find_by_pk(self, pk: int, *, for_update: bool = False) -> Collection | None:
        row = self._find_row(_LOCK_BY_PK if for_update else _SELECT_BY_PK, pk=pk)
        return _to_collection(row) if row else None

    def find_by_name(self, name: str, *, for_update: bool = False) -> Collection | None:
        statement = _LOCK_BY_NAME if for_update else _SELECT_BY_NAME
        row = self._find_row(statement, name=casefold_name(name))
        return _to_collection(row) if row else None

    def get(self, reference: CollectionReference, *, for_update: bool = False) -> Collection:
        if reference.pk is None:
            collection = self.find_by_name(reference.name, for_update=for_update)
        else:
            collection = self.find_by_pk(reference.pk, for_update=for_update)
        if collection is None:
            detail = "The collection does not exist. POST /v1/collections creates one."
            raise ServiceError("collection_not_found", detail)
        return collection

    def list_all(self) -> list[Collection]:
        rows = self._execute(sa.select(collections).order_by(collections.c.key))
        return [_to_collection(row) for row in rows]

    def add(
        self, name: str, settings: CollectionSettings, profile: str, fingerprint: str
    ) -> Collection:
        return self._write_row(
            sa.insert(collections),
            name=name,
            folded_name=casefold_name(name),
            **asdict(settings),
            profile=profile,
            fingerprint=fingerprint,
        )

    def update_settings(self, pk: int, name: str, settings: CollectionSettings) -> Collection:
        return self._update(pk, name=name, folded_name=casefold_name(name), **asdict(settings))

    def set_extractor(self, pk: int, profile: str, fingerprint: str) -> None:
        self._update(pk, profile=profile, fingerprint=fingerprint)

    def record_model(self, pk: int, method: str, sequence: int, *, has_manifold: bool) -> None:
        """Announce new checkpoints that include the change log up to `sequence`."""
        self._update(
            pk,
            method=method,
            learned_sequence=sequence,
            model_version=collections.c.model_version + 1,
            manifold_version=collections.c.manifold_version + int(has_manifold),
        )

    def invalidate_caches(self, pk: int) -> None:
        """Increment every version counter, so that each process reloads the whole gallery."""
        counters = collections.c["sequence", "model_version", "manifold_version"]
        self._update(pk, **{counter.name: counter + 1 for counter in counters})

    def delete(self, pk: int) -> None:
        self._execute(sa.delete(collections).filter_by(key=pk))

    def _update(self, pk: int, **values: Any) -> Collection:
        return self._write_row(sa.update(collections).filter_by(key=pk), **values)

    def _write_row(self, statement: sa.Insert | sa.Update, **values: Any) -> Collection:
        try:
            row = self._execute(statement.values(values).returning(collections)).one()
        except IntegrityError:
            raise ServiceError("name_taken", "Another collection has this name.") from None
        return _to_collection(row)


def _to_collection(row: Row) -> Collection:
    return Collection(
        pk=row.key,
        name=row.name,
        folded_name=row.folded_name,
        settings=CollectionSettings(
            *(getattr(row, field.name) for field in fields(CollectionSettings))
        ),
        profile=row.profile,
        fingerprint=row.fingerprint,
        method=row.method,
        version=GalleryVersion(row.sequence, row.model_version, row.manifold_version),
        learned_sequence=row.learned_sequence,
        created_at=to_utc(row.created_at),
    )
