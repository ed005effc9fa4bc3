"""Webhooks, against receivers that verify each signature."""

import base64
import json
import socket
import threading
import time
from datetime import timedelta

import pytest

from faceroll.events import webhook_sender, webhook_worker
from tests.photos import read_orl_image
from tests.service import ApiClient, parse_problem, wait_until
from tests.webhook_receiver import run_receiver


@pytest.fixture(autouse=True)
def shorten_delays(monkeypatch):
    monkeypatch.setattr(webhook_worker, "FIRST_RETRY_DELAY_S", 0.02)
    monkeypatch.setattr(webhook_worker, "IDLE_INTERVAL_S", 0.05)


def record_visit(api, source, person=1):
    api.identify_faces(read_orl_image(person, 1), source=source)
    return wait_until(lambda: api.get("/v1/events", source=source)["items"])[0]


def send_test_message(api, receiver):
    return api("POST", f"{receiver.webhook_path}/test").raise_for_status().json()


def test_a_webhook_gets_signed_future_events_of_its_types_except_muted_people(api):
    api.enroll(1)
    muted_id = api.enroll(2)["person"]["id"]
    api("PATCH", f"/v1/people/{muted_id}", json={"muted": True}).raise_for_status()
    record_visit(api, "earlier")
    with run_receiver() as receiver, run_receiver() as stranger_receiver:
        receiver.register(api)
        stranger_receiver.register(api, event_types=["face.unknown", "camera.offline"])
        event = record_visit(api, "known")
        record_visit(api, "muted", person=2)
        record_visit(api, "stranger", person=8)
        assert receiver.wait_for_source("stranger") == ["known", "stranger"]
        assert stranger_receiver.wait_for_source("stranger") == ["stranger"]
    expected = {"type": "face.matched", "timestamp": event["end_time"], "data": event}
    assert receiver.accepted[0].body == expected


def test_a_refused_message_keeps_its_id_and_blocks_no_later_one(api):
    def respond(attempt):
        is_refused = attempt.body["data"]["source"] == "refused"
        return (307, {"Location": "/redirected"}) if is_refused else (200, {})

    with run_receiver(respond) as receiver:
        receiver.register(api)
        event = record_visit(api, "refused")
        wait_until(lambda: len(receiver.attempts) >= 3)
        assert len({(attempt.id, attempt.path) for attempt in receiver.attempts}) == 1
        record_visit(api, "later")
        assert receiver.wait_for_source("later") == ["later"]
        wait_until(lambda: receiver.get_status(api)["last_success_time"])
        status = receiver.get_status(api)
        assert (status["pending_count"], status["expired_count"]) == (1, 0)
        assert "HTTP 307" in status["last_error"]
        api("DELETE", f"/v1/events/{event['id']}").raise_for_status()
        assert receiver.get_status(api)["pending_count"] == 0


def test_a_stalled_receiver_delays_no_other_and_an_erased_person_is_not_sent(api, monkeypatch):
    monkeypatch.setattr(webhook_sender, "ATTEMPT_TIMEOUT_S", 300)
    person_id, released = api.enroll(1)["person"]["id"], threading.Event()
    with (
        run_receiver(lambda _: released.wait(300) and (200, {})) as stalled_receiver,
        run_receiver() as receiver,
    ):
        stalled_receiver.register(api, max_age_seconds=600)
        receiver.register(api)
        for source, person in (("first", 8), ("erased", 1), ("last", 8)):
            record_visit(api, source, person)
        assert receiver.wait_for_source("last") == ["first", "erased", "last"]
        assert stalled_receiver.get_status(api)["pending_count"] == 3
        api("DELETE", f"/v1/people/{person_id}").raise_for_status()
        released.set()
        assert stalled_receiver.wait_for_source("last") == ["first", "last"]


def test_a_correction_supersedes_a_pending_message_and_is_sent_only_while_recent(api):
    api.enroll(1)
    with run_receiver(lambda _: (500, {})) as receiver, run_receiver() as door_receiver:
        receiver.register(api, max_age_seconds=600)
        event = record_visit(api, "door")
        wait_until(lambda: receiver.attempts)
        door_receiver.register(api, max_age_seconds=1)
        time.sleep(1.1)
        api("POST", f"/v1/events/{event['id']}/reject").raise_for_status()
        wait_until(lambda: receiver.attempts[-1].body["type"] == "face.unknown")
        wait_until(lambda: receiver.get_status(api)["pending_count"] == 1)
        wait_until(lambda: door_receiver.get_status(api)["pending_count"] == 0)
        assert (door_receiver.attempts, door_receiver.get_status(api)["expired_count"]) == ([], 0)


