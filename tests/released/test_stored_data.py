"""The released database and archive open, whole, in this version."""

import json
import threading
import zipfile

from faceroll.background.reembedding import ReembeddingJob
from tests.models import require_models_directory
from tests.photos import read_orl_image, require_shared_path
from tests.service import (
    ADMIN_KEY,
    ApiClient,
    run_app_in_process,
    run_cli,
    run_server_process,
    wait_until,
)


def read_people(api):
    people = api.get("/v1/people")["items"]
    return [
        {
            **{field: person[field] for field in ("id", "name", "metadata", "created_at")},
            "sample_count": person["sample_count"],
            "samples": [s["id"] for s in api.get(f"/v1/people/{person['id']}")["samples"]],
        }
        for person in people
    ]


def assert_collection_equals(api, expected_collection):
    people = {person["id"]: person for person in read_people(api)}
    assert people == {person["id"]: person for person in expected_collection["people"]}
    probes = expected_collection["probes"]
    assert {
        path: api.identify_name(require_shared_path(f"data/{path}").read_bytes()) for path in probes
    } == probes


def test_the_database_gives_the_expected_people_and_decisions(released_data_directory, expected):
    with run_server_process(
        released_data_directory, profile="auto", models_dir=require_models_directory()
    ) as server:
        for name, expected_collection in expected["collections"].items():
            api = ApiClient(server.http, name)
            assert_collection_equals(api, expected_collection)
            wait_until(lambda api=api: not api.get("/v1/model")["moving_to"])
            assert api.wait_until_idle()["method"] == expected_collection["method"]
            assert_collection_equals(api, expected_collection)

            key_holder = ApiClient(server.http, name, expected["identify_key_for_all_collections"])
            path, person_name = next(iter(expected_collection["probes"].items()))
            assert (
                key_holder.identify_name(require_shared_path(f"data/{path}").read_bytes())
                == person_name
            )
            assert key_holder("GET", "/v1/people").status_code == 403
        assert ApiClient(server.http, "Büro").get("/v1/model")["false_match_rate"] == 0.001


def test_the_checkpoints_keep_retrained_settings_through_later_changes(
    released_data_directory, expected
):
    with run_server_process(
        released_data_directory, profile="auto", models_dir=require_models_directory()
    ) as server:
        api = ApiClient(server.http, "Büro")
        people = expected["collections"]["Büro"]["people"]
        api.enroll(1)
        api("DELETE", f"/v1/people/{people[0]['id']}").raise_for_status()
        wait_until(lambda: not api.get("/v1/model")["moving_to"])
        assert api.wait_until_idle()["people"] == len(people)
        assert api.retrain()["report"]["before"]["settings"]["sigma"] == 1.0


def test_the_archive_gives_the_expected_people_chips_and_decisions(
    release_directory, expected, tmp_path
):
    archive_path = release_directory / "archive.zip"
    with run_server_process(
        tmp_path / "data", profile="fused", models_dir=require_models_directory()
    ) as api:
        result = run_cli("import", archive_path, "--strict", url=api.url, key=ADMIN_KEY)
        assert result.returncode == 0, result.stderr
        assert api.wait_until_idle()["false_match_rate"] == 0.001
        assert_collection_equals(api, expected["collections"]["Büro"])
        with zipfile.ZipFile(archive_path) as archive:
            for sample in map(json.loads, archive.read("samples.jsonl").splitlines()):
                chip = api("GET", f"/v1/samples/{sample['id']}/image").content
                assert chip == archive.read(sample["chip"])


def test_a_released_gallery_serves_while_it_is_re_embedded(
    released_data_directory, expected, monkeypatch
):
    allow_switch = threading.Event()
    switch_extractor = ReembeddingJob._switch_extractor
    monkeypatch.setattr(
        ReembeddingJob,
        "_switch_extractor",
        lambda *arguments: allow_switch.is_set() and switch_extractor(*arguments),
    )
    with run_app_in_process(released_data_directory) as server:
        api = ApiClient(server.http, "Büro")
        assert api.get("/v1/model")["moving_to"] == "fused"
        assert_collection_equals(api, expected["collections"]["Büro"])
        api.enroll(1)
        assert api.identify_name(read_orl_image(1, 4)) == "p1"
        allow_switch.set()
        wait_until(lambda: not api.get("/v1/model")["moving_to"])
        assert api.identify_name(read_orl_image(1, 4)) == "p1"
