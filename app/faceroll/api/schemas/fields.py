"""Field types that several request and response bodies share."""

from datetime import UTC, date, datetime
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
)

from faceroll import domain
from faceroll.names import has_control_characters

MAX_SOURCE_NAME_LENGTH = 255
MIN_YEAR, MAX_YEAR = 2, 9998  # a time zone offset could overflow the first and last year


def _reject_number(value: Any) -> Any:
    """Pydantic would read 20271231 as a Unix time in 1970, which erases a person at once."""
    is_number = isinstance(value, int | float) or (
        isinstance(value, str) and value.strip().lstrip("+-").replace(".", "").isdigit()
    )
    if is_number:
        raise ValueError("must be an RFC 3339 time, such as 2027-12-31T17:00:00Z, or a date")
    return value


def _check_year[Value: date](value: Value) -> Value:
    if not MIN_YEAR <= value.year <= MAX_YEAR:
        raise ValueError(f"the year must be between {MIN_YEAR} and {MAX_YEAR}, got {value.year}")
    return value


def _convert_to_utc(value: datetime) -> datetime:
    _check_year(value)
    return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


def _check_plain_text(text: str) -> str:
    if has_control_characters(text) or not text.strip():
        raise ValueError("must not be blank or have control characters")
    return text


UtcTime = Annotated[datetime, BeforeValidator(_reject_number), AfterValidator(_convert_to_utc)]
Day = Annotated[date, BeforeValidator(_reject_number), AfterValidator(_check_year)]
ExternalId = Annotated[
    str,
    Field(max_length=200, description="Your own id for the person, kept exactly"),
    AfterValidator(_check_plain_text),
]
Source = Annotated[
    str,
    StringConstraints(strip_whitespace=True, max_length=64),
    AfterValidator(_check_plain_text),
    Field(description="A short name, such as front-door, under which faces are recorded as events"),
]
SourceName = Annotated[
    str, Field(max_length=MAX_SOURCE_NAME_LENGTH), AfterValidator(_check_plain_text)
]
ConsentText = Annotated[str, Field(max_length=1000)]


class ConsentChange(BaseModel):
    """A merge patch may omit `given_at`."""

    model_config = ConfigDict(extra="forbid", from_attributes=True)

    given_at: UtcTime | None = None
    purpose: ConsentText | None = None
    reference: ConsentText | None = Field(None, description="Such as a signed form's number")


class Consent(ConsentChange):
    given_at: UtcTime

    def to_domain(self) -> domain.Consent:
        return domain.Consent(self.given_at, self.purpose, self.reference)
