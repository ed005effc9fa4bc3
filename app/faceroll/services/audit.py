"""Reading the audit log. Each service writes it, in the transaction of the change."""

from faceroll.audit_actions import AuditAction
from faceroll.domain import AuditEntry, CollectionReference, Page
from faceroll.services.pagination import build_page, decode_integer_cursor
from faceroll.storage.session import Storage


class AuditService:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def list_entries(
        self,
        scope: CollectionReference | None,
        person_id: str | None,
        action: AuditAction | None,
        limit: int,
        cursor: str | None,
    ) -> Page[AuditEntry]:
        with self._storage.read() as session:
            entries, total = session.audit.list_page(
                collection_pk=session.collections.get(scope).pk if scope else None,
                person_id=person_id,
                action=action,
                before_pk=decode_integer_cursor(cursor),
                limit=limit + 1,
            )
        return build_page(entries, limit, total, lambda entry: entry.pk)
