"""Request bodies that carry photos: multipart, JSON with base64, or raw."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import from_json

from faceroll.api.schemas.fields import Consent, ExternalId, Source, UtcTime
from faceroll.api.schemas.requests import FpirField, LivenessField, StrictModel, normalize_choice
from faceroll.services.face_selection import FaceChoice

IMAGE_FIELDS = ("image", "reference")
EXAMPLE_FIELDS = ("live", "attack")
VIDEO_FIELD = "video"
MAX_FACE_INDEX_DIGITS = 5


def _parse_face_choice(value: Any) -> Any:
    text = "" if value is None else str(value).strip().lower()
    if text in ("", "center", "centre", "largest", "whole"):
        return {"": None, "centre": "center"}.get(text, text)
    if text.isascii() and text.isdigit() and len(text) <= MAX_FACE_INDEX_DIGITS:
        return int(text)
    raise ValueError("must be center, largest, whole, or a zero-based index")


def parse_empty_as_none(value: Any) -> Any:
    return None if value == "" else value


def _unwrap_single_image(images: Any) -> Any:
    if not isinstance(images, list) or len(images) != 1:
        raise ValueError("send exactly one photo")
    return images[0]


ImageField = Annotated[bytes, BeforeValidator(_unwrap_single_image)]
ImageListField = Annotated[list[bytes], Field(min_length=1)]
FaceField = Annotated[FaceChoice, BeforeValidator(_parse_face_choice)]
WholeFaceField = Annotated[Literal["whole"] | None, BeforeValidator(normalize_choice)]


class EnrollForm(StrictModel):
    image: ImageListField
    person: str | None = Field(None, description="A new or existing name")
    person_id: str | None = None
    external_id: Annotated[ExternalId | None, BeforeValidator(parse_empty_as_none)] = None
    consent: Consent | None = Field(None, description="JSON: given_at, purpose, reference")
    expires_at: Annotated[UtcTime | None, BeforeValidator(parse_empty_as_none)] = None
    metadata: Any = Field(None, description="JSON that is stored and returned with a match")
    new: bool = Field(False, description="Fail if the name exists")
    face: FaceField = None

    @field_validator("metadata", "consent", mode="before")
    @classmethod
    def _parse_json_text(cls, value: Any, info: ValidationInfo) -> Any:
        """A form field or query parameter holds JSON text; a JSON body holds the value itself."""
        if info.context and info.field_name in info.context["json_fields"]:
            return value
        return from_json(value.strip() or "null")

    @model_validator(mode="after")
    def _require_one_identifier(self) -> Self:
        self.person_id = self.person_id or None
        if (self.person_id or self.external_id) and not self.person:
            self.person = None
        elif self.person is None or self.person_id:
            raise ValueError("send either person (a name) or person_id, or an external_id")
        return self


class PreviewForm(StrictModel):
    image: ImageField
    max_size: int = Field(1600, ge=16, le=4096, description="Of the longer side, in pixels")


class DetectForm(StrictModel):
    image: ImageField
    face: WholeFaceField = None
    embedding: bool = Field(False, description="Add each face's embedding. Needs the enroll role")
    source: Annotated[Source | None, BeforeValidator(parse_empty_as_none)] = Field(
        None, description="Selects a liveness calibration; nothing is recorded"
    )
    liveness: LivenessField = None


class IdentifyForm(StrictModel):
    image: ImageField
    top_k: int = Field(3, ge=1, le=10)
    face: WholeFaceField = None
    false_match_rate: FpirField | None = None
    source: Annotated[Source | None, BeforeValidator(parse_empty_as_none)] = None
    liveness: LivenessField = None


class VerifyForm(StrictModel):
    image: ImageField
    person: str | None = Field(None, description="The claimed name")
    external_id: Annotated[ExternalId | None, BeforeValidator(parse_empty_as_none)] = None
    reference: ImageField | None = None
    face: FaceField = Field(None, description="Which face of `image`")
    reference_face: FaceField = Field(None, description="Which face of `reference`")
    false_match_rate: FpirField | None = None
    source: Annotated[Source | None, BeforeValidator(parse_empty_as_none)] = None
    liveness: LivenessField = None

    @model_validator(mode="after")
    def _require_one_claim(self) -> Self:
        if bool(self.person or self.external_id) == (self.reference is not None):
            raise ValueError(
                "send either person (a name) or external_id, or reference (a second photo)"
            )
        if self.reference is not None and self.source:
            raise ValueError("source requires person or external_id")
        if self.reference is None and self.reference_face is not None:
            raise ValueError("reference_face requires reference")
        return self
