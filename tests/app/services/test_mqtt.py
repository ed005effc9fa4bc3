"""MQTT and Home Assistant discovery, against a real mosquitto."""

import json
import signal
import subprocess
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import ValidationError

from faceroll.events.mqtt import publisher
from faceroll.events.mqtt.connection import BrokerConnection, BrokerError, Message
from faceroll.mqtt_url import MqttUrl
from faceroll.settings import Settings
from tests.cameras import add_camera, run_http_camera
from tests.mosquitto import MOSQUITTO, Broker, find_free_port
from tests.photos import read_orl_image
from tests.service import ApiClient, run_app_in_process, wait_until

pytestmark = pytest.mark.skipif(not MOSQUITTO, reason="needs mosquitto")

WILL = Message("faceroll/status", b"offline")


@pytest.fixture(autouse=True)
def _shorten_delays(monkeypatch):
    monkeypatch.setattr(publisher, "DISCOVERY_DELAY_S", 0.01)
    monkeypatch.setattr(publisher, "MAX_RETRY_DELAY_S", 0.1)
    monkeypatch.setattr(publisher, "MAX_SYNC_INTERVAL_S", 0.1)
    monkeypatch.setattr("faceroll.events.outbox_consumer.IDLE_INTERVAL_S", 0.05)


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path) as running_broker:
        yield running_broker


@pytest.fixture
def api(tmp_path, broker):
    with run_app_in_process(tmp_path / "data", mqtt_url=broker.url) as client:
        wait_until(lambda: get_status(client)["connected"])
        yield client


def get_status(api):
    return api.get("/v1/admin/mqtt")


def record_visit(api, person, source="door"):
    event_count = api.get("/v1/events")["total"]
    api.identify_faces(read_orl_image(person, 1), source=source)
    wait_until(lambda: api.get("/v1/events")["total"] > event_count)
    return api.get("/v1/events")["items"][0]


def enroll_person(api, person, name):
    return api.enroll(person, shots=[1], name=name)["person"]["id"]


def update_person(api, person_id, **changes):
    api("PATCH", f"/v1/people/{person_id}", json=changes).raise_for_status()


def create_collection(api, name):
    api("POST", "/v1/collections", json={"name": name}).raise_for_status()
    return ApiClient(api.http, name)


def wait_for_retained(broker, devices, last_people):
    """Wait for exactly these devices and last-person states, and for no other message."""

    def is_expected():
        retained = broker.read_retained()
        configs = [json.loads(v) for k, v in retained.items() if k.endswith("/config")]
        states = [json.loads(v)["name"] for k, v in retained.items() if k.endswith("/last_person")]
        return (
            sorted(config["device"]["name"] for config in configs) == sorted(devices)
            and sorted(filter(None, states)) == sorted(last_people)
            and len(retained) == 2 * len(devices) + 1  # a state for each, and the availability
        )

    wait_until(is_expected)


def test_events_reach_their_topic_and_home_assistant(api, broker):
    api = create_collection(api, "a+b #1 100%\ufffe")
    enroll_person(api, 1, "Ada")
    update_person(api, enroll_person(api, 2, "Muted"), muted=True)
    source = "door/+/#"
    with broker.subscribe() as subscriber:
        record_visit(api, 2, source)
        matched_event = record_visit(api, 1, source)
        subscriber.wait_for_json("/event")
        face = api("GET", f"/v1/events/{matched_event['id']}/image").content
        assert subscriber.list_payloads("/image")[-1] == face
        unknown_event = record_visit(api, 8, source)
        entity_events = subscriber.wait_for_json("/event", 2)
        assert subscriber.list_payloads("/image")[-1] == b""  # not Ada's face, for a stranger
        events = subscriber.wait_for_json("faceroll/a%2Bb %231 100%25%EF%BF%BE/events", 2)
        assert [(event["type"], event["data"]) for event in events] == [
            ("face.matched", matched_event),
            ("face.unknown", unknown_event),
        ]
        assert [(event["event_type"], event["person"]) for event in entity_events] == [
            ("face.matched", "Ada"),
            ("face.unknown", None),
        ]
        event_messages = [m for m in subscriber.messages if "/event" in m.topic]
        assert all(0 < m.properties.MessageExpiryInterval <= 30 for m in event_messages)
        wait_for_retained(broker, [f"{api.collection} {source}", "Ada"], ["Ada"])

        topics = {message.topic for message in subscriber.messages}
        subscriber.messages.clear()
        subscriber.client.publish("homeassistant/status", "online")
        for config in subscriber.wait_for_json("/config", 2):
            assert config["availability_topic"] in topics
            for component in config["components"].values():
                assert (component.get("state_topic") or component["image_topic"]) in topics
        wait_until(lambda: subscriber.list_payloads("/image"))


