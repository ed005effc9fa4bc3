"""Notifications, each written in the transaction of its event or its camera's change of state.

Writers hold the collection's lock, so within a collection pk order is commit order, and a reader
needs only the last pk that it handled. A row refers to its event or camera, and is deleted with it.
"""

from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from faceroll.domain import (
    AnyNotification,
    Camera,
    CameraNotification,
    Event,
    Notification,
    NotificationType,
)
from faceroll.storage.repositories.base import Repository, to_utc
from faceroll.storage.repositories.events import SELECT_EVENTS, to_event
from faceroll.storage.tables import cameras, collections, events, outbox, people

CAMERA_NOTIFICATION_RETENTION = timedelta(days=8)  # above any webhook's maximum age

_INSERT = sa.insert(outbox)
_SELECT_AFTER = (
    SELECT_EVENTS.add_columns(
        outbox.c.key.label("notification_key"),
        outbox.c.id.label("notification_id"),
        outbox.c.created_at.label("notification_time"),
        outbox.c.type,
        people.c.muted,
    )
    .join(outbox, outbox.c.event_key == events.c.key)
    .where(
        outbox.c.collection_key == sa.bindparam("collection_pk"),
        outbox.c.key > sa.bindparam("after"),
    )
    .order_by(outbox.c.key)
    .limit(sa.bindparam("limit"))
)
_SELECT_ALL_AFTER = (
    sa.select(outbox, cameras.c.id.label("camera_id"), cameras.c.name)
    .outerjoin_from(outbox, cameras, cameras.c.key == outbox.c.camera_key)
    .where(
        outbox.c.collection_key == sa.bindparam("collection_pk"),
        outbox.c.key > sa.bindparam("after"),
    )
    .order_by(outbox.c.key)
    .limit(sa.bindparam("limit"))
)
_SELECT_LAST_PKS = sa.select(
    collections.c.key,
    sa.select(sa.func.max(outbox.c.key))
    .where(outbox.c.collection_key == collections.c.key)
    .scalar_subquery(),
)


class OutboxRepository(Repository):
    def add(self, notification_type: NotificationType, event: Event) -> None:
        values = {
            "collection_key": event.collection_pk,
            "event_key": event.pk,
            "type": notification_type,
        }
        self._execute(_INSERT, values)

    def add_camera_change(self, camera: Camera, error: str | None) -> None:
        """Queue camera.offline if there is an `error`, else camera.online."""
        cutoff = datetime.now(UTC) - CAMERA_NOTIFICATION_RETENTION
        self._execute(
            sa.delete(outbox).filter_by(camera_key=camera.pk).where(outbox.c.created_at < cutoff)
        )
        values = {
            "collection_key": camera.collection_pk,
            "camera_key": camera.pk,
            "camera_error": error,
            "type": "camera.offline" if error else "camera.online",
        }
        self._execute(_INSERT, values)

    def list_all_after(
        self, collection_pk: int, after_pk: int, limit: int
    ) -> list[AnyNotification]:
        """Return the notifications of both events and cameras."""
        parameters = {"collection_pk": collection_pk, "after": after_pk, "limit": limit}
        if not (rows := self._execute(_SELECT_ALL_AFTER, parameters).all()):
            return []
        notifications: list[AnyNotification] = [
            CameraNotification(
                row.key,
                row.id,
                to_utc(row.created_at),
                row.type,
                row.camera_id,
                row.name,
                row.camera_error,
            )
            for row in rows
            if row.camera_id
        ]
        # A later event could move a cursor past a camera's row that the first query did not see.
        notifications += (
            n for n in self.list_after(collection_pk, after_pk, limit) if n.pk <= rows[-1].key
        )
        return sorted(notifications, key=lambda notification: notification.pk)

    def list_after(self, collection_pk: int, after_pk: int, limit: int) -> list[Notification]:
        """Return the notifications of events."""
        parameters = {"collection_pk": collection_pk, "after": after_pk, "limit": limit}
        return [
            Notification(
                row.notification_key,
                row.notification_id,
                to_utc(row.notification_time),
                row.type,
                to_event(row),
                bool(row.muted),
            )
            for row in self._execute(_SELECT_AFTER, parameters)
        ]

    def find_by_pk(self, collection_pk: int, pk: int) -> AnyNotification | None:
        return next((n for n in self.list_all_after(collection_pk, pk - 1, 1) if n.pk == pk), None)

    def find_first_pk_since(self, collection_pk: int, since: datetime) -> int | None:
        """Return the first pk of the events whose time is `since` or later."""
        query = (
            sa.select(sa.func.min(outbox.c.key))
            .join_from(events, outbox, outbox.c.event_key == events.c.key)
            .where(events.c.collection_key == collection_pk, events.c.created_at >= since)
        )
        return self._execute(query).scalar()

    def get_last_pks(self) -> dict[int, int]:
        """Return the last pk by collection pk; 0 for a collection without rows."""
        return {pk: last_pk or 0 for pk, last_pk in self._execute(_SELECT_LAST_PKS)}

    def get_last_pk(self, collection_pk: int) -> int:
        query = sa.select(sa.func.max(outbox.c.key)).where(outbox.c.collection_key == collection_pk)
        return self._execute(query).scalar() or 0
