"""The outbox consumer: connects, publishes events from a stored cursor, and stores its status."""

import logging
import math
import threading
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from faceroll.domain import (
    AnyNotification,
    CameraNotification,
    Collection,
    MqttSource,
    Notification,
)
from faceroll.events.mqtt import messages
from faceroll.events.mqtt.connection import BrokerConnection, BrokerError
from faceroll.events.mqtt.devices import DeviceSynchronizer, list_sources
from faceroll.mqtt_url import MqttUrl
from faceroll.settings import Settings
from faceroll.storage.session import Storage

BATCH_SIZE = 200
STEP_DURATION_S = 1.0  # after which a backlog yields to the checks for leadership and shutdown
MIN_RETRY_DELAY_S, MAX_RETRY_DELAY_S = 0.5, 8.0
# Home Assistant subscribes to a device's topics only after it has processed the configuration.
DISCOVERY_DELAY_S = 2.0
# Synchronization reads every person who has been seen, so its interval grows with its CPU time.
SYNC_COOLDOWN_FACTOR = 50
MIN_SYNC_INTERVAL_S, MAX_SYNC_INTERVAL_S = 0.4, 30.0

log = logging.getLogger(__name__)


class MqttPublisher:
    def __init__(self, storage: Storage, settings: Settings) -> None:
        self._storage = storage
        self._settings = settings
        self._url = settings.get_mqtt_url()
        self._session: _BrokerSession | None = None
        self._status: tuple[bool, str | None] | None = None
        self._retry_time, self._retry_delay_s = 0.0, MIN_RETRY_DELAY_S

    def run_step(self) -> bool:
        if self._url is None or time.monotonic() < self._retry_time:
            return False
        try:
            if self._session is None:
                if self._status is None:  # a leader that was killed left "connected"
                    self._store_status(False, None)
                self._session = _BrokerSession(self._storage, self._settings, self._url)
            self._store_status(True, self._session.run_step())
        except BrokerError as error:
            self._close_session()
            self._retry_time = time.monotonic() + self._retry_delay_s
            self._retry_delay_s = min(2 * self._retry_delay_s, MAX_RETRY_DELAY_S)
            self._store_status(False, str(error))
            return False
        self._retry_delay_s = MIN_RETRY_DELAY_S
        return True

    def suspend(self) -> None:
        """Leave the stored status alone: another leader may have written it."""
        self._close_session()
        self._status = None

    def _close_session(self) -> None:
        session, self._session = self._session, None
        if session:
            session.connection.close()

    def _store_status(self, is_connected: bool, error: str | None) -> None:
        if (is_connected, error) == self._status:
            return
        with self._storage.write() as session:
            session.mqtt.ensure_server_id()
            session.mqtt.set_status(is_connected, error)
        self._status = is_connected, error
        if error:
            log.warning("publishing to MQTT failed", extra={"reason": error})
        elif is_connected:
            log.info("connected to the MQTT broker")


