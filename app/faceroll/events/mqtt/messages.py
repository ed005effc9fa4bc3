"""Topics and payloads. Home Assistant's topics hold ids only, never a person's name."""

import hashlib
import re
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

import regex
from anyascii import anyascii
from pydantic_core import to_json

from faceroll.domain import (
    DEFAULT_COLLECTION_NAME,
    AnyNotification,
    Collection,
    Event,
    Notification,
    PersonLastSeen,
)
from faceroll.events import payloads
from faceroll.events.mqtt.connection import Message

EVENT_TYPES = ("face.matched", "face.unknown", "face.spoof")
HOME_ASSISTANT_STATUS_TOPIC = "homeassistant/status"
ONLINE, OFFLINE = b"online", b"offline"
ORIGIN = {"name": "faceroll", "sw_version": version("faceroll")}
# Wildcards, the separator, the escape character, and what makes a broker disconnect.
RESERVED_PATTERN = regex.compile(r"[+#/%\p{Cc}\p{Noncharacter_Code_Point}]")


def escape_topic_level(text: str) -> str:
    return RESERVED_PATTERN.sub(lambda match: quote(match[0], safe=""), text)


def build_event(collection: Collection, notification: AnyNotification, expiry_s: int) -> Message:
    body = {
        "id": notification.id,
        "type": notification.type,
        "timestamp": notification.time,
        "data": payloads.build_data(notification),
    }
    subtopic = "events" if isinstance(notification, Notification) else "cameras"
    topic = f"faceroll/{escape_topic_level(collection.name)}/{subtopic}"
    return Message(topic, to_json(body), expiry_s=expiry_s)


class HomeAssistantMessages:
    def __init__(self, server_id: str) -> None:
        self.client_id = f"faceroll-{server_id}"
        self._prefix = f"faceroll/servers/{server_id}"

    def build_availability(self, payload: bytes) -> Message:
        return Message(f"{self._prefix}/status", payload, retain=True)

    def build_event(self, notification: Notification, expiry_s: int) -> Message:
        """Each field but `event_type` becomes an attribute of the event entity."""
        event, person = notification.event, notification.event.person
        body = {
            "event_type": notification.type,
            "event_id": event.id,
            "person": person and person.name,
            "person_id": person and person.id,
            "external_id": person and person.external_id,
            "score": event.score,
        }
        topic = f"{self._prefix}/{_build_source_id(event.collection_pk, event.source)}/event"
        return Message(topic, to_json(body), expiry_s=expiry_s)

    def build_image(self, collection: Collection, source: str, jpeg: bytes) -> Message:
        """It is not retained, so that the broker stores no face."""
        return Message(f"{self._prefix}/{_build_source_id(collection.pk, source)}/image", jpeg)

    def build_source(
        self, collection: Collection, source: str, last_match: Event | None
    ) -> list[Message]:
        source_id = _build_source_id(collection.pk, source)
        prefix = f"{self._prefix}/{source_id}"
        is_default = collection.folded_name == DEFAULT_COLLECTION_NAME
        name = source if is_default else f"{collection.name} {source}"
        components: dict[str, dict[str, Any]] = {
            "face": {
                "platform": "event",
                "name": "Face",
                "state_topic": f"{prefix}/event",
                "event_types": EVENT_TYPES,
            },
            "last_face": {
                "platform": "image",
                "name": "Last face",
                "image_topic": f"{prefix}/image",
                "content_type": "image/jpeg",
            },
            "last_person": {
                "platform": "sensor",
                "name": "Last person",
                "state_topic": f"{prefix}/last_person",
                "value_template": "{{ value_json.name }}",
            },
        }
        for key, component in components.items():
            slug = "_".join(re.findall("[a-z0-9]+", anyascii(f"{name[:100]} {key}").lower()))
            component["default_entity_id"] = f"{component['platform']}.faceroll_{slug}"
        person = last_match and last_match.person
        state = to_json({"name": person.name if person else None})
        return [
            Message(f"{prefix}/last_person", state, retain=True),
            self._build_device(source_id, name, "Source", components),
        ]

    def build_person(self, last_seen: PersonLastSeen) -> list[Message]:
        device_id = f"person-{last_seen.person_id}"
        topic = f"{self._prefix}/{device_id}/last_seen"
        component = {
            "platform": "sensor",
            "name": "Last seen",
            "device_class": "timestamp",
            "state_topic": topic,
        }
        # A long visit changes the sensor once a minute, not at every frame.
        time = max(last_seen.time, last_seen.end_time.replace(second=0, microsecond=0))
        return [
            Message(topic, time.isoformat(timespec="seconds").encode(), retain=True),
            self._build_device(device_id, last_seen.name, "Person", {"last_seen": component}),
        ]

    def _build_device(
        self, device_id: str, name: str, model: str, components: dict[str, dict[str, Any]]
    ) -> Message:
        identifier = f"{self.client_id}-{device_id}"
        device = {"identifiers": [identifier], "name": name, "manufacturer": "faceroll"}
        body = {
            "device": {**device, "model": model},
            "origin": ORIGIN,
            "availability_topic": self.build_availability(ONLINE).topic,
            "qos": 1,
            "components": {
                key: {**component, "unique_id": f"{identifier}-{key}"}
                for key, component in components.items()
            },
        }
        return Message(f"homeassistant/device/{identifier}/config", to_json(body), retain=True)


def _build_source_id(collection_pk: int, source: str) -> str:
    return f"source-{collection_pk}-{hashlib.sha256(source.encode()).hexdigest()[:16]}"
