from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request
from fastapi.responses import StreamingResponse
from fastapi.sse import KEEPALIVE_COMMENT, EventSourceResponse, format_sse_event
from starlette.types import Receive, Scope, Send

from faceroll.api.auth import EnrollCollection, authenticate_request
from faceroll.api.dependencies import Container
from faceroll.api.http_protocol import EVENT_STREAM_PATH
from faceroll.api.schemas.fields import Source, UtcTime
from faceroll.domain import Notification
from faceroll.errors import ServiceError
from faceroll.events.payloads import Event
from faceroll.services.event_stream import StreamFilter
from faceroll_core.matching.decision import Decision

RECONNECT_DELAY_MS = 1000

router = APIRouter(tags=["events"])


class EventStreamResponse(EventSourceResponse):
    """Closes its generator on a disconnect, rather than leaving it to the garbage collector."""

    def __init__(self, chunks: AsyncGenerator[bytes], status_code: int = 200) -> None:
        super().__init__(chunks, status_code, headers={"X-Accel-Buffering": "no"})  # for nginx
        self._chunks = chunks

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._chunks):
            await super().__call__(scope, receive, send)


@router.get(
    EVENT_STREAM_PATH,
    operation_id="stream_events",
    responses={200: {"content": {EventSourceResponse.media_type: {}}}},
    response_class=StreamingResponse,
)
def stream_events(
    request: Request,
    container: Container,
    collection: EnrollCollection,
    person_id: str | None = None,
    source: Source | None = None,
    decision: Decision | None = None,
    since: Annotated[UtcTime | None, Query(description="Replay events from this `time`")] = None,
    last_event_id: Annotated[
        int | None, Header(alias="Last-Event-ID", ge=0, description="Resume after this `id` field")
    ] = None,
) -> EventStreamResponse:
    """Send a server-sent event when an event is created or its decision changes.

    Its `data` is the event. The first message has only an `id`, from which to resume.
    """
    filters = StreamFilter(person_id, source, decision, since)
    subscription = container.event_stream.create_subscription(collection, filters, last_event_id)

    async def generate_chunks() -> AsyncGenerator[bytes]:
        yield format_sse_event(id=str(subscription.start_pk), retry=RECONNECT_DELAY_MS)
        # The status is already sent, so the client learns of an error when it reconnects.
        with suppress(ServiceError):
            async with aclosing(container.event_stream.iter_batches(subscription)) as batches:
                async for batch in batches:
                    await authenticate_request(request.scope, container.api_keys)
                    yield b"".join(map(_format_notification, batch)) or KEEPALIVE_COMMENT

    return EventStreamResponse(generate_chunks())


def _format_notification(notification: Notification) -> bytes:
    data = Event.model_validate(notification.event).model_dump_json()
    return format_sse_event(data_str=data, id=str(notification.pk))
