"""Responses and commands report that `auto` has fallen back to `classic`."""

import json
import shutil

from tests.models import require_models_directory
from tests.photos import read_orl_image
from tests.service import (
    ADMIN_KEY,
    ApiClient,
    run_app_in_process,
    run_cli,
    run_server_process,
    wait_until,
)

NOTICE_TEXT = "faceroll models fetch"


def test_responses_have_the_notice_until_the_models_load(tmp_path):
    models_directory = tmp_path / "models"
    with run_app_in_process(tmp_path / "data", profile="auto", models_dir=models_directory) as api:
        api_key = api("POST", "/v1/admin/keys", json={"role": "identify"}).json()["key"]
        identify_api = ApiClient(api.http, key=api_key)

        def get_responses():
            enrollment = api.enroll(1)
            return enrollment, identify_api.post_images("/v1/identify", read_orl_image(1, 4)).json()

        for response in get_responses():
            assert response["profile"] == "classic"
            assert NOTICE_TEXT in response["notice"]
        assert NOTICE_TEXT in identify_api.get("/v1/key")["notice"]

        shutil.copytree(require_models_directory(), models_directory)
        wait_until(lambda: api.get("/v1/model")["profile"] == "fused")
        for response in get_responses():
            assert (response["profile"], response["notice"]) == ("fused", None)
        assert identify_api.get("/v1/key")["notice"] is None


def test_an_explicit_classic_profile_has_no_notice(tmp_path):
    with run_app_in_process(tmp_path / "data", profile="classic") as api:
        enrollment = api.enroll(1)
    assert (enrollment["profile"], enrollment["notice"]) == ("classic", None)


def test_each_command_prints_the_notice_once_on_stderr(tmp_path):
    photos = [tmp_path / f"{shot}.pgm" for shot in (1, 2, 3)]
    for shot, photo in enumerate(photos, 1):
        photo.write_bytes(read_orl_image(1, shot))
    with run_server_process(tmp_path / "data", profile="auto", models_dir=tmp_path / "none") as api:
        for arguments in (("enroll", "Ada", *photos), ("identify", *photos), ("people",)):
            result = run_cli(*arguments, "--json", url=api.url, key=ADMIN_KEY)
            assert result.returncode == 0, result.stderr
            assert result.stderr.count(NOTICE_TEXT) == 1
            assert [json.loads(line) for line in result.stdout.splitlines()]


def test_a_command_that_fails_for_missing_models_prints_the_notice_once(tmp_path):
    (photo := tmp_path / "face.pgm").write_bytes(read_orl_image(1, 1))
    with run_server_process(
        tmp_path / "data", profile="fused", models_dir=tmp_path / "none"
    ) as api:
        result = run_cli("identify", photo, url=api.url, key=ADMIN_KEY)
    assert (result.returncode, result.stderr.count(NOTICE_TEXT)) == (1, 1)
