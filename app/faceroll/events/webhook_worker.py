"""Delivers one webhook's messages, on its own thread so that it delays no other webhook.

Progress is stored after each attempt, so a crash repeats a message and never loses one.
"""

import asyncio
import logging
import random
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http import HTTPStatus

from faceroll.domain import SERVER_ACTOR, AnyNotification, CameraNotification, Webhook
from faceroll.events import payloads
from faceroll.events.webhook_sender import AttemptResult, Message, send_message
from faceroll.storage.session import Session, Storage

SCAN_BATCH_SIZE = 100
IDLE_INTERVAL_S = 1.0
FIRST_RETRY_DELAY_S, MAX_RETRY_DELAY_S = 1.0, 600.0
MAX_RETRY_DELAY_FRACTION = 0.1  # of the maximum age, so that late attempts still happen
MAX_RETRY_AFTER_S = 3600
# With these, Retry-After concerns the receiver rather than one message.
THROTTLING_STATUSES = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)

log = logging.getLogger(__name__)


class WebhookWorker:
    """First attempts go out in outbox order. Retries run concurrently, so they block none."""

    def __init__(self, storage: Storage, webhook: Webhook) -> None:
        self._storage = storage
        self._webhook_pk = webhook.pk
        self._loop = asyncio.new_event_loop()
        self._outbox_changed = asyncio.Event()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="webhook", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._set_event(self._outbox_changed)

    def stop(self) -> None:
        """Cancel the attempts in progress, which the next worker repeats."""
        self._set_event(self._stopping)

    def join(self) -> None:
        self._thread.join()

    def _set_event(self, event: asyncio.Event) -> None:
        with suppress(RuntimeError):  # the loop is closed
            self._loop.call_soon_threadsafe(event.set)

    def _run(self) -> None:
        self._loop.run_until_complete(self._deliver_until_stopped())
        self._loop.close()  # unlike asyncio.run, this does not wait for a stalled DNS lookup

    async def _deliver_until_stopped(self) -> None:
        async with asyncio.TaskGroup() as group:
            tasks = [
                group.create_task(_repeat_step(self._send_next_message, self._outbox_changed)),
                group.create_task(_repeat_step(self._retry_next_message, asyncio.Event())),
            ]
            await self._stopping.wait()
            for task in tasks:
                task.cancel()

    async def _send_next_message(self) -> float:
        """Return the delay before the next call, in seconds."""
        with self._storage.read() as session:
            if not (webhook := session.webhooks.find_enabled(self._webhook_pk)):
                return IDLE_INTERVAL_S
            notifications = session.outbox.list_all_after(
                webhook.collection_pk, webhook.cursor_pk, SCAN_BATCH_SIZE
            )
        cursor_pk, expired_count, attempt = webhook.cursor_pk, 0, None
        for notification in notifications:
            if _is_subscribed(webhook, notification):
                if _is_expired(webhook, notification):
                    expired_count += 1
                elif _is_paused(webhook):
                    break
                else:
                    attempt = notification, await _send_notification(webhook, notification)
            cursor_pk = notification.pk
            if attempt:
                break  # the next one is read again, since it may have been erased meanwhile
        if cursor_pk == webhook.cursor_pk:
            return IDLE_INTERVAL_S
        with self._storage.write() as session:
            session.webhooks.advance_cursor(webhook.pk, cursor_pk)
            session.webhooks.add_expired_count(webhook.pk, expired_count)
            if attempt:
                _record_attempt(session, webhook, *attempt, attempt_count=1)
        return 0

    async def _retry_next_message(self) -> float:
        """Return the delay before the next call, in seconds."""
        with self._storage.read() as session:
            webhook = session.webhooks.find_enabled(self._webhook_pk)
            retry = session.webhooks.find_next_retry(self._webhook_pk)
            if not (webhook and retry):
                return IDLE_INTERVAL_S
            notification = session.outbox.find_by_pk(webhook.collection_pk, retry.notification_pk)
        if notification is None:
            return 0  # the retry was deleted with it
        is_subscribed, result = _is_subscribed(webhook, notification), None
        if is_subscribed and not _is_expired(webhook, notification):
            if _is_paused(webhook):
                return IDLE_INTERVAL_S
            if (delay_s := (retry.due_time - datetime.now(UTC)).total_seconds()) > 0:
                return min(delay_s, IDLE_INTERVAL_S)
            result = await _send_notification(webhook, notification)
        with self._storage.write() as session:
            if result:
                _record_attempt(session, webhook, notification, result, retry.attempt_count + 1)
            else:
                session.webhooks.add_expired_count(webhook.pk, int(is_subscribed))
                session.webhooks.delete_retry(webhook.pk, notification.pk)
        # While the receiver is down, a long queue costs one attempt and one commit per interval.
        return IDLE_INTERVAL_S if result and result.status is None else 0


