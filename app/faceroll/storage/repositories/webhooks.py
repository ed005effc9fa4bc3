"""Webhooks. A message is pending if it is past its webhook's cursor, or has a retry row."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from faceroll.domain import Webhook, WebhookEventType, WebhookRetry
from faceroll.errors import ServiceError
from faceroll.storage.repositories.base import Repository, Row, to_utc
from faceroll.storage.tables import events, outbox, people, webhook_retries, webhooks

_SELECT = sa.select(webhooks).order_by(webhooks.c.key)
_SELECT_ENABLED = _SELECT.where(webhooks.c.enabled)
_SELECT_ENABLED_BY_PK = _SELECT_ENABLED.where(webhooks.c.key == sa.bindparam("pk"))
_SELECT_BY_ID = _SELECT.where(
    webhooks.c.collection_key == sa.bindparam("collection_pk"), webhooks.c.id == sa.bindparam("id")
)
_SELECT_NEXT_RETRY = (
    sa.select(webhook_retries)
    .where(webhook_retries.c.webhook_key == sa.bindparam("pk"))
    .order_by(webhook_retries.c.due_time)
    .limit(1)
)


class WebhookRepository(Repository):
    def add(
        self,
        collection_pk: int,
        url: str,
        secret: str,
        event_types: Sequence[WebhookEventType],
        max_age_seconds: int,
        cursor_pk: int,
    ) -> Webhook:
        statement = sa.insert(webhooks).values(
            collection_key=collection_pk,
            url=url,
            secret=secret,
            event_types=list(event_types),
            max_age_seconds=max_age_seconds,
            cursor_key=cursor_pk,
        )
        return _to_webhook(self._execute(statement.returning(webhooks)).one())

    def get_by_id(self, collection_pk: int, webhook_id: str) -> Webhook:
        if row := self._find_row(_SELECT_BY_ID, collection_pk=collection_pk, id=webhook_id):
            return _to_webhook(row)
        raise ServiceError("webhook_not_found", "No webhook in this collection has this id.")

    def find_enabled(self, pk: int) -> Webhook | None:
        row = self._find_row(_SELECT_ENABLED_BY_PK, pk=pk)
        return _to_webhook(row) if row else None

    def list_enabled(self) -> list[Webhook]:
        return [_to_webhook(row) for row in self._execute(_SELECT_ENABLED)]

    def list_by_collection(self, collection_pk: int) -> list[Webhook]:
        query = _SELECT.filter_by(collection_key=collection_pk)
        return [_to_webhook(row) for row in self._execute(query)]

    def count_pending(self, webhook: Webhook) -> int:
        if not webhook.enabled:
            return 0
        unsent_count = (
            sa.select(sa.func.count())
            .select_from(
                outbox.outerjoin(events, events.c.key == outbox.c.event_key).outerjoin(
                    people, people.c.key == events.c.person_key
                )
            )
            .where(
                outbox.c.collection_key == webhook.collection_pk,
                outbox.c.key > webhooks.c.cursor_key,
                outbox.c.type.in_(webhook.event_types),
                people.c.muted.is_not(True),
            )
        )
        retry_count = sa.select(sa.func.count()).where(webhook_retries.c.webhook_key == webhook.pk)
        # One statement, so that a message that moves to the retries is counted once.
        total = unsent_count.scalar_subquery() + retry_count.scalar_subquery()
        query = sa.select(total).select_from(webhooks).where(webhooks.c.key == webhook.pk)
        return self._execute(query).scalar() or 0

    def update(self, pk: int, **columns: Any) -> None:
        if columns:
            self._execute(sa.update(webhooks).filter_by(key=pk).values(columns))

    def enable(self, pk: int, cursor_pk: int) -> None:
        self.update(pk, enabled=True, paused_until=None, cursor_key=cursor_pk)

    def disable(self, pk: int) -> None:
        self.update(pk, enabled=False)
        self._execute(sa.delete(webhook_retries).filter_by(webhook_key=pk))

    def advance_cursor(self, pk: int, cursor_pk: int) -> None:
        statement = sa.update(webhooks).filter_by(key=pk).where(webhooks.c.cursor_key < cursor_pk)
        self._execute(statement.values(cursor_key=cursor_pk))

    def add_expired_count(self, pk: int, count: int) -> None:
        if count:
            self.update(pk, expired_count=webhooks.c.expired_count + count)

    def delete(self, pk: int) -> None:
        self._execute(sa.delete(webhooks).filter_by(key=pk))

    def find_next_retry(self, pk: int) -> WebhookRetry | None:
        row = self._find_row(_SELECT_NEXT_RETRY, pk=pk)
        return (
            WebhookRetry(row.outbox_key, row.attempt_count, to_utc(row.due_time)) if row else None
        )

    def set_retry(
        self, pk: int, notification_pk: int, attempt_count: int, due_time: datetime
    ) -> None:
        """Does nothing if the notification was deleted or the webhook disabled meanwhile."""
        self.delete_retry(pk, notification_pk)
        values = (
            sa.select(
                webhooks.c.key,
                outbox.c.key,
                sa.literal(attempt_count),
                sa.literal(due_time, webhook_retries.c.due_time.type),
            )
            .join_from(webhooks, outbox, outbox.c.key == notification_pk)
            .where(webhooks.c.key == pk, webhooks.c.enabled)
        )
        self._execute(sa.insert(webhook_retries).from_select(webhook_retries.c.keys(), values))

    def delete_retry(self, pk: int, notification_pk: int) -> None:
        statement = sa.delete(webhook_retries).filter_by(webhook_key=pk, outbox_key=notification_pk)
        self._execute(statement)


def _to_webhook(row: Row) -> Webhook:
    return Webhook(
        pk=row.key,
        id=row.id,
        collection_pk=row.collection_key,
        url=row.url,
        secret=row.secret,
        event_types=tuple(row.event_types),
        max_age=timedelta(seconds=row.max_age_seconds),
        enabled=row.enabled,
        cursor_pk=row.cursor_key,
        paused_until=row.paused_until and to_utc(row.paused_until),
        last_success_time=row.last_success_time and to_utc(row.last_success_time),
        last_error=row.last_error,
        last_error_time=row.last_error_time and to_utc(row.last_error_time),
        expired_count=row.expired_count,
        created_at=to_utc(row.created_at),
    )
