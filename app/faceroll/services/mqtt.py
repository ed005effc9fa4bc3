"""The state of the MQTT connection. The leader stores it, so that any replica can report it."""

from faceroll.domain import MqttStatus
from faceroll.settings import Settings
from faceroll.storage.session import Storage


class MqttService:
    def __init__(self, storage: Storage, settings: Settings) -> None:
        self._storage = storage
        self._url = settings.get_mqtt_url()

    def get_status(self) -> MqttStatus:
        if self._url is None:
            return MqttStatus(enabled=False, connected=False, broker=None, error=None)
        with self._storage.read() as session:
            is_connected, error = session.mqtt.get_status()
        return MqttStatus(True, is_connected, self._url.address, error)