async def _repeat_step(run_step: Callable[[], Awaitable[float]], wakeup: asyncio.Event) -> None:
    while True:
        wakeup.clear()
        try:
            delay_s = await run_step()
        except Exception:
            log.exception("webhook delivery failed and will be retried")
            await asyncio.sleep(IDLE_INTERVAL_S)
            continue
        await asyncio.sleep(0)  # a step may finish without yielding
        with suppress(TimeoutError):
            await asyncio.wait_for(wakeup.wait(), delay_s)


def _is_subscribed(webhook: Webhook, notification: AnyNotification) -> bool:
    if isinstance(notification, CameraNotification):
        return notification.type in webhook.event_types
    is_late_correction = notification.time - notification.occurrence_time > webhook.max_age
    return (
        notification.type in webhook.event_types
        and notification.is_deliverable
        and not is_late_correction
    )


def _is_expired(webhook: Webhook, notification: AnyNotification) -> bool:
    return datetime.now(UTC) - notification.occurrence_time > webhook.max_age


def _is_paused(webhook: Webhook) -> bool:
    return webhook.paused_until is not None and datetime.now(UTC) < webhook.paused_until


async def _send_notification(webhook: Webhook, notification: AnyNotification) -> AttemptResult:
    data = payloads.build_data(notification).model_dump(mode="json")
    message = Message(notification.id, notification.type, notification.occurrence_time, data)
    return await send_message(webhook, message)


def compute_retry_delay(attempt_count: int, max_age: timedelta) -> timedelta:
    """Return an exponential backoff with jitter."""
    max_delay_s = min(MAX_RETRY_DELAY_FRACTION * max_age.total_seconds(), MAX_RETRY_DELAY_S)
    delay_s = min(FIRST_RETRY_DELAY_S * 2 ** min(attempt_count - 1, 20), max_delay_s)
    return timedelta(seconds=delay_s * random.uniform(0.5, 1))


def _record_attempt(
    session: Session,
    webhook: Webhook,
    notification: AnyNotification,
    result: AttemptResult,
    attempt_count: int,
) -> None:
    now = datetime.now(UTC)
    if result.error is None:
        session.webhooks.update(webhook.pk, last_success_time=now)
        session.webhooks.delete_retry(webhook.pk, notification.pk)
        return
    log.warning("webhook attempt failed", extra={"webhook_id": webhook.id, "cause": result.error})
    session.webhooks.update(webhook.pk, last_error=result.error, last_error_time=now)
    if result.status == HTTPStatus.GONE:
        session.webhooks.disable(webhook.pk)
        session.audit.add(
            "webhook.disabled", SERVER_ACTOR, webhook.collection_pk, target_id=webhook.id
        )
        return
    retry_after_time = now + timedelta(seconds=min(result.retry_after_s, MAX_RETRY_AFTER_S))
    if result.retry_after_s and result.status in THROTTLING_STATUSES:
        session.webhooks.update(webhook.pk, paused_until=retry_after_time)
    due_time = min(
        retry_after_time + compute_retry_delay(attempt_count, webhook.max_age),
        notification.occurrence_time + webhook.max_age,  # to be counted as expired then
    )
    session.webhooks.set_retry(webhook.pk, notification.pk, attempt_count, due_time)
