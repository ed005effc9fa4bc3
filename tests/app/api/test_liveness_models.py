"""Liveness with the real networks on a stream, and while their files are missing."""

import shutil

import cv2

from faceroll_core.model_registry import DEFAULT_PROFILE
from tests.app.api.test_events import list_events
from tests.app.api.test_identify_frame import post_frame
from tests.cameras import add_camera, run_http_camera, wait_for_state
from tests.models import require_liveness_model_paths, require_models_directory
from tests.photos import read_orl_image, require_shared_path
from tests.service import parse_problem, run_app_in_process, run_cli, wait_until
from tests.videos import render_empty_scene


def test_a_print_in_a_stream_is_one_spoof_event(api):
    require_liveness_model_paths()
    photo = min(require_shared_path("data/liveness/nuaa/attack/0001").iterdir()).read_bytes()
    api.post_images("/v1/enroll", photo, person="p1", face="largest").raise_for_status()
    assert post_frame(api, photo, "other").json()["faces"][0]["person"]["name"] == "p1"
    for _ in range(4):
        response = post_frame(api, photo, "stream", source="door", liveness="reject_spoof")
        [face] = response.raise_for_status().json()["faces"]
        assert (face["decision"], face["person"]) == ("uncertain", None)
    assert face["liveness"]["result"] == "spoof"
    [event] = list_events(api)
    assert (event["liveness"]["result"], event["person"]) == ("spoof", None)


def test_a_camera_rejects_a_print_by_default_and_does_not_enroll_it(api):
    require_liveness_model_paths()
    photo_path = min(require_shared_path("data/liveness/nuaa/attack/0001").iterdir())
    with run_http_camera([cv2.imread(photo_path)]) as camera:
        path = add_camera(api, f"{camera.login_url}/basic/mjpeg")
        wait_for_state(api, path, "running")
        wait_until(lambda: list_events(api))
        [track] = api.get(f"{path}/view")["tracks"]
        assert track["liveness"]["result"] == "spoof"
        response = api("POST", f"{path}/tracks/{track['id']}/enroll", json={"person": "Ada"})
    assert parse_problem(response) == (422, "invalid_request")
    assert api.get("/v1/people")["total"] == 0


def test_without_the_models_require_live_matches_nobody_until_they_arrive(tmp_path):
    liveness_paths, directory = require_liveness_model_paths(), tmp_path / "models"
    directory.mkdir()
    for file in DEFAULT_PROFILE.model_files:
        shutil.copy(require_models_directory() / file.name, directory)
    result = run_cli("models", "fetch", data_dir=tmp_path / "data", models_dir=directory)
    assert (result.returncode, "minifasnet_v2.onnx" in result.stderr) == (0, True)

    with run_app_in_process(tmp_path / "data", models_dir=directory) as api:

        def identify_photo(mode, path="/v1/identify", **fields):
            return api.post_images(path, read_orl_image(1, 1), liveness=mode, **fields).json()

        api.enroll(1, [1])
        wait_until(lambda: api("GET", "/readyz").status_code == 200)
        body = identify_photo("off")
        assert (body["faces"][0]["decision"], body["notice"]) == ("match", None)
        for body in (
            identify_photo("require_live"),
            identify_photo("require_live", "/v1/identify/frame", stream="stream"),
        ):
            [face] = body["faces"]
            assert (face["person"], face["liveness"]["result"]) == (None, "undetermined")
            assert "minifasnet_v2.onnx" in body["notice"]
        with run_http_camera(render_empty_scene(1)) as camera:
            camera_path = add_camera(api, f"{camera.url}/open/mjpeg")
            wait_for_state(api, camera_path, "running")
            assert wait_until(lambda: api.get(f"{camera_path}/view")["notice"]) == body["notice"]
            api("DELETE", camera_path)
        for path in liveness_paths:
            shutil.copy(path, directory)
        wait_until(lambda: identify_photo("require_live")["notice"] is None)
        assert identify_photo("require_live")["faces"][0]["liveness"]["score"] != 0.5