def test_a_cameras_outage_has_its_own_topic(api, broker):
    with broker.subscribe() as subscriber, run_http_camera([]) as camera:
        add_camera(api, f"{camera.url}/open/missing")
        [message] = subscriber.wait_for_json("faceroll/default/cameras")
    assert (message["type"], message["data"]["name"]) == ("camera.offline", "door")


def test_retained_messages_follow_the_database(api, broker):
    names = ["Renamed", "Merged", "Erased", "Expired", "Muted", "Unseen"]
    ids = {name: enroll_person(api, number, name) for number, name in enumerate(names, 1)}
    with broker.subscribe() as subscriber:
        events = [record_visit(api, number, f"s{number}") for number in range(1, 6)]
        sources = [event["source"] for event in events]
        wait_for_retained(broker, sources + names[:5], names[:5])

        def list_faces():
            images = {m.topic: m.payload for m in subscriber.messages if m.topic.endswith("/image")}
            return list(filter(None, images.values()))

        wait_until(lambda: len(list_faces()) == 5)
        update_person(api, ids["Renamed"], name="Ada")
        api("POST", f"/v1/people/{ids['Merged']}/merge", json={"into": ids["Unseen"]})
        api("DELETE", f"/v1/people/{ids['Erased']}")
        expiry_time = datetime.now(UTC) + timedelta(seconds=1)
        update_person(api, ids["Expired"], expires_at=expiry_time.isoformat())
        update_person(api, ids["Muted"], muted=True)
        wait_for_retained(broker, [*sources, "Ada", "Unseen"], ["Ada", "Unseen"])
        api("DELETE", f"/v1/events/{events[0]['id']}")
        wait_for_retained(broker, [*sources, "Unseen"], ["Unseen"])
        api("PATCH", "/v1/collections/default", json={"event_retention_days": 1e-7})
        wait_for_retained(broker, sources, [])
        wait_until(lambda: not list_faces())


def test_an_outage_loses_no_event_and_no_deletion(storage_options, broker):
    options = {**storage_options, "mqtt_url": broker.url, "mqtt_max_age_seconds": 600}
    with run_app_in_process(**options) as api:
        staff = create_collection(api, "staff")
        enroll_person(staff, 2, "Bob")
        person_id = enroll_person(api, 1, "Ada")
        record_visit(api, 1), record_visit(staff, 2)
        wait_for_retained(broker, ["door", "staff door", "Ada", "Bob"], ["Ada", "Bob"])
        record_visit(api, 9)  # published, so it must not be repeated
        with api.container.storage.read() as session:
            pk = session.collections.find_by_name("default").pk
            last_pk = session.outbox.get_last_pk(pk)
            wait_until(
                lambda: session.mqtt.get_cursor(pk, datetime.fromtimestamp(0, UTC)) == last_pk
            )
        broker.stop()
        wait_until(lambda: "refused" in (get_status(api)["error"] or ""))
        assert not get_status(api)["connected"]
        api("DELETE", f"/v1/people/{person_id}").raise_for_status()
        api("DELETE", "/v1/collections/staff").raise_for_status()
        queued_event = record_visit(api, 8, "yard")
    broker.start()
    assert b"Ada" in b"".join(broker.read_retained().values())
    with broker.subscribe() as subscriber, ExitStack() as leader:
        leader.enter_context(run_app_in_process(**options))
        wait_for_retained(broker, ["door", "yard"], [])
        with run_app_in_process(**options) as follower:
            status = {"enabled": True, "connected": True, "broker": f"127.0.0.1:{broker.port}"}
            wait_until(lambda: get_status(follower) == {**status, "error": None})
            followers_event = record_visit(follower, 10, "gate")
            events = subscriber.wait_for_json("/events", 2)
            assert [event["data"] for event in events] == [queued_event, followers_event]
            subscriber.messages.clear()
            leader.close()
            wait_until(lambda: subscriber.list_payloads("/status") == [b"offline", b"online"])


