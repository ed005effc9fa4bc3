"""Request and response bodies of the webhook routes."""

from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field

from faceroll.api.schemas.requests import StrictModel
from faceroll.api.schemas.responses import ResponseModel
from faceroll.domain import WebhookEventType
from faceroll.events.webhook_urls import redact_url
from faceroll.services.webhooks import WebhookStatus

DEFAULT_MAX_AGE_S, MAX_MAX_AGE_S = 60, 7 * 24 * 3600

EventTypes = Annotated[
    list[WebhookEventType],
    Field(min_length=1),
    AfterValidator(lambda event_types: list(dict.fromkeys(event_types))),
]
MaxAge = Annotated[
    int, Field(ge=1, le=MAX_MAX_AGE_S, description="An older message expires instead of being sent")
]


class NewWebhook(StrictModel):
    url: str = Field(max_length=2000)
    event_types: EventTypes = ["face.matched", "face.unknown"]  # noqa: RUF012
    max_age_seconds: MaxAge = DEFAULT_MAX_AGE_S


class WebhookChange(StrictModel):
    enabled: bool | None = Field(None, description="Disabling discards the pending messages")
    event_types: EventTypes | None = None
    max_age_seconds: MaxAge | None = None


class Webhook(ResponseModel):
    id: str
    url: str = Field(description="With `***` for its user information and its query")
    event_types: list[WebhookEventType]
    max_age_seconds: int
    enabled: bool = Field(description="A 410 response sets it to false")
    last_success_time: datetime | None
    last_error: str | None = Field(description="Why the latest failed attempt failed")
    last_error_time: datetime | None
    pending_count: int
    expired_count: int
    created_at: datetime

    @classmethod
    def from_domain(cls, status: WebhookStatus) -> Self:
        overrides: dict[str, Any] = {
            "url": redact_url(status.webhook.url),
            "max_age_seconds": status.webhook.max_age.total_seconds(),
            "pending_count": status.pending_count,
        }
        return cls.build(status.webhook, **overrides)


class CreatedWebhook(Webhook):
    secret: str = Field(description="The signing secret, which is returned only here")


class WebhookTestResult(ResponseModel):
    delivered: bool
    status: int | None = Field(description="The receiver's HTTP status, if it answered")
    error: str | None
