"""Typed dictionaries for the API's responses. docs/api.md defines each field.

A test checks that these types equal the OpenAPI schema.
"""

from typing import Any, Literal, NotRequired, TypedDict

from faceroll.audit_actions import AuditAction

Decision = Literal["match", "uncertain", "unknown"]
LivenessMode = Literal["off", "reject_spoof", "require_live"]


class Liveness(TypedDict):
    result: Literal["live", "spoof", "undetermined"]
    score: float


class Box(TypedDict):
    x: int
    y: int
    width: int
    height: int


class ImageSize(TypedDict):
    width: int
    height: int


class Named(TypedDict):
    id: str
    name: str
    external_id: str | None


class Candidate(TypedDict):
    person: Named
    score: float


class QualityMeasures(TypedDict):
    size: int
    sharpness: float
    brightness: int
    turn: float


class Quality(QualityMeasures):
    score: float
    advice: list[str]


class Sample(TypedDict):
    id: str
    box: Box
    quality: Quality
    source_name: str | None
    source_hash: str
    manifold: list[float] | None
    created_at: str


class EnrolledSample(Sample):
    duplicate: bool
    looks_like: Candidate | None
    unlike_person: bool


class OwnedSample(Sample):
    person: Named


class Person(Named):
    metadata: Any


class Consent(TypedDict):
    given_at: str
    purpose: str | None
    reference: str | None


class PersonRecord(Person):
    consent: Consent | None
    expires_at: str | None
    muted: bool


class Deletion(TypedDict):
    people: list[Named]
    dry_run: bool


class ListedPerson(PersonRecord):
    sample_count: int
    first_sample_id: str | None
    created_at: str


class PersonDetail(PersonRecord):
    sample_count: int
    samples: list[Sample]
    created_at: str


class Enrollment(TypedDict):
    person: Person
    new_person: bool
    samples: list[EnrolledSample]
    profile: str
    notice: str | None


class Pose(TypedDict):
    yaw: float
    pitch: float
    roll: float


class DetectedFace(TypedDict):
    box: Box
    confidence: float
    landmarks: list[list[float]]
    pose: Pose
    quality: Quality
    embedding: NotRequired[list[float]]
    liveness: Liveness | None


class Detection(TypedDict):
    image: ImageSize
    faces: list[DetectedFace]
    fingerprint: NotRequired[str]
    notice: str | None


class Video(ImageSize):
    duration: float
    truncated: bool
    damaged_frame_count: int


class TrackDetection(TypedDict):
    time: float
    box: Box


class Track(TypedDict):
    start: float
    end: float
    decision: Decision
    person: Person | None
    score: float | None
    liveness: Liveness | None
    decided_at: float | None
    detections: list[TrackDetection]


class VideoIdentification(TypedDict):
    video: Video
    tracks: list[Track]
    notice: str | None


class Face(TypedDict):
    box: Box
    landmarks: list[list[float]]
    quality: Quality
    decision: Decision
    person: Person | None
    candidates: list[Candidate]
    liveness: Liveness | None


class Identification(TypedDict):
    image: ImageSize
    model_version: int
    threshold: float
    faces: list[Face]
    profile: str
    notice: str | None


class FrameFace(TypedDict):
    track_id: int
    box: Box
    decision: Decision
    person: Person | None
    score: float | None
    liveness: Liveness | None
    quality: Quality


class FrameIdentification(TypedDict):
    image: ImageSize
    faces: list[FrameFace]
    notice: str | None


class Verification(TypedDict):
    decision: Decision
    score: float
    threshold: float
    box: Box
    liveness: Liveness | None
    notice: str | None


class ExportedPerson(PersonRecord):
    created_at: str


class ExportedSample(TypedDict):
    id: str
    person: ExportedPerson
    chip: str  # a base64-encoded JPEG
    landmarks: list[list[float]]
    aligned_by: str
    event_source: str | None
    source_hash: str
    source_name: str | None
    box: Box
    quality: QualityMeasures
    created_at: str


class ImportResult(TypedDict):
    person: Named
    duplicates: list[bool]


class ImportBatchResult(TypedDict):
    receipts: list[ImportResult]


class Event(TypedDict):
    id: str
    time: str
    end_time: str
    source: str
    decision: Decision
    person: Named | None
    score: float | None
    liveness: Liveness | None
    has_image: bool


class AttendanceItem(TypedDict):
    person: Named
    date: str
    first_time: str | None
    last_time: str | None
    event_count: int


