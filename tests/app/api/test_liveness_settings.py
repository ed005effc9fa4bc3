"""What each liveness setting does with a result. The results themselves are fixed by the test."""

import pytest

from faceroll_core.liveness.checker import LivenessChecker
from faceroll_core.liveness.decision import Liveness
from tests.app.api.test_events import list_events, update_settings
from tests.app.api.test_keys import create_key_client
from tests.photos import read_orl_image
from tests.service import ApiClient, parse_problem


@pytest.fixture
def set_result(monkeypatch):
    def set_result(result):
        monkeypatch.setattr(LivenessChecker, "check_face", lambda *_: Liveness(result, 0.5))

    return set_result


def test_each_setting_withholds_its_results(api, set_result):
    api.enroll(1, [1])
    matched_results = {"off": [], "reject_spoof": [], "require_live": []}
    for mode, results in matched_results.items():
        for result in ("live", "undetermined", "spoof"):
            set_result(result)
            [face] = api.identify_faces(read_orl_image(1, 1), liveness=mode)
            assert face["liveness"] == (None if mode == "off" else {"result": result, "score": 0.5})
            assert face["decision"] == ("match" if face["person"] else "uncertain")
            results += [result] if face["person"] else []
    assert matched_results == {
        "off": ["live", "undetermined", "spoof"],
        "reject_spoof": ["live", "undetermined"],
        "require_live": ["live"],
    }


@pytest.mark.parametrize("owner", ["key", "collection"])
def test_no_route_lets_a_request_loosen_the_setting(api, set_result, owner):
    sample_id = api.enroll(1, [1])["samples"][0]["id"]
    body = {"role": "identify", "liveness": "require_live" if owner == "key" else "off"}
    door = ApiClient(
        api.http, api.collection, api("POST", "/v1/admin/keys", json=body).json()["key"]
    )
    update_settings(api, liveness="require_live" if owner == "collection" else "off")
    image, fields = read_orl_image(1, 1), {"liveness": "off"}

    def post(path, *names, **extra_fields):
        files = dict.fromkeys(names, image)
        return door("POST", path, data=fields | extra_fields, files=files).raise_for_status().json()

    def list_acceptances():
        [subjects] = post("/api/v1/recognition/recognize", "file")["result"]
        [verified] = post(f"/api/v1/recognition/faces/{sample_id}/verify", "file")["result"]
        [compared] = post("/api/v1/verification/verify", "source_image", "target_image")["result"]
        return [
            bool(post("/v1/identify", "image")["faces"][0]["person"]),
            post("/v1/verify", "image", person="p1")["decision"] == "match",
            post("/v1/verify", "image", "reference")["decision"] == "match",
            any(subject["similarity"] > 0.6 for subject in subjects["subjects"]),
            verified["similarity"] > 0.6,
            compared["face_matches"][0]["similarity"] > 0.6,
            post("/v1/vision/face/recognize", "image")["predictions"][0]["userid"] == "p1",
            post("/v1/vision/face/match", "image1", "image2")["similarity"] > 0.6,
        ]

    expected_mode = "require_live" if owner == "collection" else "off"
    assert door.get("/v1/collection")["liveness"] == expected_mode
    set_result("live")
    assert list_acceptances() == [True] * 8
    set_result("undetermined")
    assert list_acceptances() == [False] * 8
    assert post("/v1/detect", "image")["faces"][0]["liveness"]["result"] == "undetermined"


def test_a_spoof_is_its_own_event_and_neither_attendance_nor_enrollable(server, api, set_result):
    api.enroll(1, [1]), api.enroll(2, [1])
    update_settings(api, unknown_retention_days=1)
    for person, result in ((1, "live"), (1, "spoof"), (1, "spoof"), (2, "spoof")):
        set_result(result)
        api.identify_faces(read_orl_image(person, 1), source="door", liveness="reject_spoof")
    *spoofs, visit = list_events(api)
    assert (visit["decision"], visit["liveness"]["result"], len(spoofs)) == ("match", "live", 2)
    for event in spoofs:
        assert (event["decision"], event["person"], event["has_image"]) == (
            "uncertain",
            None,
            False,
        )
    response = api("POST", f"/v1/events/{spoofs[0]['id']}/confirm", json={"person": "p2"})
    assert parse_problem(response) == (422, "invalid_request")
    items = api.get("/v1/attendance", date=visit["time"][:10])["items"]
    assert [item["event_count"] for item in items] == [1, 0]
    with server.container.storage.read() as session:
        notifications = session.outbox.list_after(
            session.collections.find_by_name(api.collection).pk, 0, 3
        )
    assert [(item.type, item.is_deliverable) for item in notifications] == [
        ("face.matched", True),
        ("face.spoof", True),
        ("face.spoof", True),
    ]


def test_a_spoof_does_not_reveal_to_an_identify_key_who_is_enrolled(api, set_result):
    api.enroll(1, [1])
    set_result("spoof")
    client, image = create_key_client(api, "identify"), read_orl_image(2, 1)
    for name in ("p1", "nobody"):
        result = client.post_images(
            "/v1/verify", image, person=name, liveness="reject_spoof"
        ).json()
        assert (result["decision"], result["score"]) == ("uncertain", 0)
