from typing import Annotated

from fastapi import APIRouter, Query, Request

from faceroll.api.auth import EnrollCollection
from faceroll.api.dependencies import Container, PageLimit
from faceroll.api.person_archive import build_person_archive
from faceroll.api.schemas.requests import BulkDeletion, Merge, PersonChange
from faceroll.api.schemas.responses import (
    Deletion,
    ListedPerson,
    Named,
    Page,
    WholePerson,
    ZipResponse,
)

MERGE_PATCH_MEDIA_TYPE = "application/merge-patch+json"
PERSON_CHANGE_SCHEMA = {"$ref": "#/components/schemas/PersonChange"}

router = APIRouter(prefix="/v1/people", tags=["people"])


@router.get("", operation_id="list_people")
def list_people(
    container: Container,
    collection: EnrollCollection,
    q: Annotated[str, Query(max_length=200, description="Part of a name or external_id")] = "",
    external_id: str | None = None,
    limit: PageLimit = 100,
    cursor: str | None = None,
) -> Page[ListedPerson]:
    """List people in name order."""
    page = container.people.list_people(collection, q, external_id, limit, cursor)
    return Page[ListedPerson].from_domain(page, ListedPerson.from_domain)


@router.post("/delete", operation_id="delete_people")
def delete_people(
    body: BulkDeletion, container: Container, collection: EnrollCollection, dry_run: bool = False
) -> Deletion:
    """Delete all of these people, or none if an id is unknown."""
    is_dry_run = dry_run or body.dry_run
    people = container.people.delete_people(
        collection,
        body.ids or body.external_ids or [],
        are_external=body.ids is None,
        is_dry_run=is_dry_run,
    )
    return Deletion(people=[Named.build(person) for person in people], dry_run=is_dry_run)


@router.get("/{person_id}/export", operation_id="export_person", response_class=ZipResponse)
def export_person(
    person_id: str, container: Container, collection: EnrollCollection
) -> ZipResponse:
    """Return everything that is held about one person, as an archive."""
    export = container.exports.export_person(collection, person_id)
    headers = {"Content-Disposition": f'attachment; filename="person-{export.person.id}.zip"'}
    return ZipResponse(build_person_archive(export), headers=headers)


@router.get("/{person_id}", operation_id="get_person")
def get_person(person_id: str, container: Container, collection: EnrollCollection) -> WholePerson:
    return WholePerson.from_domain(container.people.get_person(collection, person_id))


@router.patch(
    "/{person_id}",
    operation_id="change_person",
    openapi_extra={
        "requestBody": {"content": {MERGE_PATCH_MEDIA_TYPE: {"schema": PERSON_CHANGE_SCHEMA}}}
    },
)
def update_person(
    request: Request,
    person_id: str,
    body: PersonChange,
    container: Container,
    collection: EnrollCollection,
) -> WholePerson:
    """Replace the given fields. A merge patch also merges inside `metadata` and `consent`."""
    changes = body.model_dump(exclude_unset=True)
    is_merge_patch = (
        request.headers.get("content-type", "").lower().startswith(MERGE_PATCH_MEDIA_TYPE)
    )
    person = container.people.update_person(
        collection, person_id, changes, is_merge_patch=is_merge_patch
    )
    return WholePerson.from_domain(person)


@router.post("/{person_id}/merge", operation_id="merge_person")
def merge_people(
    person_id: str, body: Merge, container: Container, collection: EnrollCollection
) -> WholePerson:
    """Move the samples and metadata to another person, who is returned, and delete this one."""
    return WholePerson.from_domain(
        container.people.merge_people(collection, person_id, body.into, body.prefer)
    )


@router.delete("/{person_id}", operation_id="delete_person", status_code=204)
def delete_person(person_id: str, container: Container, collection: EnrollCollection) -> None:
    """The person is excluded from responses immediately, and erased when `pending` is 0."""
    container.people.delete_person(collection, person_id)
