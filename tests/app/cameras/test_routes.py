"""The camera routes and commands, against an HTTP camera on loopback."""

import json
import socket
from base64 import b64decode

import cv2
import numpy as np
import pytest

from faceroll.cameras import errors, http_source
from faceroll.cameras.analyzer import FrameAnalyzer
from tests.cameras import PASSWORD, add_camera, run_http_camera, wait_for_state
from tests.photos import read_orl_image
from tests.service import parse_problem, run_app_in_process, wait_until
from tests.videos import render_empty_scene, render_frame, render_visit
from tests.webhook_receiver import run_receiver


@pytest.fixture
def camera():
    with run_http_camera(render_empty_scene(1)) as server:
        yield server


def get_jpeg_size(jpeg):
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE).shape[::-1]


def test_settings_are_validated_stored_and_audited(api, camera):
    region = {"x": 0.25, "y": 0, "width": 0.75, "height": 1}
    path = add_camera(api, f"{camera.login_url}/basic/mjpeg", enabled=False, region=region)
    created = api.get(path)
    assert (created["state"], created["region"]) == ("disabled", region)
    assert created["url"] == f"{camera.url}/basic/mjpeg".replace("//", "//***@")
    assert api("PATCH", path, json={"fps": 2}).json() == created | {"fps": 2}
    assert api("PATCH", path, json={"region": None}).json()["region"] is None
    for body in ({"fps": 0}, {"region": region | {"x": 0.5}}, {"url": "clip.mp4"}, {"name": " "}):
        assert parse_problem(api("PATCH", path, json=body)) == (422, "invalid_request")
    url_as_name = {"name": camera.login_url}
    assert parse_problem(api("PATCH", path, json=url_as_name)) == (422, "invalid_request")
    duplicate = api("POST", "/v1/cameras", json={"name": "DOOR", "url": camera.url})
    assert parse_problem(duplicate) == (409, "name_taken")
    assert parse_problem(api("GET", f"{path}/snapshot")) == (409, "camera_not_running")
    assert parse_problem(api("GET", path, {"collection": "default"})) == (404, "camera_not_found")
    assert api("DELETE", path).status_code == 204
    assert api.get("/v1/cameras")["items"] == camera.paths == []
    entries = [e for e in api.get("/v1/admin/audit")["items"] if e["target_id"] == created["id"]]
    actions = [entry["action"].removeprefix("camera.") for entry in entries]
    assert actions == ["deleted", "updated", "updated", "created"]


def test_a_connection_test_names_each_cause(api, camera):
    def run_test(url):
        return api("POST", "/v1/cameras/test", json={"url": url}).raise_for_status().json()

    for path in ("digest/snapshot", "basic/snapshot", "digest/mjpeg"):
        result = run_test(f"{camera.login_url}/{path}")
        assert (result["error"], result["codec"], result["width"]) == (None, "mjpeg", 320)
        assert (result["fps"] is None) == path.endswith("snapshot")
        assert get_jpeg_size(b64decode(result["image"])) == (320, 240)
    for url, expected_error in {
        f"{camera.login_url.replace(PASSWORD, 'wrong')}/digest/mjpeg": errors.WRONG_PASSWORD,
        f"{camera.url}/basic/mjpeg": errors.WRONG_PASSWORD,
        f"{camera.url.replace('//', '//%ff:a@')}/digest/mjpeg": http_source.DIGEST_FAILED,
        f"{camera.url}/open/missing": errors.WRONG_PATH,
        f"{camera.url}/open/redirect": errors.REDIRECTED,
        f"{camera.url}/open/playlist": http_source.NOT_JPEG,
    }.items():
        result = run_test(url)
        assert (result["connected"], result["error"]) == (False, expected_error)
    assert not {"/open/snapshot", "/open/a.ts"} & set(camera.paths)


def test_an_outage_is_notified_once_and_a_masked_url_keeps_the_password(api, camera):
    with run_receiver() as receiver:
        receiver.register(api, event_types=["camera.offline", "camera.online"])
        path = add_camera(api, f"{camera.login_url}/digest/missing")
        failed = wait_for_state(api, path, "failed")
        wait_until(lambda: len(camera.paths) > 6)  # each attempt is three requests
        other_host = {"url": failed["url"].replace("127.0.0.1", "localhost")}
        assert parse_problem(api("PATCH", path, json=other_host)) == (422, "invalid_request")
        api("PATCH", path, json={"url": failed["url"].replace("missing", "snapshot")})
        wait_until(lambda: len(receiver.accepted) >= 2)
        identity = {"id": failed["id"], "name": "door"}
        assert [(a.body["type"], a.body["data"]) for a in receiver.accepted] == [
            ("camera.offline", identity | {"state": "failed", "error": errors.WRONG_PATH}),
            ("camera.online", identity | {"state": "running", "error": None}),
        ]
    assert get_jpeg_size(api("GET", f"{path}/snapshot", {"max_size": 160}).content) == (160, 120)
    assert f'faceroll_camera_up{{camera="{failed["id"]}"}} 1.0' in api("GET", "/metrics").text
    api("DELETE", path)
    wait_until(lambda: failed["id"] not in api("GET", "/metrics").text)


