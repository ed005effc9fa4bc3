"""The requests and responses of the unknown-faces inbox."""

from datetime import datetime
from typing import Self

from pydantic import Field, model_validator

from faceroll.api.schemas.feedback import Confirmation
from faceroll.api.schemas.requests import StrictModel
from faceroll.api.schemas.responses import Person, ResponseModel


class EventSelection(StrictModel):
    event_ids: list[str] | None = Field(
        None, min_length=1, description="Only these of the cluster's events. By default, all"
    )


class UnknownConfirmation(EventSelection, Confirmation):
    @model_validator(mode="after")
    def _require_person(self) -> Self:
        if self.person is None and self.person_id is None and self.external_id is None:
            raise ValueError("send person (a name), person_id or external_id")
        return self


class Unknown(ResponseModel):
    id: str
    event_count: int
    first_time: datetime
    last_time: datetime
    event_ids: list[str] = Field(description="Newest first")


class UnknownEnrollment(ResponseModel):
    person: Person
    new_person: bool
    sample_ids: list[str]
    event_ids: list[str] = Field(description="The events that were named")
