"""Downloads from a mock hub, and readiness while the models are unusable."""

import hashlib
import json
import shutil
import socket
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from faceroll.runtime import model_store
from faceroll.runtime.profiles import ProfileManager
from faceroll_core.model_registry import SFACE, ModelFile
from faceroll_core.pipeline import FacePipeline
from tests.models import require_models_directory
from tests.service import parse_problem, run_app_in_process, run_cli, run_server_process, wait_until

CONTENT = b"weights"
FILE = ModelFile("owner/repository", "model.onnx", hashlib.sha256(CONTENT).hexdigest(), "MIT")


@pytest.fixture
def serve_hub(monkeypatch):
    @contextmanager
    def serve(respond):
        class Handler(BaseHTTPRequestHandler):
            do_GET = do_HEAD = respond

            def log_message(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
            try:
                yield
            finally:
                server.shutdown()

    return serve


def wait_for_readiness(api):
    """Return the first /readyz response that is not `starting`."""

    def get_final_response():
        response = api.http.get("/readyz")
        return response if response.json().get("code") != "starting" else None

    return wait_until(get_final_response)


def test_a_fetch_sends_no_token_and_names_the_status(tmp_path, monkeypatch, serve_hub):
    received_headers = []

    def respond(request):
        received_headers.append(str(request.headers))
        request.send_error(403)

    (tmp_path / "token").write_text("hf_fake_token")
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    with serve_hub(respond):
        result = run_cli("models", "fetch", data_dir=tmp_path)
    assert received_headers
    assert "hf_fake_token" not in "".join(received_headers)
    assert "HTTP 403 Forbidden" in result.stderr


def test_a_download_follows_a_redirect_and_replaces_a_damaged_file(tmp_path, serve_hub):
    def respond(request):
        request.send_response(200 if request.path == "/cdn" else 302)
        request.send_header("Location", "/cdn")
        request.end_headers()
        request.wfile.write(CONTENT)

    (tmp_path / FILE.name).write_bytes(CONTENT[:3])
    with serve_hub(respond):
        model_store.fetch_models(tmp_path, [FILE])
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [CONTENT]


def test_a_silent_or_refusing_hub_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{listener.getsockname()[1]}")
        with pytest.raises(model_store.ModelsMissingError, match="no response for 1 s"):
            model_store.fetch_models(tmp_path, [FILE])
    with pytest.raises(model_store.ModelsMissingError, match="refused"):
        model_store.fetch_models(tmp_path, [FILE])


def test_an_endless_download_stops_at_the_deadline(tmp_path, monkeypatch, serve_hub):
    def respond(request):
        request.send_response(200)
        request.end_headers()
        with suppress(OSError):
            while True:
                request.wfile.write(b"x")
                time.sleep(0.05)

    monkeypatch.setattr(model_store, "DOWNLOAD_TIMEOUT_S", 0.5)
    with serve_hub(respond), pytest.raises(model_store.ModelsMissingError, match="timed out"):
        model_store.fetch_models(tmp_path, [FILE])
    assert not list(tmp_path.iterdir())


def test_a_damaged_file_and_a_failing_hub_are_reported_in_json(tmp_path, serve_hub):
    directory = tmp_path / "data"
    (directory / "models").mkdir(parents=True)
    (directory / "models" / SFACE.name).write_bytes(CONTENT)
    with (
        serve_hub(lambda request: request.send_error(503)),
        run_server_process(directory, profile="auto", models_dir=None) as api,
    ):
        response = wait_for_readiness(api)
        assert parse_problem(response) == (503, "models_missing")
        assert f"{SFACE.name} is damaged" in response.json()["detail"]
        wait_until(lambda: "HTTP 503" in api.log.read_text())
    assert all(json.loads(line)["level"] for line in api.log.read_text().splitlines())


def test_auto_is_ready_without_models_and_warms_up_late_ones(tmp_path, monkeypatch):
    models, directory = require_models_directory(), tmp_path / "models"
    warm_up, fused_thread_names = FacePipeline.warm_up, []

    def record_warm_up(pipeline):
        warm_up(pipeline)
        if pipeline.profile.name == "fused":
            fused_thread_names.append(threading.current_thread().name)

    monkeypatch.setattr(FacePipeline, "warm_up", record_warm_up)
    with run_app_in_process(tmp_path / "data", profile="auto", models_dir=directory) as api:
        assert wait_for_readiness(api).status_code == 200
        shutil.copytree(models, directory)
        wait_until(lambda: api.get("/v1/model")["notice"] is None)
        assert fused_thread_names
        wait_until(lambda: any(name.startswith("recognition") for name in fused_thread_names))
        assert api.http.get("/readyz").status_code == 200


def test_a_required_profile_is_not_ready_without_its_models(tmp_path):
    with run_app_in_process(tmp_path, profile="fused", models_dir=tmp_path / "empty") as api:
        assert parse_problem(wait_for_readiness(api)) == (503, "models_missing")


def test_a_failed_warm_up_is_not_ready_until_a_retry_succeeds(tmp_path, monkeypatch):
    has_memory = threading.Event()

    def warm_up(_):
        if not has_memory.is_set():
            raise MemoryError

    monkeypatch.setattr(ProfileManager, "warm_up", warm_up)
    with run_app_in_process(tmp_path) as api:
        response = wait_for_readiness(api)
        assert parse_problem(response) == (500, "internal_error")
        assert "MemoryError" in response.json()["detail"]
        has_memory.set()
        wait_until(lambda: api.http.get("/readyz").is_success)
