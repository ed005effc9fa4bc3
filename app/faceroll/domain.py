"""The stored entities. `pk` is a private primary key; `id` is the identifier that the API shows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from faceroll.audit_actions import AuditAction
from faceroll_core.liveness.decision import Liveness, LivenessMode, is_spoof

if TYPE_CHECKING:
    from faceroll_core.arrays import FloatArray
    from faceroll_core.imaging.face import Box
    from faceroll_core.imaging.quality import Quality
    from faceroll_core.matching.decision import Decision
    from faceroll_core.pipeline import EncodedChip

DEFAULT_COLLECTION_NAME = "default"
MAX_VISIT_DURATION = timedelta(hours=12)  # so that a day's events lie in a bounded index range
# The last frame of a visit may pass the maximum duration by one gap.
MAX_EVENT_DURATION = MAX_VISIT_DURATION + timedelta(minutes=5)
ALL_COLLECTIONS = "*"  # as the scope of a new API key

Role = Literal["identify", "enroll", "admin"]  # each includes the permissions of those before it
NotificationType = Literal["face.matched", "face.unknown", "face.uncertain", "face.spoof"]
NOTIFICATION_TYPES: dict[str, NotificationType] = {
    "match": "face.matched",
    "unknown": "face.unknown",
    "uncertain": "face.uncertain",
}
WebhookEventType = Literal[
    "face.matched", "face.unknown", "face.spoof", "camera.offline", "camera.online"
]
CameraState = Literal["connecting", "running", "failed", "disabled"]
JobState = Literal["queued", "running", "done", "failed"]


@dataclass(frozen=True)
class Page[Item]:
    items: Sequence[Item]
    total: int
    next: str | None  # the cursor of the next page


class GalleryVersion(NamedTuple):
    """Counters that only increase, one for each part of a gallery that a process caches."""

    sequence: int  # of the last change log entry
    model: int
    manifold: int


@dataclass(frozen=True)
class Actor:
    """Who the audit log names: an API key, or a part of the server."""

    key_id: str | None
    key_label: str


SERVER_ACTOR = Actor(None, "server")


@dataclass(frozen=True)
class CollectionSettings:
    """The field names are those of the API and of the columns."""

    false_match_rate: float
    require_consent: bool = False
    person_retention_days: float | None = None
    event_retention_days: float = 30
    unknown_retention_days: float = 0
    liveness: LivenessMode = "off"


@dataclass(frozen=True)
class Collection:
    pk: int
    name: str
    folded_name: str
    settings: CollectionSettings
    profile: str
    fingerprint: str  # of the extractor whose embeddings it is served from
    method: str
    version: GalleryVersion
    learned_sequence: int  # the last change log entry that the model includes
    created_at: datetime

    @property
    def target_fpir(self) -> float:
        return self.settings.false_match_rate

    @property
    def id(self) -> str:
        """Unchanged by a rename. It cannot equal a collection's name, which has no slash."""
        return f"collections/{self.pk}"


@dataclass(frozen=True)
class CollectionReference:
    """A name from a request. An id or a scoped key adds `pk`, which a rename cannot redirect."""

    name: str
    pk: int | None = None
    actor: Actor = SERVER_ACTOR  # who makes the request

    @classmethod
    def from_pk(cls, pk: int) -> CollectionReference:
        return cls("", pk)

    @classmethod
    def parse(cls, name_or_id: str) -> CollectionReference:
        match = re.fullmatch(r"collections/([0-9]{1,9})", name_or_id)
        return cls(name_or_id, int(match[1]) if match else None)


@dataclass(frozen=True)
class Consent:
    given_at: datetime
    purpose: str | None = None
    reference: str | None = None


@dataclass(frozen=True, kw_only=True)
class PersonAttributes:
    """What a caller can set on a person."""

    name: str
    external_id: str | None = None
    metadata: Any = None
    consent: Consent | None = None
    expires_at: datetime | None = None
    muted: bool = False  # their events are recorded, but not sent to webhooks or MQTT

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= datetime.now(UTC)


@dataclass(frozen=True, kw_only=True)
class PersonSummary:
    pk: int
    id: str
    name: str
    external_id: str | None

    def to_problem_member(self) -> dict[str, str | None]:
        """Return the JSON object by which an error refers to this person."""
        return {"id": self.id, "name": self.name, "external_id": self.external_id}


@dataclass(frozen=True, kw_only=True)
class Person(PersonAttributes, PersonSummary):
    collection_pk: int
    sort_key: str
    last_active_at: datetime | None  # set only while the collection has a retention period
    origin_id: str | None  # the id in the archive that this person was imported from
    created_at: datetime


@dataclass(frozen=True)
class PersonListItem:
    person: Person
    sample_count: int
    first_sample_id: str | None


@dataclass(frozen=True)
class Origin:
    """The id and creation time that an imported record had on the exporting server."""

    id: str
    created_at: datetime


@dataclass(frozen=True)
class FaceSample:
    """Everything that is kept of an enrolled image."""

    source_hash: str  # SHA-256 of the image file
    box: Box
    quality: Quality
    chip: EncodedChip
    origin: Origin | None = None
    source_name: str | None = None  # of the image file
    event_source: str | None = None  # for a confirmed event, whose id is what source_hash digests


@dataclass(frozen=True)
class Sample:
    pk: int
    id: str
    person: PersonSummary
    source_hash: str
    source_name: str | None
    box: Box
    quality: Quality
    created_at: datetime
    manifold: list[float] | None = None  # GILTSA coordinates, which are not stored


