"""Managing a collection's webhooks. `faceroll.events.webhook_worker` delivers their messages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from anyio import to_thread

from faceroll.domain import CollectionReference, Page, Webhook, WebhookEventType
from faceroll.errors import ServiceError
from faceroll.events.webhook_sender import AttemptResult, Message, generate_secret, send_message
from faceroll.events.webhook_urls import normalize_url
from faceroll.services.pagination import paginate_list
from faceroll.storage.session import Storage

MAX_WEBHOOKS_PER_COLLECTION = 20  # each has a thread on the leader
TEST_MESSAGE_TYPE = "webhook.test"


@dataclass(frozen=True)
class WebhookStatus:
    webhook: Webhook
    pending_count: int


class WebhookService:
    def __init__(self, storage: Storage, on_change: Callable[[], None]) -> None:
        self._storage = storage
        self._on_change = on_change

    def list_webhooks(
        self, reference: CollectionReference, limit: int, cursor: str | None
    ) -> Page[WebhookStatus]:
        with self._storage.read() as session:
            webhooks = session.webhooks.list_by_collection(session.collections.get(reference).pk)
            statuses = [WebhookStatus(w, session.webhooks.count_pending(w)) for w in webhooks]
        return paginate_list(statuses, limit, cursor, lambda status: f"{status.webhook.pk:020}")

    def create_webhook(
        self,
        reference: CollectionReference,
        url: str,
        event_types: Sequence[WebhookEventType],
        max_age_seconds: int,
    ) -> Webhook:
        url = normalize_url(url)
        with self._storage.edit_collection(reference) as (session, collection):
            webhook_count = len(session.webhooks.list_by_collection(collection.pk))
            if webhook_count >= MAX_WEBHOOKS_PER_COLLECTION:
                detail = f"A collection may have at most {MAX_WEBHOOKS_PER_COLLECTION} webhooks."
                raise ServiceError("invalid_request", detail)
            cursor_pk = session.outbox.get_last_pk(collection.pk)
            webhook = session.webhooks.add(
                collection.pk, url, generate_secret(), event_types, max_age_seconds, cursor_pk
            )
            session.audit.add(
                "webhook.created", reference.actor, collection.pk, target_id=webhook.id
            )
        self._on_change()
        return webhook

    def update_webhook(
        self,
        reference: CollectionReference,
        webhook_id: str,
        enabled: bool | None = None,
        **settings: Any,
    ) -> WebhookStatus:
        with self._storage.edit_collection(reference) as (session, collection):
            webhook = session.webhooks.get_by_id(collection.pk, webhook_id)
            session.webhooks.update(webhook.pk, **settings)
            if enabled is False:
                session.webhooks.disable(webhook.pk)
            elif enabled and not webhook.enabled:
                session.webhooks.enable(webhook.pk, session.outbox.get_last_pk(collection.pk))
            session.audit.add(
                "webhook.updated", reference.actor, collection.pk, target_id=webhook.id
            )
            webhook = session.webhooks.get_by_id(collection.pk, webhook_id)
            status = WebhookStatus(webhook, session.webhooks.count_pending(webhook))
        self._on_change()
        return status

    def delete_webhook(self, reference: CollectionReference, webhook_id: str) -> None:
        with self._storage.edit_collection(reference) as (session, collection):
            session.webhooks.delete(session.webhooks.get_by_id(collection.pk, webhook_id).pk)
            session.erasures.add(None)  # of the secret and the URL's credentials
            session.audit.add(
                "webhook.deleted", reference.actor, collection.pk, target_id=webhook_id
            )
        self._on_change()

    async def send_test_message(
        self, reference: CollectionReference, webhook_id: str
    ) -> AttemptResult:
        """Make one attempt from this process, without changing the webhook's state."""
        webhook = await to_thread.run_sync(self._audit_test, reference, webhook_id)
        data = {"webhook_id": webhook.id}
        message = Message(str(uuid4()), TEST_MESSAGE_TYPE, datetime.now(UTC), data)
        return await send_message(webhook, message)

    def _audit_test(self, reference: CollectionReference, webhook_id: str) -> Webhook:
        with self._storage.edit_collection(reference) as (session, collection):
            webhook = session.webhooks.get_by_id(collection.pk, webhook_id)
            session.audit.add(
                "webhook.tested", reference.actor, collection.pk, target_id=webhook.id
            )
            return webhook
