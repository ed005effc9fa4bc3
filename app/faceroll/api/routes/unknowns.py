"""The inbox of unknown faces."""

from fastapi import APIRouter

from faceroll.api.auth import EnrollCollection
from faceroll.api.dependencies import Container, PageLimit
from faceroll.api.schemas.responses import Page
from faceroll.api.schemas.unknowns import (
    EventSelection,
    Unknown,
    UnknownConfirmation,
    UnknownEnrollment,
)

router = APIRouter(prefix="/v1/unknowns", tags=["events"])


@router.get("", operation_id="list_unknowns")
def list_unknowns(
    container: Container,
    collection: EnrollCollection,
    limit: PageLimit = 100,
    cursor: str | None = None,
) -> Page[Unknown]:
    """List events that have a stored face and no person, grouped by face, most recent first."""
    page = container.unknowns.list_clusters(collection, limit, cursor)
    return Page[Unknown].from_domain(page, Unknown.model_validate)


@router.post("/{unknown_id}/enroll", operation_id="enroll_unknown", status_code=201)
async def enroll_unknown(
    unknown_id: str, body: UnknownConfirmation, container: Container, collection: EnrollCollection
) -> UnknownEnrollment:
    """Enroll the cluster's best chips, and name its events."""
    result, event_ids = await container.unknowns.enroll_cluster(
        collection, unknown_id, body.to_domain(), body.event_ids
    )
    return UnknownEnrollment.build(
        result,
        new_person=result.is_new_person,
        sample_ids=[enrolled.sample.id for enrolled in result.samples],
        event_ids=event_ids,
    )


@router.delete("/{unknown_id}", operation_id="delete_unknown", status_code=204)
def delete_unknown(
    unknown_id: str,
    container: Container,
    collection: EnrollCollection,
    body: EventSelection | None = None,
) -> None:
    """Erase the cluster's events."""
    container.unknowns.delete_cluster(collection, unknown_id, body.event_ids if body else None)