def test_retry_after_pauses_the_webhook_and_old_messages_expire(api):
    with run_receiver(lambda _: (429, {"Retry-After": "600"})) as receiver:
        receiver.register(api)
        record_visit(api, "first")
        wait_until(lambda: receiver.get_status(api)["last_error"])
        api("PATCH", receiver.webhook_path, json={"max_age_seconds": 1}).raise_for_status()
        record_visit(api, "second")
        wait_until(lambda: receiver.get_status(api)["expired_count"] == 2)
        assert receiver.get_status(api)["pending_count"] == 0
        assert len(receiver.attempts) == 1


def test_410_disables_the_webhook_until_it_is_enabled(api):
    with run_receiver(lambda _: (410, {})) as receiver:
        receiver.register(api)
        record_visit(api, "gone")
        wait_until(lambda: not receiver.get_status(api)["enabled"])
        receiver.respond = lambda _: (200, {})
        record_visit(api, "while disabled")
        assert api("PATCH", receiver.webhook_path, json={"enabled": True}).json()["enabled"]
        record_visit(api, "enabled")
        assert receiver.wait_for_source("enabled") == ["enabled"]
        assert parse_problem(ApiClient(api.http)("DELETE", receiver.webhook_path))[0] == 404
        api("DELETE", receiver.webhook_path).raise_for_status()
    assert parse_problem(api("DELETE", receiver.webhook_path)) == (404, "webhook_not_found")
    actions = [entry["action"] for entry in api.get("/v1/admin/audit")["items"][:4]]
    assert actions == [f"webhook.{a}" for a in ("deleted", "updated", "disabled", "created")]


def test_credentials_reach_the_receiver_but_no_proxy_response_or_log(api, monkeypatch, caplog):
    caplog.set_level("INFO")
    with run_receiver(lambda _: (401, {})) as receiver, run_receiver() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        host = f"localhost:{receiver.server_port}"
        receiver.register(api, url=f"http://ada:hunter%402@{host}/hook?token=hunter3")
        record_visit(api, "door")
        wait_until(lambda: receiver.get_status(api)["last_error"])
        assert send_test_message(api, receiver)["status"] == 401
    attempt, status = receiver.attempts[0], receiver.get_status(api)
    assert (attempt.path, attempt.headers["Host"]) == ("/hook?token=hunter3", host)
    assert base64.b64decode(attempt.headers["Authorization"].split()[1]) == b"ada:hunter@2"
    assert status["url"] == f"http://***@{host}/hook?***"
    visible_text = json.dumps(status) + str([vars(record) for record in caplog.records])
    assert "HTTP 401" in visible_text
    assert "hunter" not in visible_text
    assert receiver.secret not in visible_text


def test_a_test_message_reports_the_cause_of_a_failure(api, monkeypatch):
    with run_receiver() as receiver, socket.create_server(("127.0.0.1", 0)) as silent_listener:
        receiver.register(api)
        assert send_test_message(api, receiver) == {"delivered": True, "status": 204, "error": None}
        assert receiver.accepted[0].body["type"] == "webhook.test"
        receiver.register(api, url=f"http://127.0.0.1:{silent_listener.getsockname()[1]}")
        with monkeypatch.context() as patch:
            patch.setattr(webhook_sender, "ATTEMPT_TIMEOUT_S", 0.1)
            assert "did not answer" in send_test_message(api, receiver)["error"]
    assert "refused" in send_test_message(api, receiver)["error"]


def test_retry_delays_grow_with_jitter_up_to_a_tenth_of_the_maximum_age():
    def sample_delays(attempt_count):
        max_age = timedelta(seconds=60)
        delays = (webhook_worker.compute_retry_delay(attempt_count, max_age) for _ in range(20))
        return {delay.total_seconds() for delay in delays}

    assert max(sample_delays(1)) < min(sample_delays(3))
    assert len(sample_delays(5000)) > 1
    assert max(sample_delays(5000)) <= 6
