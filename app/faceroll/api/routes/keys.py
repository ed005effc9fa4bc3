from fastapi import APIRouter

from faceroll.api.auth import AdminPrincipal, CurrentPrincipal
from faceroll.api.dependencies import Container, PageLimit
from faceroll.api.schemas.requests import NewKey
from faceroll.api.schemas.responses import IssuedKey, Key, Page, Scope
from faceroll.domain import ALL_COLLECTIONS, DEFAULT_COLLECTION_NAME

router = APIRouter(prefix="/v1", tags=["keys"])


@router.get("/key", operation_id="describe_own_key")
async def get_current_key(principal: CurrentPrincipal, container: Container) -> Scope:
    """Return the role and collection of the key that makes this request, and any notice."""
    collection = principal.scope.name if principal.scope else None
    return Scope(
        role=principal.role,
        collection=collection,
        source=principal.source,
        liveness=principal.liveness,
        notice=container.profiles.notice,
    )


@router.get("/admin/keys", operation_id="list_keys")
def list_keys(
    principal: AdminPrincipal,
    container: Container,
    limit: PageLimit = 100,
    cursor: str | None = None,
) -> Page[Key]:
    page = container.api_keys.list_keys(principal, limit, cursor)
    return Page[Key].from_domain(page, Key.from_domain)


@router.post("/admin/keys", operation_id="create_key", status_code=201)
def create_key(
    body: NewKey, principal: AdminPrincipal, container: Container, collection: str | None = None
) -> IssuedKey:
    """The key is returned only here.

    Without `collection` in the body, it is tied to the query's collection. Without either, an
    `identify` or `enroll` key is tied to the default collection, and an `admin` key covers all.
    """
    if body.collection == ALL_COLLECTIONS:
        principal.require_unscoped_admin()
        collection = None
    elif body.collection is not None:
        collection = body.collection
    elif collection is None and principal.scope is None and body.role != "admin":
        collection = DEFAULT_COLLECTION_NAME
    api_key, secret = container.api_keys.create_key(
        principal, body.role, collection, body.label, body.source, body.liveness
    )
    return IssuedKey.from_domain(api_key, key=secret)


@router.delete("/admin/keys/{key_id}", operation_id="revoke_key", status_code=204)
def revoke_key(key_id: str, principal: AdminPrincipal, container: Container) -> None:
    container.api_keys.revoke_key(principal, key_id)
