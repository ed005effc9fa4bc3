"""The audit log, which has ids but no personal data, and so outlives erasure."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from faceroll.audit_actions import AuditAction
from faceroll.domain import Actor, AuditEntry
from faceroll.storage.repositories.base import Repository, Row, to_utc
from faceroll.storage.tables import audit, collections

_INSERT = sa.insert(audit)
_SELECT = sa.select(audit, collections.c.name.label("collection_name")).outerjoin(
    collections, collections.c.key == audit.c.collection_key
)


class AuditRepository(Repository):
    def add(
        self,
        action: AuditAction,
        actor: Actor,
        collection_pk: int | None,
        person_ids: Sequence[str | None] = (None,),
        target_id: str | None = None,
    ) -> None:
        """Add one entry for each of `person_ids`."""
        values = {
            "action": action,
            "key_id": actor.key_id,
            "key_label": actor.key_label,
            "collection_key": collection_pk,
            "target_id": target_id,
        }
        if person_ids:
            self._execute(_INSERT, [{**values, "person_id": id_} for id_ in person_ids])

    def list_page(
        self,
        *,
        collection_pk: int | None = None,
        person_id: str | None = None,
        action: AuditAction | None = None,
        before_pk: int | None = None,
        limit: int | None = None,
    ) -> tuple[list[AuditEntry], int]:
        """Return entries, newest first, and the count of all that match. None matches any."""
        filters: dict[str, Any] = {
            "collection_key": collection_pk,
            "person_id": person_id,
            "action": action,
        }
        conditions = [
            audit.c[name] == value for name, value in filters.items() if value is not None
        ]
        total = self._execute(sa.select(sa.func.count(audit.c.key)).where(*conditions)).scalar_one()
        if before_pk:
            conditions.append(audit.c.key < before_pk)
        query = _SELECT.where(*conditions).order_by(audit.c.key.desc()).limit(limit)
        return [_to_entry(row) for row in self._execute(query)], total


def _to_entry(row: Row) -> AuditEntry:
    return AuditEntry(
        pk=row.key,
        time=to_utc(row.created_at),
        action=row.action,
        key_id=row.key_id,
        key_label=row.key_label,
        collection=row.collection_name,
        person_id=row.person_id,
        target_id=row.target_id,
    )
