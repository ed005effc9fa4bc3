"""Each input gives the result of its clean form, or an error that names the cause."""

import base64
import json
from urllib.parse import quote

import pytest

from tests.photos import read_orl_image
from tests.pictures import create_group_image, encode_image, open_orl_image
from tests.service import parse_problem

PHOTO = read_orl_image(1, 1)
PHOTO_BASE64 = base64.b64encode(PHOTO).decode()


def get_invalid_request_detail(response):
    assert parse_problem(response) == (422, "invalid_request")
    return response.json()["detail"]


def list_native_operations(api):
    for path, operations in api.get("/openapi.json")["paths"].items():
        if path.startswith("/v1/"):
            yield from ((method, path, operation) for method, operation in operations.items())


def test_every_native_route_rejects_an_unknown_query_parameter(api):
    operations = list(list_native_operations(api))
    assert len(operations) > 25
    for method, path, _ in operations:
        assert "'colection'" in get_invalid_request_detail(api(method, path, {"colection": "a"}))
    assert "'person_id'" in get_invalid_request_detail(api("GET", "/v1/export", {"person_id": "1"}))


def test_every_native_route_rejects_an_unknown_json_field(api):
    for method, path, operation in list_native_operations(api):
        detail = get_invalid_request_detail(api(method, path, json={"colection": "a"}))
        assert ("colection" if "requestBody" in operation else "no request body") in detail, path


def test_an_unknown_form_field_or_conflicting_parameter_enrolls_nobody(api):
    response = api.post_images("/v1/enroll", PHOTO, person="Ada", metdata="1")
    assert "'metdata'" in get_invalid_request_detail(response)
    response = api.http.get("/v1/people?collection=a&collection=b", headers={"X-API-Key": api.key})
    assert "two different values" in get_invalid_request_detail(response)
    assert api.get("/v1/people")["total"] == 0


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"json": {"image": PHOTO_BASE64, "metadata": "7"}}, "7"),
        ({"json": {"image": PHOTO_BASE64, "metadata": "a note"}}, "a note"),
        ({"files": {"image": PHOTO}, "data": {"metadata": "7"}}, 7),
        ({"json": {"image": PHOTO_BASE64}, "params": {"metadata": "7"}}, 7),
        ({"content": PHOTO, "headers": {"Content-Type": "image/x"}, "params": {"metadata": 7}}, 7),
    ],
)
def test_metadata_is_parsed_only_where_it_is_text(api, options, expected):
    params = {"person": "Ada", **options.get("params", {})}
    api("POST", "/v1/enroll", **{**options, "params": params}).raise_for_status()
    assert api.get("/v1/people")["items"][0]["metadata"] == expected


def test_verify_selects_each_photos_face_separately(api):
    group = create_group_image((2, 1, 1.8), (1, 1, 1.3))

    def verify(image, reference, **fields):
        files = {"image": image, "reference": reference}
        return api("POST", "/v1/verify", files=files, data=fields).raise_for_status().json()

    assert verify(group, PHOTO, face=1)["decision"] == "match"
    assert verify(PHOTO, group, reference_face=1)["decision"] == "match"
    assert verify(PHOTO, group)["decision"] == "unknown"


JPEG = encode_image(open_orl_image(1, 1), "JPEG")
JPEG_BASE64 = base64.b64encode(JPEG).decode()
DATA_URL = f"data:image/jpeg;base64,{JPEG_BASE64}"
BASE64_VARIANTS = {
    "plain": JPEG_BASE64,
    "spaces for plus signs": JPEG_BASE64.replace("+", " "),
    "percent-encoded": quote(JPEG_BASE64, safe=""),
    "data URL": DATA_URL,
    "percent-encoded data URL": quote(DATA_URL, safe=""),
    "data URL with spaces": DATA_URL.replace("+", " "),
    "line breaks": base64.encodebytes(JPEG).decode(),
    "spaces for line breaks": base64.encodebytes(JPEG).decode().replace("\n", " "),
    "URL-safe without padding": base64.urlsafe_b64encode(JPEG).decode().rstrip("="),
}


@pytest.mark.parametrize("variant", BASE64_VARIANTS)
def test_base64_gives_the_result_of_the_file(populated_collection, variant):
    api, text = populated_collection, BASE64_VARIANTS[variant]
    expected = api.identify_faces(JPEG)
    assert expected[0]["person"]["name"] == "p1"
    for options in ({"json": {"image": text}}, {"files": {"image": (None, text)}}):
        assert api("POST", "/v1/identify", **options).json().get("faces") == expected


def test_corrupt_base64_is_named_as_the_cause(api):
    text = DATA_URL[:200] + "…" + DATA_URL[200:]
    for options in ({"json": {"image": text}}, {"files": {"image": (None, text)}}):
        response = api("POST", "/v1/identify", **options)
        assert parse_problem(response) == (415, "unreadable_image")
        assert "base64" in response.json()["detail"]


def test_an_ascii_pgm_is_not_taken_for_base64(populated_collection):
    pixels = " ".join(map(str, open_orl_image(1, 1).convert("L").tobytes()))
    assert populated_collection.identify_name(f"P2\n92 112\n255\n{pixels}\n".encode()) == "p1"


def test_import_takes_fifty_exported_samples(api, populated_collection):
    samples = populated_collection.get("/v1/export", limit=50)["items"]
    person = {**samples[0]["person"], "metadata": {"note": "ü" * 8000}}
    body = {"person": person, "samples": [{**sample, "person": person} for sample in samples]}
    assert len(json.dumps(body, ensure_ascii=False).encode()) > 2**20
    assert api("POST", "/v1/import", json=body).json().get("duplicates") == [False] * 50


def test_a_proxys_bearer_token_does_not_override_the_api_key(api):
    def get_status(api_key, token):
        headers = {"X-API-Key": api_key, "Authorization": f"Bearer {token}"}
        return api.http.get("/v1/key", headers=headers).status_code

    assert get_status(api.key, "proxy-token") == 200
    assert get_status("gateway-key", api.key) == 200
    assert get_status("gateway-key", "proxy-token") == 401


def test_the_schema_describes_json_photos_raw_bodies_and_error_extensions(api):
    document = api.get("/openapi.json")
    for route in ("identify", "enroll", "verify"):
        operation = document["paths"][f"/v1/{route}"]["post"]
        content = operation["requestBody"]["content"]
        assert "binary" not in json.dumps(content["application/json"])
        assert "binary" in json.dumps(content["multipart/form-data"])
        assert {"image/*", "application/octet-stream"} <= content.keys()
        assert {"collection", "face"} <= {item["name"] for item in operation["parameters"]}
    group = create_group_image((1, 1, 1.5), (2, 1, 1.5))
    problem = api.post_images("/v1/enroll", group, person="Ada").json()
    assert {"boxes", "photo"} <= problem.keys()
    assert problem.keys() <= document["components"]["schemas"]["Problem"]["properties"].keys()
