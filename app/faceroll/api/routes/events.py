from typing import Annotated

from fastapi import APIRouter, Query

from faceroll.api.auth import EnrollCollection
from faceroll.api.dependencies import Container, PageLimit
from faceroll.api.schemas.fields import Source, UtcTime
from faceroll.api.schemas.responses import JpegResponse, Page
from faceroll.domain import EventFilter
from faceroll.events.payloads import Event
from faceroll_core.matching.decision import Decision

router = APIRouter(prefix="/v1/events", tags=["events"])


@router.get("", operation_id="list_events")
def list_events(
    container: Container,
    collection: EnrollCollection,
    person_id: str | None = None,
    source: Source | None = None,
    decision: Decision | None = None,
    since: Annotated[UtcTime | None, Query(description="Inclusive, on `time`")] = None,
    until: Annotated[UtcTime | None, Query(description="Exclusive, on `time`")] = None,
    limit: PageLimit = 100,
    cursor: str | None = None,
) -> Page[Event]:
    """List visits, newest first. Only requests with a `source` are recorded."""
    filters = EventFilter(None, source, decision, since, until)
    page = container.events.list_events(collection, person_id, filters, limit, cursor)
    return Page[Event].from_domain(page, Event.model_validate)


@router.get("/{event_id}", operation_id="get_event")
def get_event(event_id: str, container: Container, collection: EnrollCollection) -> Event:
    return Event.model_validate(container.events.get_event(collection, event_id))


@router.get("/{event_id}/image", operation_id="get_event_image", response_class=JpegResponse)
def get_event_image(
    event_id: str, container: Container, collection: EnrollCollection
) -> JpegResponse:
    """Return the visit's best face chip. The frame is never stored."""
    return JpegResponse(container.events.get_image(collection, event_id))


@router.delete("/{event_id}", operation_id="delete_event", status_code=204)
def delete_event(event_id: str, container: Container, collection: EnrollCollection) -> None:
    container.events.delete_event(collection, event_id)