def test_a_visitor_in_the_region_is_enrolled_from_an_ended_track(api, camera):
    camera.frames = [render_frame([(1, 6, 30 + x, 50), (2, 6, 210 + x, 50)]) for x in (0, 4, 8)]
    region = {"x": 0, "y": 0, "width": 0.5, "height": 1}
    path = add_camera(api, f"{camera.login_url}/digest/mjpeg", region=region, fps=10)
    wait_for_state(api, path, "running")
    view = wait_until(lambda: (view := api.get(f"{path}/view"))["tracks"] and view)
    [track] = view["tracks"]
    assert track["person"] is None and track["box"]["x"] < 100
    assert get_jpeg_size(b64decode(view["image"])) == (view["width"], view["height"])
    camera.frames = render_empty_scene(1)
    wait_until(lambda: not api.get(f"{path}/view")["tracks"])
    missing = api("POST", f"{path}/tracks/1/enroll", json={"person": "Ada"})
    assert parse_problem(missing) == (404, "track_not_found")
    for is_repeat in (False, True):
        response = api("POST", f"{path}/tracks/{track['id']}/enroll", json={"person": "Ada"})
        assert [sample["duplicate"] for sample in response.json()["samples"]] == [is_repeat]
    assert api.identify_name(read_orl_image(1, 6)) == "Ada"
    request_count = len(camera.paths)
    api("PATCH", path, json={"name": "gate"})
    camera.frames = render_visit(1)
    wait_until(lambda: api.get("/v1/events", source="gate", decision="match")["total"])
    assert len(camera.paths) == request_count, "a change of name must not reconnect"


def test_the_view_names_nobody_who_was_deleted_since_its_frame(api, camera, monkeypatch):
    person, camera.frames = api.enroll(1)["person"], render_visit(1)
    path = add_camera(api, f"{camera.url}/open/mjpeg", liveness="off")
    wait_for_state(api, path, "running")
    wait_until(lambda: any(track["person"] for track in api.get(f"{path}/view")["tracks"]))
    monkeypatch.setattr(FrameAnalyzer, "submit_frame", lambda *_: None)  # a stalled stream
    api("DELETE", f"/v1/people/{person['id']}").raise_for_status()
    [track] = api.get(f"{path}/view")["tracks"]
    assert (track["decision"], track["person"]) == ("uncertain", None)


def test_shutdown_does_not_wait_for_a_stalled_camera(tmp_path, monkeypatch):
    monkeypatch.setattr(errors, "OPEN_TIMEOUT_S", 3600)
    monkeypatch.setattr(errors, "READ_TIMEOUT_S", 3600)
    with socket.create_server(("127.0.0.1", 0)) as silent, run_app_in_process(tmp_path) as api:
        add_camera(api, f"http://127.0.0.1:{silent.getsockname()[1]}/")
        connection, _ = silent.accept()
        assert connection.recv(4096).startswith(b"GET")
    with connection, pytest.raises(BlockingIOError):  # the receiver is still connected
        connection.recv(1, socket.MSG_DONTWAIT)


def test_commands(live_collection, camera, tmp_path):
    def run(*arguments):
        result = live_collection.run_cli("cameras", *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    url = f"{camera.login_url}/basic/snapshot"
    added = json.loads(run("add", "door", url, "--region", "0,0,0.5,1", "--json"))
    assert added["region"] == {"x": 0, "y": 0, "width": 0.5, "height": 1}
    assert "320x240" in run("test", "door")
    wait_for_state(live_collection, f"/v1/cameras/{added['id']}", "running")
    run("snapshot", added["id"], tmp_path / "door.jpg")
    assert get_jpeg_size((tmp_path / "door.jpg").read_bytes()) == (320, 240)
    run("update", "door", "--disable", "--region", "all")
    assert "disabled" in run()
    run("delete", "door")
    assert live_collection.get("/v1/cameras")["total"] == 0
