from fastapi import APIRouter

from faceroll.api.auth import AdminPrincipal, IdentifyCollection
from faceroll.api.dependencies import Container, PageLimit
from faceroll.api.schemas.requests import CollectionChange, NewCollection
from faceroll.api.schemas.responses import Collection, CollectionSummary, Page

router = APIRouter(prefix="/v1", tags=["collections"])


@router.get("/collection", operation_id="get_collection")
def get_collection(container: Container, collection: IdentifyCollection) -> CollectionSummary:
    """Return the id, current name and liveness setting of the selected collection."""
    selected = container.collections.get_collection(collection)
    return CollectionSummary.build(selected, liveness=selected.settings.liveness)


@router.get("/collections", operation_id="list_collections")
def list_collections(
    principal: AdminPrincipal,
    container: Container,
    limit: PageLimit = 100,
    cursor: str | None = None,
) -> Page[Collection]:
    page = container.collections.list_collections(principal.scope, limit, cursor)
    return Page[Collection].from_domain(page, Collection.from_domain)


@router.post("/collections", operation_id="create_collection", status_code=201)
def create_collection(
    body: NewCollection, principal: AdminPrincipal, container: Container
) -> Collection:
    principal.require_unscoped_admin()
    collection = container.collections.create_collection(
        body.name, body.get_settings(), principal.actor
    )
    return Collection.from_domain(collection)


@router.patch("/collections/{name}", operation_id="change_collection")
def update_collection(
    name: str, body: CollectionChange, principal: AdminPrincipal, container: Container
) -> Collection:
    collection = container.collections.update_collection(
        principal.authorize_collection(name, "admin"), body.name, body.get_settings()
    )
    return Collection.from_domain(collection)


@router.delete("/collections/{name}", operation_id="delete_collection", status_code=204)
def delete_collection(name: str, principal: AdminPrincipal, container: Container) -> None:
    """Erase a collection and everyone in it."""
    container.collections.delete_collection(principal.authorize_collection(name, "admin"))
