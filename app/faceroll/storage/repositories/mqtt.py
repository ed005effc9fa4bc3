"""The MQTT publisher's state. Only the leader writes it, and it holds no name or image."""

import secrets
from collections.abc import Iterable
from datetime import datetime

import sqlalchemy as sa

from faceroll.domain import MqttSource, PersonLastSeen
from faceroll.storage.repositories.base import Repository, to_utc
from faceroll.storage.tables import (
    events,
    mqtt_cursors,
    mqtt_sources,
    mqtt_state,
    mqtt_topics,
    outbox,
    people,
)

_PERSON_EVENTS = events.alias()
_SELECT_LAST_SEEN = (
    sa.select(people.c.id, people.c.name, events.c.created_at, events.c.end_time)
    .select_from(people)
    .join(
        events,
        events.c.key
        == sa.select(_PERSON_EVENTS.c.key)
        .where(_PERSON_EVENTS.c.person_key == people.c.key)
        .order_by(_PERSON_EVENTS.c.created_at.desc())
        .limit(1)
        .correlate(people)
        .scalar_subquery(),
    )
    .where(~people.c.muted)
)


class MqttRepository(Repository):
    def ensure_server_id(self) -> str:
        """Return the id that distinguishes this database's topics from another's on one broker."""
        server_id: str | None = self._execute(sa.select(mqtt_state.c.server_id)).scalar()
        if server_id is None:
            server_id = secrets.token_hex(4)
            self._execute(sa.insert(mqtt_state), {"server_id": server_id, "connected": False})
        return server_id

    def get_status(self) -> tuple[bool, str | None]:
        """Return whether the leader is connected, and its last error."""
        row = self._find_row(sa.select(mqtt_state))
        return (row.connected, row.error) if row else (False, None)

    def set_status(self, is_connected: bool, error: str | None) -> None:
        self._execute(sa.update(mqtt_state).values(connected=is_connected, error=error))

    def get_cursor(self, collection_pk: int, default_time: datetime) -> int:
        """Return the last outbox pk handled, or else the last one before `default_time`."""
        query = sa.select(mqtt_cursors.c.outbox_key).filter_by(collection_key=collection_pk)
        if cursor := self._execute(query).scalar():
            return int(cursor)
        query = sa.select(outbox.c.key).filter_by(collection_key=collection_pk)
        query = query.where(outbox.c.created_at < default_time).order_by(outbox.c.key.desc())
        return self._execute(query.limit(1)).scalar() or 0

    def set_cursor(self, collection_pk: int, outbox_pk: int) -> None:
        self._execute(sa.delete(mqtt_cursors).filter_by(collection_key=collection_pk))
        values = {"collection_key": collection_pk, "outbox_key": outbox_pk}
        self._execute(sa.insert(mqtt_cursors), values)

    def list_sources(self, collection_pk: int, since: datetime) -> list[MqttSource]:
        query = sa.select(mqtt_sources).filter_by(collection_key=collection_pk)
        return [
            MqttSource(row.source, to_utc(row.last_time), row.last_event_key, row.last_match_key)
            for row in self._execute(query.where(mqtt_sources.c.last_time >= since))
        ]

    def save_source(self, collection_pk: int, source: MqttSource) -> None:
        key = {"collection_key": collection_pk, "source": source.name}
        values = {
            "last_time": source.last_time,
            "last_event_key": source.last_event_pk,
            "last_match_key": source.last_match_pk,
        }
        self._execute(sa.delete(mqtt_sources).filter_by(**key))
        self._execute(sa.insert(mqtt_sources), key | values)

    def list_last_seen(self) -> list[PersonLastSeen]:
        """Return the latest visit of each person who has one and is not muted."""
        return [
            PersonLastSeen(row.id, row.name, to_utc(row.created_at), to_utc(row.end_time))
            for row in self._execute(_SELECT_LAST_SEEN)
        ]

    def list_topics(self) -> set[str]:
        return set(self._execute(sa.select(mqtt_topics.c.topic)).scalars())

    def add_topics(self, topics: Iterable[str]) -> None:
        self._execute(sa.insert(mqtt_topics), [{"topic": topic} for topic in topics])

    def delete_topics(self, topics: Iterable[str]) -> None:
        statement = sa.delete(mqtt_topics).where(mqtt_topics.c.topic == sa.bindparam("name"))
        self._execute(statement, [{"name": topic} for topic in topics])
