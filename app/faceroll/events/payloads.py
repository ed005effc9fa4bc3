"""Events as JSON, the same in responses, exports and notifications; and cameras' changes."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from faceroll.domain import AnyNotification, CameraNotification, CameraState
from faceroll_core.liveness.decision import LivenessResult
from faceroll_core.matching.decision import Decision


class EventPerson(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    name: str
    external_id: str | None


class Liveness(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    result: LivenessResult
    score: float = Field(description="0 to 1; higher is more likely live")


OptionalLiveness = Annotated[Liveness | None, Field(description="Null while liveness is `off`")]


class Event(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    time: datetime
    end_time: datetime
    source: str
    decision: Decision
    person: EventPerson | None
    score: float | None = Field(description="The best frame's; null for an empty gallery")
    liveness: OptionalLiveness
    has_image: bool


class CameraChange(BaseModel):
    id: str
    name: str
    state: CameraState
    error: str | None


def build_data(notification: AnyNotification) -> Event | CameraChange:
    """Return the `data` member of a webhook's or an MQTT message."""
    if not isinstance(notification, CameraNotification):
        return Event.model_validate(notification.event)
    return CameraChange(
        id=notification.camera_id,
        name=notification.camera_name,
        state="running" if notification.type == "camera.online" else "failed",
        error=notification.error,
    )
