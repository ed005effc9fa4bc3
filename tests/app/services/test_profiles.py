"""How the fused profile's models arrive, and what happens while they are missing."""

import hashlib
import shutil
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from faceroll_core.model_registry import DEFAULT_PROFILE
from tests.models import require_models_directory
from tests.photos import read_orl_image
from tests.service import parse_problem, run_app_in_process, run_cli, run_server_process, wait_until


@contextmanager
def run_mock_hub(get_content):
    """Serves each model where the hub would."""
    routes = {
        f"/{file.repository}/resolve/main/{file.name}": file for file in DEFAULT_PROFILE.model_files
    }

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            content = get_content(routes[self.path]) if self.path in routes else b""
            self.send_response(200 if content else 404)
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_auto_fetches_the_models_at_first_start(tmp_path, monkeypatch):
    models = require_models_directory()
    with run_mock_hub(lambda file: (models / file.name).read_bytes()) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub)
        with run_server_process(tmp_path / "data", profile="auto", models_dir=None) as api:
            wait_until(lambda: api.get("/v1/model")["profile"] == "fused")
            api.enroll(1, [1])
            assert api.identify_name(read_orl_image(1, 3)) == "p1"
            assert api.get("/v1/model")["notice"] is None


def test_a_download_with_the_wrong_content_is_refused_and_not_kept(tmp_path, monkeypatch):
    with run_mock_hub(lambda _: b"something else") as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub)
        result = run_cli("models", "fetch", data_dir=tmp_path)
    assert result.returncode == 1
    assert "SHA-256" in result.stderr
    assert not list(tmp_path.rglob("*.onnx"))


def test_auto_starts_as_classic_and_says_so_when_the_hub_does_not_answer(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{silent.getsockname()[1]}")
        with run_server_process(tmp_path / "data", profile="auto", models_dir=None) as api:
            model = api.get("/v1/model")
    assert model["profile"] == "classic"
    assert "faceroll models fetch" in model["notice"]
    assert "faceroll models fetch" in api.log.read_text()


def test_a_gallery_moves_over_when_the_models_arrive_and_never_drops_back(tmp_path):
    models, directory = require_models_directory(), tmp_path / "models"
    settings = {"profile": "auto", "models_dir": directory}
    with run_app_in_process(tmp_path / "data", **settings) as api:
        enrollments = api.enroll_many(range(1, 9))
        shutil.copytree(models, directory)
        late = 20
        while api.get("/v1/model")["profile"] == "classic":
            assert api.identify_name(read_orl_image(5, 1)) == "p5"
            api.enroll(late := min(late + 1, 30), [1])
        assert api.wait_until_idle()["samples"] == 40 + late - 20
        everyone = [*enrollments, *range(21, late + 1)]
        assert [api.identify_name(read_orl_image(person, 1)) for person in everyone] == [
            f"p{p}" for p in everyone
        ]

    with run_app_in_process(
        tmp_path / "data", profile="auto", models_dir=tmp_path / "empty"
    ) as api:
        assert parse_problem(api.post_images("/v1/identify", read_orl_image(5, 1))) == (
            503,
            "models_missing",
        )
        assert parse_problem(api.post_images("/v1/enroll", read_orl_image(9, 1), person="p9")) == (
            503,
            "models_missing",
        )
        assert api("DELETE", f"/v1/people/{enrollments[1]['person']['id']}").status_code == 204
        assert api.get("/v1/model")["profile"] == "fused"

    with run_app_in_process(tmp_path / "data", **settings) as api:
        api.wait_until_idle()
        assert [api.identify_name(read_orl_image(person, 7)) for person in (1, 5)] == [None, "p5"]

    with run_app_in_process(tmp_path / "data", profile="classic") as api:
        wait_until(lambda: api.get("/v1/model")["profile"] == "classic")
        assert api.identify_name(read_orl_image(5, 7)) == "p5"


def test_a_face_enrolled_under_classic_scores_as_a_fresh_one_after_the_move(tmp_path):
    def measure_scores(api):
        faces = [api.identify_faces(read_orl_image(person, 1))[0] for person in range(1, 9)]
        return np.array([face["candidates"][0]["score"] for face in faces])

    models_directory = require_models_directory()
    with run_app_in_process(tmp_path / "moved", profile="classic") as api:
        api.enroll_many(range(1, 9), shots=[1])
    with run_app_in_process(tmp_path / "moved", models_dir=models_directory) as api:
        wait_until(lambda: api.get("/v1/model")["profile"] == "fused")
        api.wait_until_idle()
        moved_scores = measure_scores(api)
    with run_app_in_process(tmp_path / "fresh") as api:
        api.enroll_many(range(1, 9), shots=[1])
        assert (measure_scores(api) - moved_scores).mean() < 0.01