@dataclass(frozen=True)
class ExportedSample:
    sample: Sample
    person: Person
    chip: EncodedChip
    event_source: str | None


@dataclass(frozen=True)
class Template:
    sample_id: str
    fingerprint: str
    values: list[float]


@dataclass(frozen=True, kw_only=True)
class Event:
    """One visit by one face to one source."""

    pk: int
    id: str
    collection_pk: int
    time: datetime
    end_time: datetime
    source: str
    decision: Decision
    person: PersonSummary | None
    candidate_pk: int | None  # whom an event without a match probably shows
    score: float | None
    has_image: bool = False
    liveness: Liveness | None = None

    @property
    def is_spoof(self) -> bool:
        return is_spoof(self.liveness)

    @property
    def notification_type(self) -> NotificationType:
        return "face.spoof" if self.is_spoof else NOTIFICATION_TYPES[self.decision]


@dataclass(frozen=True)
class EventFace:
    box: Box
    quality: Quality
    chip: EncodedChip
    fingerprint: str
    embedding: FloatArray


@dataclass(frozen=True)
class EventFilter:
    person_pk: int | None = None
    source: str | None = None
    decision: Decision | None = None
    since: datetime | None = None
    until: datetime | None = None


@dataclass(frozen=True)
class UnknownCluster:
    """Events without a person whose faces are probably one person's."""

    id: str
    first_time: datetime
    last_time: datetime
    event_ids: Sequence[str]  # newest first

    @property
    def event_count(self) -> int:
        return len(self.event_ids)


class Presence(NamedTuple):
    first_time: datetime
    last_time: datetime
    event_count: int


@dataclass(frozen=True)
class Notification:
    pk: int
    id: str
    time: datetime
    type: NotificationType
    event: Event  # as it is now
    is_muted: bool

    @property
    def is_deliverable(self) -> bool:
        """False for a muted person, and once the event has another decision."""
        return not self.is_muted and self.type == self.event.notification_type

    @property
    def occurrence_time(self) -> datetime:
        """A correction is queued long after its visit, and must not look like an arrival."""
        return min(self.time, self.event.end_time)


@dataclass(frozen=True)
class CameraRegion:
    """A rectangle in fractions of the frame's width and height."""

    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True, kw_only=True)
class CameraSettings:
    """The field names are those of the API and of the columns."""

    name: str
    url: str = field(repr=False)  # may contain credentials
    verify_tls: bool
    enabled: bool
    fps: float
    region: CameraRegion | None
    min_face_size: int
    liveness: LivenessMode


@dataclass(frozen=True)
class Camera:
    pk: int
    id: str
    collection_pk: int
    settings: CameraSettings
    state: CameraState
    error: str | None
    notified_state: CameraState | None  # of the last camera.online or camera.offline
    created_at: datetime


@dataclass(frozen=True)
class CameraNotification:
    pk: int
    id: str
    time: datetime
    type: Literal["camera.offline", "camera.online"]
    camera_id: str
    camera_name: str
    error: str | None  # at `time`

    @property
    def occurrence_time(self) -> datetime:
        return self.time


type AnyNotification = Notification | CameraNotification


@dataclass(frozen=True)
class Webhook:
    pk: int
    id: str
    collection_pk: int
    url: str = field(repr=False)  # may contain credentials
    secret: str = field(repr=False)
    event_types: tuple[WebhookEventType, ...]
    max_age: timedelta
    enabled: bool
    cursor_pk: int  # the last notification that was attempted, skipped or expired
    paused_until: datetime | None  # by the receiver's Retry-After
    last_success_time: datetime | None
    last_error: str | None
    last_error_time: datetime | None
    expired_count: int
    created_at: datetime


@dataclass(frozen=True)
class WebhookRetry:
    notification_pk: int
    attempt_count: int
    due_time: datetime


@dataclass(frozen=True)
class AuditEntry:
    pk: int
    time: datetime
    action: AuditAction
    key_id: str | None
    key_label: str
    collection: str | None  # its current name; None if it was deleted, or for a global key
    person_id: str | None
    target_id: str | None  # the key, or the person that a merge or move led to


@dataclass(frozen=True)
class MqttStatus:
    enabled: bool
    connected: bool
    broker: str | None
    error: str | None


@dataclass(frozen=True)
class MqttSource:
    """A source's last published events, which may have been deleted since."""

    name: str
    last_time: datetime
    last_event_pk: int
    last_match_pk: int | None


@dataclass(frozen=True)
class PersonLastSeen:
    """A person's latest visit."""

    person_id: str
    name: str
    time: datetime
    end_time: datetime


@dataclass(frozen=True)
class ApiKey:
    pk: int
    id: str
    role: Role
    label: str
    collection: CollectionReference | None  # None for a key that covers every collection
    source: str | None  # under which its requests are recorded as events
    liveness: LivenessMode
    is_generated: bool  # the admin key that the server created at first start
    created_at: datetime


@dataclass(frozen=True)
class Job:
    pk: int
    id: str
    collection_pk: int
    method: str
    state: JobState
    progress: float
    report: dict[str, Any] | None
    error: str | None
    created_at: datetime


@dataclass(frozen=True)
class Erasure:
    """A deletion whose data may remain in a checkpoint or in the database's files."""

    pk: int
    collection_pk: int | None  # None if no checkpoint holds the data, as after deleting events


class Dismissal(NamedTuple):
    """A dismissed review finding: about one sample, or two people in ascending pk order."""

    kind: str
    sample_pk: int | None = None
    person_pk: int | None = None
    other_person_pk: int | None = None