class _BrokerSession:
    """The state that lasts as long as one connection."""

    def __init__(self, storage: Storage, settings: Settings, url: MqttUrl) -> None:
        self._storage = storage
        self._max_age = timedelta(seconds=settings.mqtt_max_age_seconds)
        with storage.write() as session:
            self._messages = messages.HomeAssistantMessages(session.mqtt.ensure_server_id())
        self._home_assistant_started = threading.Event()
        self._sync_time, self._image_resend_time = 0.0, math.inf
        # Replicas share the client id, so a dead leader's will cannot follow the next "online".
        will = self._messages.build_availability(messages.OFFLINE)
        self.connection = BrokerConnection(
            url, settings.mqtt_ca_file, self._messages.client_id, will
        )
        try:
            self._devices = DeviceSynchronizer(storage, self.connection, self._messages)
            self.connection.subscribe(
                messages.HOME_ASSISTANT_STATUS_TOPIC,
                messages.ONLINE,
                self._home_assistant_started.set,
            )
            self.connection.publish([self._messages.build_availability(messages.ONLINE)])
        except Exception:
            self.connection.close()
            raise

    def run_step(self) -> str | None:
        """Return why the broker refuses messages, if it does."""
        self.connection.check_health()
        deadline = time.monotonic() + STEP_DURATION_S
        has_more_work = True
        while has_more_work and time.monotonic() < deadline:
            with self._storage.read() as session:
                collections = session.collections.list_all()
            has_backlogs = [self._publish_batch(collection) for collection in collections]
            has_more_work = self._synchronize_devices() or any(has_backlogs)
        return self.connection.check_health()

    def _synchronize_devices(self) -> bool:
        now = time.monotonic()
        if self._home_assistant_started.is_set():
            self._home_assistant_started.clear()
            self._devices.forget_sent_messages(retained=True)
            self._sync_time, self._image_resend_time = now, now + DISCOVERY_DELAY_S
        elif now >= self._image_resend_time:
            self._devices.forget_sent_messages(retained=False)
            self._sync_time, self._image_resend_time = now, math.inf
        if now < self._sync_time:
            return False
        start_cpu_s = time.thread_time()
        if self._devices.synchronize_all():
            return True
        interval_s = SYNC_COOLDOWN_FACTOR * (time.thread_time() - start_cpu_s)
        self._sync_time = now + min(max(interval_s, MIN_SYNC_INTERVAL_S), MAX_SYNC_INTERVAL_S)
        return False

    def _publish_batch(self, collection: Collection) -> bool:
        """Return whether more notifications may remain."""
        with self._storage.read() as session:
            cursor = session.mqtt.get_cursor(collection.pk, datetime.now(UTC) - self._max_age)
            batch = session.outbox.list_all_after(collection.pk, cursor, BATCH_SIZE)
        if not batch:
            return False
        notifications = list(filter(_is_publishable, batch))
        events = [
            messages.build_event(collection, notification, expiry_s)
            for notification, expiry_s in self._select_unexpired(notifications)
        ]
        if len(self.connection.publish(events)) < len(events):
            return False  # they are retried until they expire
        if face_notifications := [n for n in notifications if isinstance(n, Notification)]:
            self._notify_home_assistant(collection, face_notifications)
        with self._storage.write() as session:
            if session.collections.find_by_pk(collection.pk, for_update=True):
                session.mqtt.set_cursor(collection.pk, batch[-1].pk)
        return len(batch) == BATCH_SIZE

    def _notify_home_assistant(
        self, collection: Collection, notifications: Sequence[Notification]
    ) -> None:
        """Publish the image before the event, so that an automation shows the event's face."""
        sources = self._store_sources(collection, notifications)
        if self._devices.announce_sources(collection, sources):
            time.sleep(DISCOVERY_DELAY_S)
            self._devices.forget_sent_messages(retained=False)
            self._devices.announce_sources(collection, sources)
        unexpired = self._select_unexpired(notifications)
        self.connection.publish([self._messages.build_event(*item) for item in unexpired])

    def _store_sources(
        self, collection: Collection, notifications: Sequence[Notification]
    ) -> list[MqttSource]:
        changed: dict[str, MqttSource] = {}
        with self._storage.write() as session:
            if not session.collections.find_by_pk(collection.pk, for_update=True):
                return []
            sources = {source.name: source for source in list_sources(session, collection)}
            for event in (notification.event for notification in notifications):
                previous = sources.get(event.source)
                if previous and event.end_time < previous.last_time:
                    continue  # an earlier visit that has been named since
                previous_match_pk = previous.last_match_pk if previous else None
                match_pk = event.pk if event.person else previous_match_pk
                source = MqttSource(event.source, event.time, event.pk, match_pk)
                sources[event.source] = changed[event.source] = source
            for source in changed.values():
                session.mqtt.save_source(collection.pk, source)
        return list(changed.values())

    def _select_unexpired[Item: AnyNotification](
        self, notifications: Sequence[Item]
    ) -> list[tuple[Item, int]]:
        """Return each with its remaining seconds. A row is written late after a database outage."""
        cutoff = datetime.now(UTC) - self._max_age
        lifetimes = ((n, n.occurrence_time - cutoff) for n in notifications)
        return [
            (notification, math.ceil(lifetime.total_seconds()))
            for notification, lifetime in lifetimes
            if lifetime > timedelta(0)
        ]


def _is_publishable(notification: AnyNotification) -> bool:
    if isinstance(notification, CameraNotification):
        return True
    return notification.is_deliverable and notification.type in messages.EVENT_TYPES
