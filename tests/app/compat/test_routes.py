import base64
import json

import httpx2
import pytest

from tests.photos import read_orl_image
from tests.pictures import create_faceless_image, create_group_image
from tests.service import ApiClient

COMPREFACE, DEEPSTACK = "/api/v1/recognition", "/v1/vision/face"


def parse_compreface_error(response):
    assert set(response.json()) == {"message", "code"}
    return response.status_code, response.json()["code"]


def post_deepstack(api, route, *images, **fields):
    files = [(f"image{number}", image) for number, image in enumerate(images)]
    return api.http.post(DEEPSTACK + route, data={"api_key": api.key, **fields}, files=files)


def test_both_name_exactly_whom_identify_names(populated_collection, issue_key):
    identify_client = ApiClient(
        populated_collection.http,
        populated_collection.collection,
        issue_key(populated_collection, "identify"),
    )
    named = 0
    for photo in (read_orl_image(person, shot) for person in range(1, 25) for shot in (7, 8)):
        name = populated_collection.identify_name(photo)
        named += name is not None
        response = populated_collection(
            "POST", f"{COMPREFACE}/recognize?det_prob_threshold=0.85", files={"file": photo}
        )
        best = response.json()["result"][0]["subjects"][0]
        assert (
            (best["subject"] == name and best["similarity"] >= 0.7)
            if name
            else best["similarity"] < 0.5
        )
        for min_confidence in ("0", "0.7"):
            found = post_deepstack(
                identify_client, "/recognize", photo, min_confidence=min_confidence
            ).json()
            assert found["predictions"][0]["userid"] == (name or "unknown")
    assert 18 <= named <= 24


def test_double_take(live_collection, live_server, issue_key):
    """Chunked uploads, a doubled slash, + for a space, bare brackets and `undefined`."""
    key = issue_key(live_collection, "enroll")

    def post(path, field, photo, **fields):
        form = httpx2.Request("POST", "/", data=fields, files={field: ("a.jpg", photo)})
        headers = {"Content-Type": form.headers["Content-Type"]}
        headers |= {} if fields else {"x-api-key": key}
        response = httpx2.post(
            f"{live_collection.url.rstrip('/')}/{path}",
            content=iter([form.read()]),
            headers=headers,
        )
        assert "content-length" not in response.request.headers
        return response.json()

    assert (
        post(f"{COMPREFACE}/faces?subject=ada+[l]", "file", read_orl_image(1, 1))["subject"]
        == "ada [l]"
    )
    assert post(
        f"{DEEPSTACK}/register", "image", read_orl_image(1, 2), api_key=key, userid="ada [l]"
    )["success"]
    assert live_collection.get("/v1/people")["items"][0]["sample_count"] == 2
    recognize = f"{COMPREFACE}/recognize?face_plugins=undefined&det_prob_threshold=0.8"
    known, impostor = post(recognize, "file", create_group_image((1, 1, 1.8), (30, 1, 1.3)))[
        "result"
    ]
    assert known["subjects"][0]["similarity"] >= 0.6 > 0.4 > impostor["subjects"][0]["similarity"]
    assert post(recognize, "file", create_faceless_image())["code"] == 28
    assert (
        post(f"{DEEPSTACK}/recognize/", "image", read_orl_image(1, 1), api_key=key)["predictions"][
            0
        ]["userid"]
        == "ada [l]"
    )

    [sample, _] = live_collection("GET", f"{COMPREFACE}/faces").json()["faces"]
    chip = live_collection.http.get(f"/api/v1/static/{key}/images/{sample['image_id']}").content
    assert chip == live_collection("GET", f"/v1/samples/{sample['image_id']}/image").content
    assert live_collection("DELETE", f"{COMPREFACE}/faces", {"subject": "ADA [L]"}).json() == {
        "deleted": 2
    }
    assert live_collection.identify_name(read_orl_image(1, 1)) is None
    assert not any(secret in live_server.log.read_text() for secret in (key, "[l]"))


