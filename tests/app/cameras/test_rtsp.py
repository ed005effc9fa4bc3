"""From a real RTSP server on loopback to events and webhooks."""

import io
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import quote

import pytest
from PIL import Image

from faceroll.cameras import errors
from faceroll.cameras.connection import probe_camera
from tests.cameras import (
    PASSWORD,
    Clip,
    add_camera,
    find_mediamtx,
    run_publisher,
    run_rtsp_server,
    wait_for_state,
)
from tests.service import parse_problem, run_server_process, wait_until
from tests.videos import render_empty_scene, render_visit
from tests.webhook_crashes import is_leader
from tests.webhook_receiver import run_receiver

EVENT_TYPES = ["face.matched", "camera.offline", "camera.online"]

pytestmark = pytest.mark.skipif(not find_mediamtx(), reason="needs mediamtx, from conda-forge")


def list_messages(receiver):
    """Return the person's name or the type of each message, without repeated deliveries."""
    bodies = {attempt.id: attempt.body for attempt in receiver.accepted}.values()
    return [body["data"].get("person", {}).get("name", body["type"]) for body in bodies]


def wait_for_messages(receiver, expected):
    wait_until(lambda: len(list_messages(receiver)) >= len(expected))
    assert list_messages(receiver) == expected


def get_probe_error(url, verify_tls=True):
    with pytest.raises(errors.CameraError) as error:
        probe_camera(url, verify_tls, 0)
    return str(error.value)


def test_a_camera_survives_a_new_resolution_a_stall_and_a_server_restart(live_collection, tmp_path):
    api, size = live_collection, (480, 272)
    api.enroll_many([1, 2, 3])
    with (
        run_receiver() as receiver,
        run_rtsp_server(tmp_path) as server,
        run_publisher(server, "door", Clip(render_empty_scene(5))) as publisher,
    ):
        receiver.register(api, event_types=EVENT_TYPES, max_age_seconds=3600)
        path = add_camera(api, server.get_url("door"))
        wait_for_messages(receiver, expected := ["camera.online"])

        publisher.clip = Clip(render_visit(1))
        wait_for_messages(receiver, expected := [*expected, "p1"])
        assert receiver.accepted[-1].body["data"]["source"] == "door"

        publisher.clip = Clip(render_visit(2, size=size))
        wait_for_messages(receiver, expected := [*expected, "p2"])
        assert Image.open(io.BytesIO(api("GET", f"{path}/snapshot").content)).size == size

        publisher.clip = None
        wait_for_messages(receiver, expected := [*expected, "camera.offline"])
        assert receiver.accepted[-1].body["data"]["error"] == errors.STALLED
        assert parse_problem(api("GET", f"{path}/view")) == (409, "camera_not_running")
        publisher.clip = Clip(render_empty_scene(5))
        wait_for_messages(receiver, expected := [*expected, "camera.online"])

        server.kill()
        wait_until(lambda: api.get(path)["error"] == errors.CONNECTION_REFUSED)
        server.start()
        wait_for_messages(receiver, expected := [*expected, "camera.offline", "camera.online"])
        publisher.clip = Clip(render_visit(3))
        wait_for_messages(receiver, [*expected, "p3"])
    assert api.get("/v1/events", decision="match")["total"] == 3


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_each_failure_has_its_own_message(tmp_path, monkeypatch, capfd):
    frames = render_empty_scene(5)
    with (
        run_rtsp_server(tmp_path, has_tls=True, auth_method="digest") as server,
        run_publisher(server, "door", Clip(frames)),
        run_publisher(server, "old", Clip(frames, "mpeg2video", "mpeg2video")),
    ):
        url, tls_url = server.get_url("door"), server.get_url("door", scheme="rtsps")
        result = probe_camera(url, True, 0.3)
        assert (result.codec, result.fps, result.frame.width) == ("h264", 10, 320)
        assert get_probe_error(server.get_url("door", "wrong")) == errors.WRONG_PASSWORD
        assert get_probe_error(server.get_url("missing")) == errors.WRONG_PATH
        assert "mpeg2video, is not supported" in get_probe_error(server.get_url("old"))
        assert get_probe_error(tls_url) == errors.TLS_FAILED
        assert probe_camera(tls_url, False, 0).codec == "h264"
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "server.crt"))
        assert probe_camera(tls_url.replace("127.0.0.1", "localhost"), True, 0).codec == "h264"
    monkeypatch.setattr(errors, "OPEN_TIMEOUT_S", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert get_probe_error(f"rtsp://127.0.0.1:{silent.getsockname()[1]}/") == errors.NO_RESPONSE
    assert capfd.readouterr() == ("", "")


def test_a_redirect_opens_no_other_protocol():
    with (
        socket.create_server(("127.0.0.1", 0)) as camera,
        socket.create_server(("127.0.0.1", 0)) as target,
        ThreadPoolExecutor() as executor,
    ):
        target.setblocking(False)
        for scheme in ("rtsps", "http"):
            error = executor.submit(get_probe_error, f"rtsp://127.0.0.1:{camera.getsockname()[1]}/")
            with camera.accept()[0] as connection:
                connection.recv(4096)
                location = f"{scheme}://127.0.0.1:{target.getsockname()[1]}/"
                response = f"RTSP/1.0 302 Found\r\nCSeq: 1\r\nLocation: {location}\r\n\r\n"
                connection.sendall(response.encode())
                assert error.result() == errors.INVALID_RESPONSE
            with pytest.raises(BlockingIOError):
                target.accept()


def test_another_replica_takes_over_and_no_log_has_the_password(tmp_path, postgres):
    settings = {"database_url": postgres.create_database(), "log_level": "debug"}
    with ExitStack() as stack:
        receiver = stack.enter_context(run_receiver())
        server = stack.enter_context(run_rtsp_server(tmp_path))
        publisher = stack.enter_context(run_publisher(server, "door", Clip(render_empty_scene(5))))
        leader = stack.enter_context(run_server_process(tmp_path / "leader", **settings))
        wait_until(lambda: is_leader(leader))
        follower = stack.enter_context(run_server_process(tmp_path / "follower", **settings))
        follower.enroll(1)
        receiver.register(follower, event_types=EVENT_TYPES, max_age_seconds=3600)
        path = add_camera(follower, server.get_url("door", f"{PASSWORD}x"))
        assert wait_for_state(follower, path, "failed")["error"] == errors.WRONG_PASSWORD
        follower("PATCH", path, json={"url": server.get_url("door")})
        assert wait_for_state(follower, path, "running") == leader.get(path)
        assert "faceroll_camera_up{" not in follower("GET", "/metrics").text
        assert follower("GET", f"{path}/snapshot").headers["content-type"] == "image/jpeg"
        assert parse_problem(follower("GET", f"{path}/view")) == (503, "camera_on_other_replica")

        leader.process.kill()
        wait_until(lambda: follower("GET", f"{path}/view").is_success)
        publisher.clip = Clip(render_visit(1))
        wait_for_messages(receiver, ["camera.offline", "camera.online", "p1"])

        publisher.clip = None
        texts = [follower("GET", p).text for p in ("/v1/cameras", "/v1/admin/audit", "/v1/export")]
        follower.process.terminate()
        follower.process.wait(60)
    texts += [leader.log.read_text(), follower.log.read_text()]
    assert not any(form in text for text in texts for form in (PASSWORD, quote(PASSWORD), "w0rd"))
