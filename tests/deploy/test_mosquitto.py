"""Runs the compose profile's start script with the local mosquitto."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from faceroll.events.mqtt.connection import BrokerConnection, BrokerError, Message
from faceroll.mqtt_url import MqttUrl
from tests.mosquitto import MOSQUITTO, find_free_port
from tests.service import wait_until

COMMAND = ["sh", Path(__file__).parents[2] / "deploy" / "mosquitto.sh"]


@pytest.mark.skipif(not MOSQUITTO, reason="needs mosquitto")
def test_the_broker_requires_a_password(tmp_path):
    port = find_free_port()
    variables = {
        "PATH": f"{os.environ['PATH']}{os.pathsep}{Path(MOSQUITTO).parent}",
        "MQTT_DATA_DIR": str(tmp_path),
        "MQTT_LISTENER": f"{port} 127.0.0.1",
        "MQTT_PASSWORD": "",
    }
    result = subprocess.run(COMMAND, env=variables, capture_output=True, text=True, timeout=60)
    assert result.returncode != 0
    assert "MQTT_PASSWORD" in result.stderr

    def connect(credentials):
        url = MqttUrl.parse(f"mqtt://{credentials}127.0.0.1:{port}")
        BrokerConnection(url, None, "test", Message("faceroll/status", b"offline")).close()

    def can_connect():
        with suppress(BrokerError):
            connect("faceroll:a%20$b@")
            return True

    with subprocess.Popen(COMMAND, env={**variables, "MQTT_PASSWORD": "a $b"}) as process:
        try:
            wait_until(can_connect)
            with pytest.raises(BrokerError, match="Not authorized"):
                connect("")
        finally:
            process.kill()
