"""JSON request bodies."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from faceroll.api.schemas.fields import ConsentChange, ExternalId, Source, UtcTime
from faceroll.domain import Role
from faceroll.services.metadata import MergeSide
from faceroll_core.liveness.decision import LivenessMode
from faceroll_core.matching.reranker import Method

MAX_BULK_IDS = 10_000


def normalize_choice(value: Any) -> Any:
    return value.strip().lower() or None if isinstance(value, str) else value


LivenessField = Annotated[
    LivenessMode | None,
    BeforeValidator(normalize_choice),
    Field(description="The strictest of the request's, the key's and the collection's applies"),
]
FpirField = Annotated[
    float, Field(ge=1e-9, le=0.5, description="FPIR: the fraction of impostor probes that match")
]


class StrictModel(BaseModel):
    """Rejects unknown fields, so that a misspelled one is not silently ignored."""

    model_config = ConfigDict(extra="forbid")


class CollectionChange(StrictModel):
    name: str | None = None
    false_match_rate: FpirField | None = None
    require_consent: bool | None = Field(None, description="Refuse a new person without `consent`")
    person_retention_days: float | None = Field(
        None, gt=0, le=36_500, description="Erase people not enrolled or matched for this long"
    )
    event_retention_days: float | None = Field(None, ge=0, le=36_500)
    unknown_retention_days: float | None = Field(
        None, ge=0, le=36_500, description="Keep the face of an event without a match"
    )
    liveness: LivenessField = None

    def get_settings(self) -> dict[str, Any]:
        """Return the given settings. Null is a value only for the retention period."""
        values = self.model_dump(exclude_unset=True, exclude={"name"})
        return {k: v for k, v in values.items() if v is not None or k == "person_retention_days"}


class NewCollection(CollectionChange):
    name: str


class PersonChange(StrictModel):
    name: str = ""
    external_id: ExternalId | None = None
    metadata: Any = None
    consent: ConsentChange | None = None
    expires_at: UtcTime | None = Field(None, description="The time of automatic erasure")
    muted: bool = Field(False, description="Send none of their events to webhooks or MQTT")


class BulkDeletion(StrictModel):
    ids: list[str] | None = Field(None, max_length=MAX_BULK_IDS)
    external_ids: list[str] | None = Field(None, max_length=MAX_BULK_IDS)
    dry_run: bool = Field(False, description="Only list who would be deleted")

    @model_validator(mode="after")
    def _require_one_list(self) -> Self:
        if (self.ids is None) == (self.external_ids is None):
            raise ValueError("send either ids or external_ids")
        return self


class Merge(StrictModel):
    into: str = Field(description="The id of the person who remains")
    prefer: Annotated[MergeSide | None, BeforeValidator(normalize_choice)] = Field(
        None, description="Whose value to keep where the metadata differs"
    )


class SampleChange(StrictModel):
    person_id: str


class RetrainRequest(StrictModel):
    method: Annotated[Method | None, BeforeValidator(normalize_choice)] = None


class NewKey(StrictModel):
    role: Annotated[Role, BeforeValidator(normalize_choice)]
    collection: str | None = Field(
        None, description="The only collection that it may use, or * for all"
    )
    label: str = Field("", description="Its purpose")
    source: Source | None = None
    liveness: Annotated[LivenessMode, BeforeValidator(normalize_choice)] = "off"
