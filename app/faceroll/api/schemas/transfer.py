"""A sample as one server exports it and another imports it."""

from base64 import b64encode
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Base64Bytes, BaseModel, Field

from faceroll import domain
from faceroll.api.schemas.fields import Consent, ExternalId, Source, SourceName, UtcTime
from faceroll.api.schemas.requests import StrictModel
from faceroll.api.schemas.responses import Named, ResponseModel
from faceroll.services.enrollment import EnrollmentResult, SampleImport
from faceroll.services.identity import PersonReference
from faceroll_core.imaging.face import Box
from faceroll_core.imaging.quality import Quality
from faceroll_core.model_registry import PROFILES
from faceroll_core.pipeline import EncodedChip

MAX_IMPORTED_SAMPLES = 50
MAX_BATCHED_IMPORTS = 200

Coordinate = Annotated[float, Field(ge=-1000, le=1000)]
Measure = Annotated[float, Field(ge=0, le=1e6)]
Offset = Annotated[int, Field(ge=0, le=2**28)]
Length = Annotated[int, Field(ge=1, le=2**28)]


class RecordOrigin(ResponseModel):
    """Kept on import, unless the server already uses the id."""

    id: str = Field(pattern=r"^[0-9a-f-]{36}$")
    created_at: UtcTime

    def get_origin(self) -> domain.Origin:
        return domain.Origin(self.id, self.created_at)


class PersonFields(BaseModel):
    name: str
    external_id: ExternalId | None = None
    metadata: Any = None
    consent: Consent | None = None
    expires_at: UtcTime | None = None
    muted: bool = False


class StoredPerson(PersonFields, RecordOrigin):
    pass


class BareName(PersonFields, StrictModel):
    pass


class StoredBox(ResponseModel):
    x: Offset
    y: Offset
    width: Length
    height: Length


class Measures(ResponseModel):
    size: Offset
    sharpness: Measure
    brightness: Offset
    turn: Measure


class StoredFace(RecordOrigin):
    source_hash: str = Field(pattern=r"^[0-9a-f]{64}$", description="SHA-256 of the photo")
    source_name: SourceName | None = None
    event_source: Source | None = Field(None, description="Set if an event was confirmed")
    box: StoredBox
    quality: Measures
    aligned_by: Literal[*PROFILES]  # type: ignore[valid-type]
    landmarks: list[tuple[Coordinate, Coordinate]] = Field(min_length=5, max_length=5)


class Exported(StoredFace):
    person: StoredPerson
    chip: str = Field(description="JPEG in base64")

    @classmethod
    def from_domain(cls, exported: domain.ExportedSample) -> Self:
        return cls.build(
            exported.sample,
            person=exported.person,
            chip=b64encode(exported.chip.jpeg),
            landmarks=exported.chip.landmarks.tolist(),
            event_source=exported.event_source,
            aligned_by=exported.chip.aligned_by,
        )


class Imported(StoredFace):
    chip: Base64Bytes

    def to_domain(self) -> domain.FaceSample:
        box, quality = self.box, self.quality
        return domain.FaceSample(
            self.source_hash,
            Box(box.x, box.y, box.width, box.height),
            Quality(quality.size, quality.sharpness, quality.brightness, quality.turn),
            EncodedChip(self.chip, np.array(self.landmarks, np.float32), self.aligned_by),
            self.get_origin(),
            self.source_name,
            self.event_source,
        )


class Import(StrictModel):
    person: Annotated[StoredPerson | BareName, Field(union_mode="left_to_right")]
    samples: list[Imported] = Field(max_length=MAX_IMPORTED_SAMPLES)
    restore_erased: bool = Field(
        False, description="Import a person who was erased since the export"
    )

    def to_domain(self) -> SampleImport:
        person = PersonReference(
            name=self.person.name,
            external_id=self.person.external_id,
            consent=self.person.consent.to_domain() if self.person.consent else None,
            expires_at=self.person.expires_at,
            muted=self.person.muted,
            restores_erased=self.restore_erased,
            metadata=self.person.metadata,
            is_from_archive=True,
            origin=self.person.get_origin() if isinstance(self.person, StoredPerson) else None,
        )
        return SampleImport(person, [sample.to_domain() for sample in self.samples])


class ImportReceipt(ResponseModel):
    person: Named
    duplicates: list[bool]

    @classmethod
    def from_domain(cls, result: EnrollmentResult) -> Self:
        return cls.build(result, duplicates=[item.is_duplicate for item in result.samples])


class ImportBatch(StrictModel):
    imports: list[Import] = Field(min_length=1, max_length=MAX_BATCHED_IMPORTS)


class ImportBatchReceipt(ResponseModel):
    receipts: list[ImportReceipt] = Field(description="One for each import that was stored")
