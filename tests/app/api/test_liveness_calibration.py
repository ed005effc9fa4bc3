"""Calibration over HTTP, with the real networks."""

import io
import json
import zipfile
from datetime import UTC, datetime

import pytest

from faceroll.storage.repositories import liveness as repository
from faceroll.storage.tables import liveness_examples
from tests.app.services.test_erasure import find_remaining
from tests.cameras import add_camera
from tests.photos import read_orl_image, require_shared_path
from tests.service import ApiClient, run_app_in_process, wait_until

PATH = "/v1/admin/liveness"


@pytest.fixture(autouse=True)
def require_networks(server):
    if server.container.liveness.notice:
        pytest.skip("needs the liveness models")


def post_examples(api, live=(), attack=(), source="door"):
    files = [("live", photo) for photo in live] + [("attack", photo) for photo in attack]
    return api("POST", f"{PATH}/calibrate", data={"source": source}, files=files)


def read_photos(person, shots):
    return [read_orl_image(person, shot) for shot in shots]


def list_calibrations(api):
    return api("GET", PATH).raise_for_status().json()["items"]


def list_counts(api):
    return [(item["live_count"], item["attack_count"]) for item in list_calibrations(api)]


def test_a_calibration_applies_to_its_source_on_every_replica(storage_options):
    directory = require_shared_path("data/liveness/nuaa")
    live, attack = (
        [path.read_bytes() for path in sorted((directory / kind / "0001").iterdir())[::3]]
        for kind in ("live", "attack")
    )

    def get_score(api, source):
        fields = {"liveness": "require_live", "source": source}
        response = api("POST", "/v1/detect", data=fields, files={"image": live[0]})
        return response.raise_for_status().json()["faces"][0]["liveness"]["score"]

    with run_app_in_process(**storage_options) as first:
        default_score = get_score(first, "door")
        result = post_examples(first, live, attack).raise_for_status().json()
        assert (result["kept"], result["method"]) == (True, "threshold")
        calibrated_score = get_score(first, "door")
        assert calibrated_score != default_score == get_score(first, "lobby")
        with run_app_in_process(**storage_options) as second:
            assert get_score(second, "door") == calibrated_score
            assert [item | {"skipped": []} for item in list_calibrations(second)] == [result]
            second("DELETE", f"{PATH}/door").raise_for_status()
        assert get_score(first, "door") == default_score


def test_examples_accumulate_up_to_the_limit(api, monkeypatch):
    monkeypatch.setattr(repository, "MAX_EXAMPLES_PER_KIND", 3)
    source = "floor 1/door"
    blank = b"P5 64 64 255\n" + bytes(64 * 64)
    photos = [*read_photos(1, [1, 2, 1]), b"\x00not a photo", blank]
    result = post_examples(api, photos, source=source).raise_for_status().json()
    assert (result["kept"], result["reason"], result["apcer"]) == (False, "too_few_examples", None)
    assert result["skipped"] == [
        {"kind": "live", "index": 2, "reason": "duplicate"},
        {"kind": "live", "index": 3, "reason": "unreadable_image"},
        {"kind": "live", "index": 4, "reason": "no_face"},
    ]
    result = post_examples(api, attack=read_photos(2, [1, 2, 3, 4]), source=source).json()
    assert (result["live_count"], result["attack_count"]) == (2, 3)
    assert None not in (result["apcer"], result["bpcer"], result["default_apcer"])
    assert list_calibrations(ApiClient(api.http)) == [], "another collection has none"

    assert api("DELETE", f"{PATH}/floor%201%2Fdoor").status_code == 204
    assert list_calibrations(api) == []
    assert api("DELETE", f"{PATH}/floor%201%2Fdoor").json()["code"] == "calibration_not_found"
    actions = [entry["action"] for entry in api("GET", "/v1/admin/audit").json()["items"]]
    assert actions[:3] == ["liveness.deleted", "liveness.calibrated", "liveness.calibrated"]


