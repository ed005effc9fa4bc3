"""Confirmation and rejection of an event's name."""

from fastapi import APIRouter

from faceroll.api.auth import EnrollCollection
from faceroll.api.dependencies import Container
from faceroll.api.schemas.feedback import Confirmation
from faceroll.events.payloads import Event

router = APIRouter(prefix="/v1/events", tags=["events"])


@router.post("/{event_id}/confirm", operation_id="confirm_event")
async def confirm_event(
    event_id: str,
    container: Container,
    collection: EnrollCollection,
    body: Confirmation | None = None,
) -> Event:
    """Name the event and enroll its image, if it has one. An empty body confirms its person."""
    person = (body or Confirmation.model_validate({})).to_domain()
    event = await container.feedback.confirm_event(collection, event_id, person)
    return Event.model_validate(event)


@router.post("/{event_id}/reject", operation_id="reject_event")
async def reject_event(event_id: str, container: Container, collection: EnrollCollection) -> Event:
    """Remove the event's name, and stop its face from matching that person."""
    return Event.model_validate(await container.feedback.reject_event(collection, event_id))