def test_an_identify_key_learns_no_name_from_verifying_a_impostor(populated_collection, issue_key):
    identify_client = ApiClient(
        populated_collection.http,
        populated_collection.collection,
        issue_key(populated_collection, "identify"),
    )
    path = f"{COMPREFACE}/faces/{populated_collection.enrollments[1]['samples'][0]['id']}/verify"
    own, other = (
        identify_client("POST", path, files={"file": read_orl_image(n, 1)}).json()["result"][0]
        for n in (1, 30)
    )
    assert (own["subject"], other["subject"], other["similarity"]) == ("p1", None, 0)


def test_faces_page_and_delete(api):
    ids = [sample["id"] for sample in api.enroll(1, name="a/b")["samples"]]
    api.enroll(2)
    assert api("GET", f"{COMPREFACE}/faces/", {"page": 1, "size": 2, "subject": "a/b"}).json() == {
        "faces": [{"image_id": ids[2], "subject": "a/b"}],
        "page_number": 1,
        "page_size": 2,
        "total_pages": 2,
        "total_elements": 3,
    }
    deleted = api("POST", f"{COMPREFACE}/faces/delete", json=[ids[0], "absent", ids[0]]).json()
    assert deleted == [{"image_id": ids[0], "subject": "a/b"}]
    deleted = api("GET", f"{COMPREFACE}/faces/{ids[0]}/img")
    assert (deleted.status_code, deleted.content) == (200, b"")
    assert api("DELETE", f"{COMPREFACE}/subjects/a%2Fb").json() == {"subject": "a/b"}
    encoded = {"file": base64.b64encode(read_orl_image(2, 1)).decode()}
    assert (
        api("POST", f"{COMPREFACE}/recognize", json=encoded).json()["result"][0]["subjects"][0][
            "subject"
        ]
        == "p2"
    )
    assert api("DELETE", f"{COMPREFACE}/subjects").json() == {"deleted": 1}
    assert (api.identify_name(read_orl_image(2, 1)), api.wait_until_idle()["samples"]) == (None, 0)


@pytest.mark.parametrize(
    ("call", "options", "expected"),
    [
        ("DELETE /subjects/", {}, (400, 26)),
        ("DELETE //subjects//", {}, (400, 26)),
        ("DELETE /faces/", {}, (400, 26)),
        ("DELETE /faces", {}, (400, 26)),
        ("DELETE /subjects/absent", {}, (404, 42)),
        ("DELETE /faces/absent", {}, (404, 44)),
        ("PATCH /subjects", {}, (404, 0)),
        ("POST /subjects", {"json": {"subject": "a;b"}}, (400, 36)),
        ("POST /subjects", {"json": {"subject": "a" * 51}}, (400, 26)),
        ("POST /faces", {"files": {"file": b"x"}}, (400, 33)),
        ("POST /recognize", {"files": {"other": b"x"}}, (400, 34)),
        ("POST /recognize", {"json": {"file": ""}}, (400, 5)),
        ("POST /recognize", {"json": {"file": "abcd"}}, (400, 21)),
        ("POST /recognize", {"files": {"file": b"x"}, "params": {"limit": -1}}, (400, 26)),
        ("POST /embeddings/recognize", {"json": {"embeddings": [[1]]}}, (400, 0)),
    ],
)
def test_compreface_errors(populated_collection, call, options, expected):
    method, path = call.split()
    assert (
        parse_compreface_error(populated_collection(method, COMPREFACE + path, **options))
        == expected
    )
    assert populated_collection.get("/v1/model")["samples"] == 60


def test_keys_and_roles_hold(populated_collection, issue_key):
    assert parse_compreface_error(populated_collection.http.get(f"{COMPREFACE}/subjects")) == (
        400,
        20,
    )
    assert parse_compreface_error(
        populated_collection.http.get("/api/v1/static/wrong/images/x")
    ) == (404, 10)
    identify_client, enroll_client = (
        ApiClient(
            populated_collection.http,
            populated_collection.collection,
            issue_key(populated_collection, r),
        )
        for r in ("identify", "enroll")
    )
    for path in (f"{COMPREFACE}/subjects", f"{COMPREFACE}/faces", f"{COMPREFACE}/faces/x/img"):
        assert identify_client("GET", path).status_code == 403
    assert enroll_client("DELETE", f"{COMPREFACE}/subjects").status_code == 403
    assert (
        identify_client(
            "POST", f"{COMPREFACE}/recognize", files={"file": read_orl_image(30, 1)}
        ).json()["result"][0]["subjects"]
        == []
    )
    for route in ("", "/recognize", "/register", "/list", "/delete", "/match"):
        keyless = post_deepstack(
            identify_client, route, read_orl_image(1, 1), api_key="", userid="p1"
        )
        assert (keyless.status_code, keyless.json()["success"]) == (401, False)
    for route in ("/register", "/list", "/delete"):
        assert (
            post_deepstack(identify_client, route, read_orl_image(1, 1), userid="p1").status_code
            == 403
        )


