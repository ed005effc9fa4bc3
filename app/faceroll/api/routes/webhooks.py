from fastapi import APIRouter

from faceroll.api.auth import AdminCollection
from faceroll.api.dependencies import Container, PageLimit
from faceroll.api.schemas.responses import Page
from faceroll.api.schemas.webhooks import (
    CreatedWebhook,
    NewWebhook,
    Webhook,
    WebhookChange,
    WebhookTestResult,
)
from faceroll.services.webhooks import WebhookStatus

router = APIRouter(prefix="/v1/admin/webhooks", tags=["webhooks"])


@router.get("", operation_id="list_webhooks")
def list_webhooks(
    container: Container,
    collection: AdminCollection,
    limit: PageLimit = 100,
    cursor: str | None = None,
) -> Page[Webhook]:
    page = container.webhooks.list_webhooks(collection, limit, cursor)
    return Page[Webhook].from_domain(page, Webhook.from_domain)


@router.post("", operation_id="create_webhook", status_code=201)
def create_webhook(
    body: NewWebhook, container: Container, collection: AdminCollection
) -> CreatedWebhook:
    """Send the collection's future events to `url`, signed as Standard Webhooks specifies."""
    webhook = container.webhooks.create_webhook(
        collection, body.url, body.event_types, body.max_age_seconds
    )
    return CreatedWebhook.from_domain(WebhookStatus(webhook, pending_count=0))


@router.patch("/{webhook_id}", operation_id="update_webhook")
def update_webhook(
    webhook_id: str, body: WebhookChange, container: Container, collection: AdminCollection
) -> Webhook:
    changes = body.model_dump(exclude_none=True)
    return Webhook.from_domain(container.webhooks.update_webhook(collection, webhook_id, **changes))


@router.delete("/{webhook_id}", operation_id="delete_webhook", status_code=204)
def delete_webhook(webhook_id: str, container: Container, collection: AdminCollection) -> None:
    container.webhooks.delete_webhook(collection, webhook_id)


@router.post("/{webhook_id}/test", operation_id="test_webhook")
async def send_test_message(
    webhook_id: str, container: Container, collection: AdminCollection
) -> WebhookTestResult:
    """Send one signed message of type `webhook.test`, and return the outcome."""
    result = await container.webhooks.send_test_message(collection, webhook_id)
    return WebhookTestResult.build(result, delivered=result.error is None)
