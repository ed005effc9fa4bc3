"""Response bodies, and their conversion from domain types."""

from collections.abc import Callable
from dataclasses import asdict
from datetime import datetime
from typing import Annotated, Any, Self

from fastapi import Response
from pydantic import BaseModel, ConfigDict, Field

from faceroll import domain
from faceroll.api.schemas.fields import Consent
from faceroll.audit_actions import AuditAction
from faceroll.services import enrollment, models, people, review
from faceroll_core.liveness.decision import LivenessMode
from faceroll_core.matching.review import FindingKind

Notice = Annotated[
    str | None, Field(description="Set while a model that the request needs is missing")
]


class JpegResponse(Response):
    media_type = "image/jpeg"


class ZipResponse(Response):
    media_type = "application/zip"


class ResponseModel(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    @classmethod
    def build(cls, source: object, /, **overrides: Any) -> Self:
        """Read each field from `overrides`, else from the attribute of `source` with its name."""
        names = cls.model_fields.keys() - overrides.keys()
        return cls.model_validate({name: getattr(source, name) for name in names} | overrides)


class Page[Item](ResponseModel):
    items: list[Item]
    total: int
    next: str | None = Field(description="Send it as `cursor` for the next page")

    @classmethod
    def from_domain[Source](
        cls, page: domain.Page[Source], convert_item: Callable[[Source], Item]
    ) -> Self:
        return cls.build(page, items=[convert_item(item) for item in page.items])


class Box(ResponseModel):
    x: int
    y: int
    width: int
    height: int


class CollectionSummary(ResponseModel):
    id: str
    name: str
    liveness: LivenessMode


class Named(ResponseModel):
    id: str
    name: str
    external_id: str | None


class Person(Named):
    metadata: Any = None


class PersonRecord(Person):
    consent: Consent | None
    expires_at: datetime | None = Field(description="The time of automatic erasure")
    muted: bool


class Deletion(ResponseModel):
    people: list[Named]
    dry_run: bool


class Candidate(ResponseModel):
    person: Named
    score: float


class Quality(ResponseModel):
    score: float = Field(description="1 for a good photo, down to 0")
    advice: list[str] = Field(description="Any of: too small, blurred, too dark, side-on")
    size: int
    sharpness: float
    brightness: int
    turn: float


class Sample(ResponseModel):
    id: str
    box: Box
    quality: Quality
    source_name: str | None = Field(description="The name of the uploaded file")
    source_hash: str = Field(description="The SHA-256 of the uploaded file")
    manifold: list[float] | None
    created_at: datetime


class OwnedSample(Sample):
    person: Named


class EnrolledSample(Sample):
    duplicate: bool
    looks_like: Candidate | None = Field(description="Another person whom this face matches")
    unlike_person: bool = Field(description="It resembles none of this person's other samples")


class Enrollment(ResponseModel):
    person: Person
    new_person: bool
    samples: list[EnrolledSample]
    profile: str
    notice: Notice

    @classmethod
    def from_domain(
        cls, result: enrollment.EnrollmentResult, profile: str, notice: str | None
    ) -> Self:
        samples = [
            EnrolledSample.build(
                enrolled.sample,
                duplicate=enrolled.is_duplicate,
                looks_like=enrolled.duplicate_identity,
                unlike_person=enrolled.is_outlier,
            )
            for enrolled in result.samples
        ]
        return cls.build(
            result, new_person=result.is_new_person, samples=samples, profile=profile, notice=notice
        )


class ListedPerson(PersonRecord):
    sample_count: int
    first_sample_id: str | None = Field(description="For a thumbnail")
    created_at: datetime

    @classmethod
    def from_domain(cls, item: domain.PersonListItem) -> Self:
        return cls.build(
            item.person, sample_count=item.sample_count, first_sample_id=item.first_sample_id
        )


class WholePerson(PersonRecord):
    sample_count: int
    samples: list[Sample]
    created_at: datetime

    @classmethod
    def from_domain(cls, item: people.PersonWithSamples) -> Self:
        return cls.build(item.person, sample_count=len(item.samples), samples=item.samples)


class Size(ResponseModel):
    width: int
    height: int


class Finding(ResponseModel):
    id: str
    kind: FindingKind
    sample_id: str
    other_sample_id: str | None = Field(description="In a `conflict`, the second sample")
    person: Named
    suggested: Named | None = Field(description="Move the sample to, or merge the person with")
    strength: float = Field(description="0 to 1, comparable within a kind")
    advice: list[str]

    @classmethod
    def from_domain(cls, item: review.ReviewItem) -> Self:
        return cls.build(
            item,
            sample_id=item.sample.id,
            other_sample_id=item.other_sample.id if item.other_sample else None,
            suggested=item.suggested_person,
            advice=item.sample.quality.advice,
        )


class Point(ResponseModel):
    sample_id: str
    person: Named
    x: float
    y: float

    @classmethod
    def from_domain(cls, sample: domain.Sample) -> Self:
        x, y = sample.manifold or (0, 0)
        return cls.build(sample, sample_id=sample.id, x=x, y=y)


class Collection(ResponseModel):
    id: str = Field(description="Accepted in `?collection=`, and unchanged by a rename")
    name: str
    false_match_rate: float
    require_consent: bool
    person_retention_days: float | None
    event_retention_days: float
    unknown_retention_days: float
    liveness: LivenessMode
    profile: str
    created_at: datetime

    @classmethod
    def from_domain(cls, collection: domain.Collection) -> Self:
        return cls.build(collection, **asdict(collection.settings))


class ModelStatus(ResponseModel):
    version: int
    profile: str
    embedder: str | None = Field(description="The deep model that serves it; null if it has none")
    execution_provider: str = Field(description="What runs the deep model in this process")
    method: str
    people: int
    samples: int
    pending: int = Field(description="Changes not yet learned or erased; drains automatically")
    moving_to: str | None = Field(description="The profile that it is being re-embedded for")
    moving_to_embedder: str | None = Field(description="The embedder of `moving_to`")
    notice: str | None = Field(description="A condition that needs the operator's attention")
    false_match_rate: float
    threshold: float | None
    expected_false_match_rate: float | None
    expected_miss_rate: float | None = Field(
        description="FNIR in cross-validation; null if there are too few photos to estimate it"
    )
    validation_photos: int = Field(description="The photos that cross-validation used as probes")
    rerank_weight: float | None
    gom_weight: float | None = Field(description="GOM's fraction of the score")
    summary: str = Field(description="What validation found, in plain sentences")
    damaged_samples: list[str] = Field(description="Ids of samples that cannot be matched")

    @classmethod
    def from_domain(cls, status: models.ModelStatus) -> Self:
        return cls.build(
            status,
            version=status.collection.version.model,
            profile=status.collection.profile,
            method=status.collection.method,
            people=status.person_count,
            samples=status.sample_count,
            pending=status.pending_count,
            embedder=status.embedder_name,
            moving_to=status.target_profile_name,
            moving_to_embedder=status.target_embedder_name,
            false_match_rate=status.collection.target_fpir,
            expected_false_match_rate=status.expected_fpir,
            expected_miss_rate=status.expected_fnir,
            damaged_samples=status.damaged_sample_ids,
            validation_photos=status.validation_sample_count,
        )


class Job(ResponseModel):
    id: str
    state: domain.JobState
    method: str
    progress: float
    report: dict[str, Any] | None
    error: str | None
    created_at: datetime


class Scope(ResponseModel):
    role: domain.Role
    collection: str | None
    source: str | None
    liveness: LivenessMode
    notice: Notice


class Key(ResponseModel):
    role: domain.Role
    collection: str | None
    id: str
    label: str
    source: str | None
    liveness: LivenessMode
    created_at: datetime

    @classmethod
    def from_domain(cls, api_key: domain.ApiKey, **overrides: Any) -> Self:
        collection_name = api_key.collection.name if api_key.collection else None
        return cls.build(api_key, collection=collection_name, **overrides)


class IssuedKey(Key):
    key: str


class AuditEntry(ResponseModel):
    time: datetime
    action: AuditAction
    key_id: str | None = Field(description="Null for FACEROLL_ADMIN_KEY and for the server itself")
    key_label: str
    collection: str | None
    person_id: str | None
    target_id: str | None = Field(description="The key, or the person that a merge or move led to")
