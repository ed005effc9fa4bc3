"""The request body that names an event, or a group of events."""

from typing import Self

from pydantic import Field, model_validator

from faceroll.api.schemas.fields import Consent, ExternalId
from faceroll.api.schemas.requests import StrictModel
from faceroll.services.identity import PersonReference


class Confirmation(StrictModel):
    person: str | None = Field(None, description="A new or existing name")
    person_id: str | None = None
    external_id: ExternalId | None = None
    consent: Consent | None = None
    new: bool = Field(False, description="Fail if the name exists")

    @model_validator(mode="after")
    def _check_identifiers(self) -> Self:
        if self.person is not None and self.person_id is not None:
            raise ValueError("send either person (a name) or person_id, or an external_id")
        if self.new and self.person is None:
            raise ValueError("new requires person (a name)")
        return self

    def to_domain(self) -> PersonReference:
        return PersonReference(
            name=self.person,
            id=self.person_id,
            external_id=self.external_id,
            consent=self.consent.to_domain() if self.consent else None,
            must_be_new=self.new,
        )