def test_a_calibration_follows_a_renamed_camera(api):
    def rename_camera(name):
        return api("PATCH", path, json={"name": name})

    path = add_camera(api, "rtsp://127.0.0.1/unused", enabled=False)
    post_examples(api, read_photos(1, [1, 2]), read_photos(2, [1, 2])).raise_for_status()
    [calibration] = list_calibrations(api)
    rename_camera("gate").raise_for_status()
    assert list_calibrations(api) == [calibration | {"source": "gate"}]
    api("POST", "/v1/admin/keys", json={"role": "identify", "source": "gate"}).raise_for_status()
    rename_camera("lobby").raise_for_status()
    assert list_calibrations(api) == [calibration | {"source": name} for name in ("gate", "lobby")]
    assert rename_camera("gate").json()["code"] == "name_taken"
    assert api.get(path)["name"] == "lobby"


def test_invalid_requests_store_nothing(api):
    photo = read_orl_image(1, 1)
    responses = [
        api("POST", f"{PATH}/calibrate", json={"source": "door"}),
        api("POST", f"{PATH}/calibrate", files={"live": photo}),
        api("POST", f"{PATH}/calibrate", content=photo, headers={"Content-Type": "image/png"}),
        post_examples(api, [b"\x00not a photo"]),
    ]
    codes = [response.json()["code"] for response in responses]
    assert codes == ["invalid_request", "invalid_request", "unsupported_media_type", "no_face"]
    assert list_calibrations(api) == []


@pytest.mark.parametrize("target", ["person", "expiry", "last sample", "source", "old extractor"])
def test_no_example_of_an_erased_person_remains(server, api, target):
    container = server.container
    post_examples(api, read_photos(31, [1, 2]), read_photos(31, [3])).raise_for_status()
    with container.storage.read() as session:
        [collection] = (c for c in session.collections.list_all() if c.name == api.collection)
        stored = session.liveness.list_examples(collection.pk)
    traces = {}
    for index, item in enumerate(stored):
        traces[f"hidden {index}"] = item.example.features[10:26].tobytes()
        traces[f"gom {index}"] = item.example.features[-16:].tobytes()
        traces[f"embedding {index}"] = item.example.identity.embedding[10:26].tobytes()
    post_examples(api, read_photos(2, [1])).raise_for_status()
    enrollment = api.enroll(31, [4])  # after the calibration, and from another photo
    person_path = f"/v1/people/{enrollment['person']['id']}"
    api("DELETE", f"/v1/people/{api.enroll(6, [1])['person']['id']}").raise_for_status()
    assert list_counts(api) == [(3, 1)], "deleting another person keeps them"
    assert find_remaining(container, traces) == traces.keys()
    with zipfile.ZipFile(io.BytesIO(api("GET", f"{person_path}/export").content)) as archive:
        records = [json.loads(line) for line in archive.read("liveness.jsonl").splitlines()]
    assert [record["kind"] for record in records] == ["live", "live", "attack"]

    if target == "source":
        api("DELETE", f"{PATH}/door").raise_for_status()
    elif target == "last sample":
        api("DELETE", f"/v1/samples/{enrollment['samples'][0]['id']}").raise_for_status()
    elif target == "expiry":
        expires_at = datetime.now(UTC).isoformat()
        api("PATCH", person_path, json={"expires_at": expires_at}).raise_for_status()
    else:
        if target == "old extractor":
            with container.storage.database.write() as connection:
                statement = liveness_examples.update().filter_by(collection_key=collection.pk)
                connection.execute(statement.values(fingerprint="earlier"))
        api("DELETE", person_path).raise_for_status()
    expected_counts = [] if target in ("source", "old extractor") else [(1, 0)]
    wait_until(lambda: (collection.pk, "door") not in container.liveness.calibrations._entries)
    assert list_counts(api) == expected_counts
    api.wait_until_idle()
    assert find_remaining(container, traces) == set()
