from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from faceroll.api.auth import AdminCollection, CurrentPrincipal
from faceroll.api.dependencies import Container

router = APIRouter(prefix="/v1/admin/mqtt", tags=["events"])


class MqttStatus(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    enabled: bool = Field(description="Whether FACEROLL_MQTT_URL is set")
    connected: bool
    broker: str | None = Field(description="HOST:PORT, without credentials")
    error: str | None = Field(description="The last error; null once it is resolved")


@router.get("", operation_id="get_mqtt_status")
def get_mqtt_status(
    _: AdminCollection, principal: CurrentPrincipal, container: Container
) -> MqttStatus:
    """The broker serves all collections, so a key that is tied to one sees only the state."""
    status = MqttStatus.model_validate(container.mqtt.get_status())
    return status.model_copy(update={"broker": None, "error": None}) if principal.scope else status
