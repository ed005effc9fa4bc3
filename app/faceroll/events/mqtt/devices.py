"""Keeps Home Assistant's devices on the broker equal to what the database implies.

No deletion, merge or rename calls this module. It compares the expected messages with those that
it has sent, so a change is applied whichever process made it, and after any outage. A retained
topic is stored before its first message, and forgotten only when the broker has cleared it.
"""

import hashlib
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

from faceroll.domain import Collection, Event, MqttSource
from faceroll.events.mqtt.connection import BrokerConnection, Message
from faceroll.events.mqtt.messages import HomeAssistantMessages
from faceroll.storage.session import Session, Storage

BATCH_SIZE = 500  # messages in one step, so that events do not wait for a large gallery
SOURCE_LIFETIME = timedelta(days=90)  # without an event, after which its device is removed


class DeviceSynchronizer:
    """An instance serves one connection, since a restarted broker may have lost its messages."""

    def __init__(
        self, storage: Storage, connection: BrokerConnection, messages: HomeAssistantMessages
    ) -> None:
        self._storage = storage
        self._connection = connection
        self._messages = messages
        self._digests: dict[str, bytes] = {}  # of each topic's last accepted payload
        with storage.read() as session:
            self._retained_topics = session.mqtt.list_topics()

    def forget_sent_messages(self, *, retained: bool) -> None:
        """Make the next synchronization resend the retained messages, or else the images."""
        self._digests = {
            topic: digest
            for topic, digest in self._digests.items()
            if (topic in self._retained_topics) != retained
        }

    def synchronize_all(self) -> bool:
        """Return whether more messages remain."""
        with self._storage.read() as session:
            expected = [
                message
                for collection in session.collections.list_all()
                for message in self._build_sources(
                    session, collection, list_sources(session, collection)
                )
            ]
            for last_seen in session.mqtt.list_last_seen():
                expected += self._messages.build_person(last_seen)
        obsolete_topics = self._retained_topics - {message.topic for message in expected}
        # In reverse order, a device is removed before its state becomes an invalid empty payload.
        cleared_count = self._clear_topics(sorted(obsolete_topics, reverse=True)[:BATCH_SIZE])
        return BATCH_SIZE in (cleared_count, self._publish_changes(expected))

    def announce_sources(self, collection: Collection, sources: Sequence[MqttSource]) -> bool:
        """Publish the sources' states, and return whether any device is new."""
        with self._storage.read() as session:
            expected = self._build_sources(session, collection, sources)
        topic_count = len(self._retained_topics)
        self._publish_changes(expected)
        return len(self._retained_topics) > topic_count

    def _build_sources(
        self, session: Session, collection: Collection, sources: Sequence[MqttSource]
    ) -> list[Message]:
        pks = {pk for s in sources for pk in (s.last_event_pk, s.last_match_pk) if pk}
        events = _find_unmuted_events(session, pks) if pks else {}
        faces = session.events.find_faces(s.last_event_pk for s in sources)
        messages = []
        for source in sources:
            last_match = events.get(source.last_match_pk or 0)
            face = faces.get(source.last_event_pk) if source.last_event_pk in events else None
            messages += self._messages.build_source(collection, source.name, last_match)
            jpeg = face.chip.jpeg if face else b""
            messages.append(self._messages.build_image(collection, source.name, jpeg))
        return messages

    def _publish_changes(self, expected: Sequence[Message]) -> int:
        changed = [m for m in expected if self._digests.get(m.topic) != _hash_payload(m)]
        changed = changed[:BATCH_SIZE]
        if new_topics := {m.topic for m in changed if m.retain} - self._retained_topics:
            with self._storage.write() as session:
                session.mqtt.add_topics(new_topics)
            self._retained_topics |= new_topics
        accepted = self._connection.publish(changed)
        self._digests |= {message.topic: _hash_payload(message) for message in accepted}
        return len(accepted)

    def _clear_topics(self, topics: Sequence[str]) -> int:
        accepted = self._connection.publish([Message(topic, b"", retain=True) for topic in topics])
        if cleared_topics := {message.topic for message in accepted}:
            for topic in cleared_topics:
                self._digests.pop(topic, None)
            with self._storage.write() as session:
                session.mqtt.delete_topics(cleared_topics)
            self._retained_topics -= cleared_topics
        return len(accepted)


def list_sources(session: Session, collection: Collection) -> list[MqttSource]:
    return session.mqtt.list_sources(collection.pk, datetime.now(UTC) - SOURCE_LIFETIME)


def _find_unmuted_events(session: Session, pks: Iterable[int]) -> dict[int, Event]:
    events = session.events.find_by_pks(pks)
    people = session.people.find_by_pks(e.person.pk for e in events.values() if e.person)
    unmuted_pks = {pk for pk, person in people.items() if not person.muted}
    return {pk: e for pk, e in events.items() if not e.person or e.person.pk in unmuted_pks}


def _hash_payload(message: Message) -> bytes:
    return hashlib.sha256(message.payload).digest()