class Finding(TypedDict):
    id: str
    kind: Literal["mislabelled", "same_person", "no_face", "conflict", "outlier", "poor_photo"]
    sample_id: str
    other_sample_id: str | None
    person: Named
    suggested: Named | None
    strength: float
    advice: list[str]


class MapPoint(TypedDict):
    sample_id: str
    person: Named
    x: float
    y: float


class CollectionSummary(TypedDict):
    id: str
    name: str
    liveness: LivenessMode


class Collection(CollectionSummary):
    false_match_rate: float
    require_consent: bool
    person_retention_days: float | None
    event_retention_days: float
    unknown_retention_days: float
    profile: str
    created_at: str


class ModelStatus(TypedDict):
    version: int
    profile: str
    execution_provider: str
    method: str
    people: int
    samples: int
    pending: int
    embedder: str | None
    moving_to: str | None
    moving_to_embedder: str | None
    notice: str | None
    false_match_rate: float
    threshold: float | None
    expected_false_match_rate: float | None
    expected_miss_rate: float | None
    validation_photos: int
    rerank_weight: float | None
    gom_weight: float | None
    summary: str
    damaged_samples: list[str]


class Unknown(TypedDict):
    id: str
    event_count: int
    first_time: str
    last_time: str
    event_ids: list[str]


class UnknownEnrollment(TypedDict):
    person: Person
    new_person: bool
    sample_ids: list[str]
    event_ids: list[str]


class Job(TypedDict):
    id: str
    state: Literal["queued", "running", "done", "failed"]
    method: str
    progress: float
    report: dict[str, Any] | None
    error: str | None
    created_at: str


class MqttStatus(TypedDict):
    enabled: bool
    connected: bool
    broker: str | None
    error: str | None


class KeyScope(TypedDict):
    role: Literal["identify", "enroll", "admin"]
    collection: str | None
    source: str | None
    notice: str | None
    liveness: LivenessMode


class Key(TypedDict):
    id: str
    role: Literal["identify", "enroll", "admin"]
    collection: str | None
    label: str
    source: str | None
    created_at: str
    liveness: LivenessMode


class IssuedKey(Key):
    key: str


class Webhook(TypedDict):
    id: str
    url: str
    event_types: list[
        Literal["face.matched", "face.unknown", "face.spoof", "camera.offline", "camera.online"]
    ]
    max_age_seconds: int
    enabled: bool
    last_success_time: str | None
    last_error: str | None
    last_error_time: str | None
    pending_count: int
    expired_count: int
    created_at: str


class CreatedWebhook(Webhook):
    secret: str


class WebhookTestResult(TypedDict):
    delivered: bool
    status: int | None
    error: str | None


class AuditEntry(TypedDict):
    time: str
    action: AuditAction
    key_id: str | None
    key_label: str
    collection: str | None
    person_id: str | None
    target_id: str | None


class CameraRegion(TypedDict):
    x: float
    y: float
    width: float
    height: float


class Camera(TypedDict):
    id: str
    name: str
    url: str
    verify_tls: bool
    enabled: bool
    fps: float
    region: CameraRegion | None
    min_face_size: int
    state: Literal["connecting", "running", "failed", "disabled"]
    error: str | None
    created_at: str
    liveness: LivenessMode


class CameraTestResult(TypedDict):
    connected: bool
    error: str | None
    width: int | None
    height: int | None
    codec: str | None
    fps: float | None
    image: str | None


class CameraTrack(TypedDict):
    id: str
    box: Box
    decision: Decision
    person: Named | None
    score: float | None
    liveness: Liveness | None
    quality: Quality


class CameraView(TypedDict):
    image: str
    width: int
    height: int
    tracks: list[CameraTrack]
    notice: str | None


class LivenessCalibration(TypedDict):
    source: str
    kept: bool
    reason: Literal["beats_default", "default_is_as_good", "too_few_examples", "not_separable"]
    detail: str
    method: Literal["threshold", "iknda", "iknda_gom"] | None
    apcer: float | None
    bpcer: float | None
    default_apcer: float | None
    default_bpcer: float | None
    live_count: int
    attack_count: int
    updated_at: str


class SkippedPhoto(TypedDict):
    kind: Literal["live", "attack"]
    index: int
    reason: Literal["no_face", "poor_quality", "unreadable_image", "too_large", "duplicate"]


class LivenessCalibrationResult(LivenessCalibration):
    skipped: list[SkippedPhoto]