def test_deepstack_register_and_match(api, issue_key):
    enroll_client = ApiClient(api.http, api.collection, issue_key(api, "enroll"))
    for images, userid in [
        ([read_orl_image(1, 1), create_group_image((1, 1, 1.5), (2, 1, 1.5))], "a"),
        ([read_orl_image(1, 1)], "Unknown"),
        ([], "a"),
    ]:
        response = post_deepstack(enroll_client, "/register", *images, userid=userid)
        assert (response.status_code, set(response.json())) == (
            400,
            {"success", "error", "duration"},
        )
    assert api.get("/v1/people")["total"] == 0
    added = post_deepstack(
        enroll_client, "/register", create_faceless_image(), read_orl_image(1, 1), userid="a"
    ).text
    assert json.loads(added) == {
        "success": True,
        "message": "face added",
        "skipped": [0],
        "duration": 0,
    }
    assert (
        post_deepstack(enroll_client, "/match", read_orl_image(1, 1), read_orl_image(1, 1)).json()[
            "similarity"
        ]
        >= 0.9
    )
    assert (
        post_deepstack(enroll_client, "/match", read_orl_image(1, 1), read_orl_image(30, 1)).json()[
            "similarity"
        ]
        < 0.4
    )
    assert (
        post_deepstack(
            enroll_client, "/match", read_orl_image(1, 1), create_faceless_image()
        ).json()["success"]
        is False
    )
    assert (
        post_deepstack(
            enroll_client, "/recognize", read_orl_image(1, 1), min_confidence="2"
        ).status_code
        == 400
    )


def test_compreface_boxes_are_padded_within_the_image(populated_collection):
    def get_padded_box(photo):
        response = populated_collection("POST", f"{COMPREFACE}/recognize", files={"file": photo})
        return response.json()["result"][0]["box"]

    photo = create_group_image((1, 1, 1.5))
    box, padded = populated_collection.identify_faces(photo)[0]["box"], get_padded_box(photo)
    assert padded["x_max"] - padded["x_min"] == pytest.approx(1.44 * box["width"], abs=1)
    assert padded["y_max"] - padded["y_min"] == pytest.approx(1.2 * box["height"], abs=1)
    clipped = get_padded_box(read_orl_image(1, 1))
    assert (clipped["x_min"], clipped["x_max"]) == (0, 92)


def test_compreface_takes_form_fields_and_filters_subjects_in_any_case(api):
    fields = {"subject": "Ada", "other": "ignored"}
    added = api("POST", f"{COMPREFACE}/faces", data=fields, files={"file": read_orl_image(1, 1)})
    assert added.json().get("subject") == "Ada"
    assert api("GET", f"{COMPREFACE}/faces", {"subject": "ADA"}).json()["faces"] == [added.json()]
    assert api("GET", f"{COMPREFACE}/faces", {"subject": "Bob"}).json()["faces"] == []
    files = {"file": create_group_image((1, 1, 1.8), (30, 1, 1.3))}
    fields = {"limit": 1, "face_plugins": "landmarks"}
    [face] = api("POST", f"{COMPREFACE}/recognize", data=fields, files=files).json()["result"]
    assert len(face["landmarks"]) == 5


def test_deepstack_ignores_unknown_text_fields(populated_collection, issue_key):
    client = ApiClient(populated_collection.http, key=issue_key(populated_collection, "identify"))
    response = post_deepstack(client, "/recognize?camera=1", read_orl_image(1, 1), zone="door")
    assert [item["userid"] for item in response.json().get("predictions", ())] == ["p1"]
