"""API keys, of which only hashes are stored."""

import sqlalchemy as sa

from faceroll.domain import ApiKey, CollectionReference, Role
from faceroll.storage.repositories.base import Repository, Row, to_utc
from faceroll.storage.tables import collections, keys
from faceroll_core.liveness.decision import LivenessMode

_SELECT = sa.select(keys, collections.c.name.label("collection_name")).outerjoin(
    collections, collections.c.key == keys.c.collection_key
)
_SELECT_BY_HASH = _SELECT.where(keys.c.hash == sa.bindparam("hash"))


class ApiKeyRepository(Repository):
    def find_by_hash(self, key_hash: str) -> ApiKey | None:
        row = self._find_row(_SELECT_BY_HASH, hash=key_hash)
        return _to_api_key(row) if row else None

    def list_issued(self, scope: CollectionReference | None) -> list[ApiKey]:
        """Return the keys created through the API: all of them, or one collection's."""
        query = _SELECT.where(~keys.c.generated)
        if scope is not None:
            query = query.where(keys.c.collection_key == scope.pk)
        return [_to_api_key(row) for row in self._execute(query)]

    def has_generated_key(self) -> bool:
        return self._execute(sa.select(sa.exists().where(keys.c.generated))).scalar_one()

    def add(
        self,
        key_hash: str,
        role: Role,
        label: str = "",
        collection_pk: int | None = None,
        *,
        source: str | None = None,
        liveness: LivenessMode = "off",
        is_generated: bool = False,
    ) -> ApiKey:
        values = {
            "hash": key_hash,
            "role": role,
            "label": label,
            "collection_key": collection_pk,
            "source": source,
            "liveness": liveness,
            "generated": is_generated,
        }
        self._execute(sa.insert(keys), values)
        return _to_api_key(self._execute(_SELECT_BY_HASH, {"hash": key_hash}).one())

    def delete(self, pk: int) -> None:
        self._execute(sa.delete(keys).filter_by(key=pk))

    def delete_generated_keys(self) -> None:
        self._execute(sa.delete(keys).where(keys.c.generated))


def _to_api_key(row: Row) -> ApiKey:
    is_scoped = row.collection_key is not None
    return ApiKey(
        pk=row.key,
        id=row.id,
        role=row.role,
        label=row.label,
        collection=CollectionReference(row.collection_name, row.collection_key)
        if is_scoped
        else None,
        source=row.source,
        liveness=row.liveness,
        is_generated=row.generated,
        created_at=to_utc(row.created_at),
    )