def test_a_late_event_is_not_published(api, broker, monkeypatch):
    enroll_person(api, 1, "Ada")
    submit_frame = api.container.recorder.submit_frame

    def submit_late_frame(frame):
        submit_frame(replace(frame, time=frame.time - timedelta(seconds=31)))

    with broker.subscribe() as subscriber:
        with monkeypatch.context() as patch:
            patch.setattr(api.container.recorder, "submit_frame", submit_late_frame)
            record_visit(api, 1)
        wait_for_retained(broker, ["door", "Ada"], ["Ada"])
        event = record_visit(api, 1, "yard")
        assert [item["event_id"] for item in subscriber.wait_for_json("/event")] == [event["id"]]
        assert [item["data"] for item in subscriber.wait_for_json("/events")] == [event]


def test_a_frozen_broker_blocks_nothing_else(api, broker, monkeypatch):
    monkeypatch.setattr("faceroll.events.mqtt.connection.ACK_TIMEOUT_S", 3600)
    with broker.subscribe() as subscriber:
        broker.process.send_signal(signal.SIGSTOP)
        try:
            record_visit(api, 8)
            enroll_person(api, 1, "Ada")
            api.wait_until_idle()
            record_visit(api, 1, "yard")
        finally:
            broker.process.send_signal(signal.SIGCONT)
        subscriber.wait_for_json("/events", 2)


def test_a_refused_topic_is_reported_and_blocks_no_event(tmp_path):
    (tmp_path / "acl").write_text("user faceroll\ntopic faceroll/#\n")
    with (
        Broker(tmp_path, f"acl_file {tmp_path}/acl") as broker,
        broker.subscribe() as subscriber,
        run_app_in_process(tmp_path / "data", mqtt_url=broker.url) as api,
    ):
        record_visit(api, 1), record_visit(api, 1, "yard")
        subscriber.wait_for_json("/events", 2)
        assert "homeassistant/#" in wait_until(lambda: get_status(api)["error"])


def test_tls_and_the_password_are_verified(tmp_path):
    certificate, key, port = tmp_path / "broker.pem", tmp_path / "broker.key", find_free_port()
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=broker -addext"
    arguments = ["subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *arguments], check=True, capture_output=True)
    listener = f"listener {port} 127.0.0.1\ncertfile {certificate}\nkeyfile {key}"
    with Broker(tmp_path, listener) as broker:
        tls_url = broker.url.replace("mqtt:", "mqtts:").replace(f":{broker.port}", f":{port}")
        BrokerConnection(MqttUrl.parse(tls_url), certificate, "test", WILL).close()
        for url, ca_file, expected in [
            (tls_url, None, "certificate was rejected"),
            (tls_url.replace("127.0.0.1", "localhost"), certificate, "mismatch"),
            (tls_url, key, "not a readable PEM"),
            (tls_url.replace("mqtts:", "mqtt:"), None, "mqtt:// or mqtts://"),
            (broker.url.replace("mqtt:", "mqtts:"), None, "TLS handshake"),
            (broker.url.replace("s3cret", "s3cret2"), None, "user and password"),
        ]:
            with pytest.raises(BrokerError, match=expected) as error:
                BrokerConnection(MqttUrl.parse(url), ca_file, "test", WILL)
            assert "s3cret" not in str(error.value)


@pytest.mark.parametrize(
    "url", ["http://a:s3cret@host", "mqtt://a:s3cret/@host", "mqtt://s3cret:1#@host", "s3cret"]
)
def test_an_invalid_url_is_rejected_without_quoting_it(url):
    with pytest.raises(ValidationError, match="percent-encoded") as error:
        Settings(mqtt_url=url)
    assert "s3cret" not in str(error.value)


def test_mqtt_is_off_by_default(server):
    expected = {"enabled": False, "connected": False, "broker": None, "error": None}
    assert get_status(server) == expected
