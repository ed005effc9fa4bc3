from typing import Annotated

from fastapi import APIRouter, Query

from faceroll.api.auth import AdminPrincipal
from faceroll.api.dependencies import Container, PageLimit
from faceroll.api.schemas.responses import AuditEntry, Page
from faceroll.audit_actions import AuditAction

router = APIRouter(prefix="/v1", tags=["audit"])


@router.get("/admin/audit", operation_id="list_audit_entries")
def list_audit_entries(
    principal: AdminPrincipal,
    container: Container,
    collection: Annotated[str | None, Query(description="Default: all that the key covers")] = None,
    person_id: Annotated[str | None, Query(pattern=r"^[0-9a-f-]{36}$")] = None,
    action: AuditAction | None = None,
    limit: PageLimit = 100,
    cursor: str | None = None,
) -> Page[AuditEntry]:
    """List changes, exports and key operations, newest first."""
    is_scoped = collection is not None or principal.scope is not None
    scope = principal.authorize_collection(collection, "admin") if is_scoped else None
    page = container.audit.list_entries(scope, person_id, action, limit, cursor)
    return Page[AuditEntry].from_domain(page, AuditEntry.build)
