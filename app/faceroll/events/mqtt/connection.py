"""One connection to the broker. It never reconnects, so that no queued message is sent late."""

import socket
import ssl
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from faceroll.mqtt_url import MqttUrl

ACK_TIMEOUT_S = 10
KEEPALIVE_S = 15
CONNECT_HINTS = {
    "Not authorized": " Check the user and password in FACEROLL_MQTT_URL.",
    "Bad user name or password": " Check the user and password in FACEROLL_MQTT_URL.",
    "Unsupported protocol version": " The broker must support MQTT 5.",
}


class BrokerError(Exception):
    """The connection is unusable. The message is for an admin, and holds no credentials."""


@dataclass(frozen=True)
class Message:
    topic: str
    payload: bytes
    retain: bool = False
    expiry_s: int | None = None  # after which the broker drops it for an offline subscriber


class BrokerConnection:
    def __init__(self, url: MqttUrl, ca_file: Path | None, client_id: str, will: Message) -> None:
        """Connect, or raise BrokerError."""
        self._condition = threading.Condition()
        self._is_connected = False
        self._error: str | None = None
        self._acks: dict[int, ReasonCode] = {}
        self._refusals: dict[tuple[str, str], str] = {}  # by a topic's first and last levels
        self._client = client = Client(
            CallbackAPIVersion.VERSION2, client_id, protocol=MQTTv5, reconnect_on_failure=False
        )
        client.on_connect = self._handle_connect
        client.on_disconnect = self._handle_disconnect
        client.on_publish = self._handle_ack
        client.will_set(will.topic, will.payload, qos=1, retain=will.retain)
        if url.username is not None:
            client.username_pw_set(url.username, url.password)
        try:
            if url.uses_tls:
                client.tls_set_context(_create_tls_context(ca_file))
            client.connect(url.host, url.port, KEEPALIVE_S, clean_start=True)
        except OSError as error:
            raise BrokerError(_describe_socket_error(error)) from None
        if broker_socket := client.socket():  # Nagle's algorithm would delay each batch by 40 ms
            assert isinstance(broker_socket, socket.socket)
            broker_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.loop_start()
        try:
            self._wait_until(lambda: self._is_connected)
        except BrokerError:
            self.close()
            raise

    def close(self) -> None:
        self._client.disconnect(ReasonCode(PacketTypes.DISCONNECT, "Disconnect with will message"))
        self._client.loop_stop()

    def check_health(self) -> str | None:
        """Raise BrokerError if the connection is lost, and return any unresolved refusal."""
        if self._error:
            raise BrokerError(self._error)
        return next(iter(self._refusals.values()), None)

    def subscribe(self, topic: str, payload: bytes, callback: Callable[[], None]) -> None:
        """Call `callback`, on the network thread, whenever `payload` is published to `topic`."""

        def handle_message(_: Client, __: Any, message: MQTTMessage) -> None:
            if message.payload == payload and not message.retain:
                callback()

        self._client.message_callback_add(topic, handle_message)
        self._client.subscribe(topic, qos=1)

    def publish(self, messages: Sequence[Message]) -> list[Message]:
        """Send with QoS 1, wait for the acknowledgements, and return the accepted messages."""
        message_ids = [self._send_message(message) for message in messages]
        accepted_messages = []
        for message, message_id in zip(messages, message_ids, strict=True):
            reason = self._wait_for_ack(message_id)
            root, *_, leaf = message.topic.split("/")
            if reason.is_failure:
                self._refusals[root, leaf] = (
                    f"The broker refused a message to {root}/.../{leaf}: {reason}. "
                    f"The user must be allowed to write to {root}/#."
                )
            else:
                self._refusals.pop((root, leaf), None)
                accepted_messages.append(message)
        return accepted_messages

    def _send_message(self, message: Message) -> int:
        properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
        if message.expiry_s is not None:
            properties.MessageExpiryInterval = message.expiry_s
        topic, payload = message.topic, message.payload
        return self._client.publish(topic, payload, 1, message.retain, properties).mid

    def _wait_for_ack(self, message_id: int) -> ReasonCode:
        self._wait_until(lambda: message_id in self._acks)
        return self._acks.pop(message_id)

    def _wait_until(self, predicate: Callable[[], bool]) -> None:
        with self._condition:
            self._condition.wait_for(lambda: predicate() or self._error, ACK_TIMEOUT_S)
            if not predicate():
                raise BrokerError(
                    self._error or f"The broker did not answer within {ACK_TIMEOUT_S} s."
                )

    def _handle_connect(self, _: Client, __: Any, ___: Any, reason: ReasonCode, *____: Any) -> None:
        with self._condition:
            self._is_connected = not reason.is_failure
            if reason.is_failure:
                hint = CONNECT_HINTS.get(str(reason), "")
                self._error = f"The broker refused the connection: {reason}.{hint}"
            self._condition.notify()

    def _handle_disconnect(
        self, _: Client, __: Any, ___: Any, reason: ReasonCode, *____: Any
    ) -> None:
        with self._condition:
            self._error = self._error or (
                f"The connection to the broker was lost: {reason}."
                if self._is_connected
                else "The broker closed the connection. Check the port, and mqtt:// or mqtts://."
            )
            self._condition.notify()

    def _handle_ack(
        self, _: Client, __: Any, message_id: int, reason: ReasonCode, *___: Any
    ) -> None:
        with self._condition:
            self._acks[message_id] = reason
            self._condition.notify()


def _create_tls_context(ca_file: Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError:
        raise BrokerError("FACEROLL_MQTT_CA_FILE is not a readable PEM certificate.") from None


def _describe_socket_error(error: OSError) -> str:
    match error:
        case ssl.SSLCertVerificationError():
            return (
                f"The broker's certificate was rejected: {error.verify_message.rstrip('.')}. "
                "For a private certificate authority, set FACEROLL_MQTT_CA_FILE."
            )
        case ssl.SSLError() | ConnectionResetError():
            return "The TLS handshake failed. Check that the broker's port uses TLS."
        case socket.gaierror():
            return "The broker's host name could not be resolved."
        case ConnectionRefusedError():
            return "The connection was refused. Check that the broker runs on this host and port."
        case TimeoutError():
            return "The connection to the broker timed out."
    return f"The connection to the broker failed: {error.strerror or type(error).__name__}."
