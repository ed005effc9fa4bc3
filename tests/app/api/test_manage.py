import re

import pytest

from tests.photos import read_orl_image
from tests.service import ApiClient, parse_problem


def test_people_are_paged_in_name_order(populated_collection):
    names, cursor = [], None
    for _ in range(3):
        page = populated_collection.get(
            "/v1/people", limit=5, **({"cursor": cursor} if cursor else {})
        )
        names += [person["name"] for person in page["items"]]
        cursor = page["next"]
    assert (names, cursor, page["total"]) == (sorted(f"p{n}" for n in range(1, 13)), None, 12)
    assert page["items"][0]["sample_count"] == 5
    assert parse_problem(populated_collection("GET", "/v1/people", {"cursor": "_"})) == (
        422,
        "invalid_request",
    )


def test_search_takes_its_text_literally(api):
    api.enroll(1, [1], name="100% Émile")
    api.enroll(2, [1], name="Bo")
    for text, found in (("émi", 1), ("%", 1), ("_", 0), ("'; --", 0), ("\0", 0), ("", 2)):
        assert api.get("/v1/people", q=text)["total"] == found


def test_a_renamed_person_is_named_so_at_once(api):
    path = f"/v1/people/{api.enroll(1, [1], metadata='[1]')['person']['id']}"
    api.enroll(2, [1])
    assert parse_problem(api("PATCH", path, json={"name": "P2"})) == (409, "name_taken")
    assert parse_problem(api("PATCH", path, json={"nmae": "Ada"})) == (422, "invalid_request")
    assert api("PATCH", path, json={"name": "Ada"}).json()["metadata"] == [1]
    assert api.identify_name(read_orl_image(1, 1)) == "Ada"
    assert api("PATCH", path, json={"metadata": None}).json()["metadata"] is None


def test_a_deleted_person_is_in_no_answer(api):
    deleted, kept = api.enroll(1), api.enroll(2)
    assert api("DELETE", f"/v1/people/{deleted['person']['id']}").status_code == 204
    assert [
        c["person"]["id"] for c in api.identify_faces(read_orl_image(1, 1))[0]["candidates"]
    ] == [kept["person"]["id"]]
    assert parse_problem(api("GET", f"/v1/people/{deleted['person']['id']}")) == (
        404,
        "person_not_found",
    )
    chip = api("GET", f"/v1/samples/{deleted['samples'][0]['id']}/image")
    assert parse_problem(chip) == (404, "sample_not_found")
    assert api.enroll(1)["new_person"]


def test_deleting_the_last_sample_leaves_the_person(api):
    enrollment = api.enroll(1, [1])
    path = f"/v1/samples/{enrollment['samples'][0]['id']}"
    assert api.get(path)["person"]["name"] == "p1"
    assert api("DELETE", path).status_code == 204
    assert api.identify_faces(read_orl_image(1, 1))[0]["candidates"] == []
    assert api.get(f"/v1/people/{enrollment['person']['id']}")["samples"] == []
    assert (
        api.post_images("/v1/verify", read_orl_image(1, 1), person="p1").json()["decision"]
        == "unknown"
    )


def test_collections_share_nothing(api, populated_collection):
    assert api.identify_name(read_orl_image(5, 1)) is None
    person = populated_collection.enrollments[5]["person"]["id"]
    assert parse_problem(api("DELETE", f"/v1/people/{person}")) == (404, "person_not_found")
    assert parse_problem(ApiClient(api.http, "absent")("GET", "/v1/model")) == (
        404,
        "collection_not_found",
    )


def test_a_collection_made_again_under_its_old_name_is_empty(api):
    api.enroll(1)
    assert (
        parse_problem(api("POST", "/v1/collections", json={"name": api.collection.upper()}))[0]
        == 409
    )
    assert api("DELETE", f"/v1/collections/{api.collection}").status_code == 204
    assert api("POST", "/v1/collections", json={"name": api.collection}).status_code == 201
    assert api.identify_faces(read_orl_image(1, 1))[0]["candidates"] == []


def test_a_collections_rate_sets_its_threshold(api):
    before = api.get("/v1/model")
    api("PATCH", f"/v1/collections/{api.collection}", json={"false_match_rate": 1e-5})
    after = api.get("/v1/model")
    assert (before["false_match_rate"], after["false_match_rate"]) == (0.003, 1e-5)
    assert after["threshold"] > before["threshold"]


def test_the_default_collection_always_exists(api):
    assert parse_problem(api("DELETE", "/v1/collections/default")) == (409, "default_collection")
    assert parse_problem(api("PATCH", "/v1/collections/default", json={"name": "x"}))[0] == 409
    assert "default" in [item["name"] for item in api.get("/v1/collections")["items"]]


@pytest.mark.parametrize("headers", [{}, {"X-API-Key": "wrong"}, {"Authorization": "Bearer "}])
def test_every_route_needs_a_key(server, headers):
    for path, operations in server.http.get("/openapi.json").json()["paths"].items():
        for method in operations if path not in ("/healthz", "/readyz") else ():
            response = server.http.request(method, re.sub(r"{\w+}", "x", path), headers=headers)
            assert parse_problem(response) == (401, "unauthorized"), path


def test_the_key_may_come_in_either_header(server):
    assert server.http.get("/v1/model", headers={"X-API-Key": server.key}).status_code == 200


def test_unknown_routes_and_methods_are_problems_too(api):
    assert parse_problem(api("GET", "/v1/nothing")) == (404, "not_found")
    assert parse_problem(api("GET", "/v1/enroll")) == (405, "method_not_allowed")


def test_the_api_docs_load_nothing_from_elsewhere(server):
    page = server.http.get("/docs").text
    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert assets
    assert all(a.startswith("docs/") and server.http.get(f"/{a}").is_success for a in assets)


def test_enrollments_follow_a_renamed_collection(api):
    api.enroll(1)
    api.wait_until_idle()
    renamed = ApiClient(api.http, f"{api.collection}-2026")
    api("PATCH", f"/v1/collections/{api.collection}", json={"name": renamed.collection})
    renamed.enroll(2)
    api("POST", "/v1/collections", json={"name": api.collection}).raise_for_status()
    renamed.enroll(3)
    assert [c.get("/v1/people")["total"] for c in (renamed, api)] == [3, 0]


def test_enrollment_warnings_use_the_current_false_match_rate(api):
    api.enroll_many([1, 2, 3], shots=[1])
    rate = {"false_match_rate": 1e-9}
    borderline_image = next(
        image
        for image in (read_orl_image(person, shot) for person in (1, 2, 3) for shot in range(2, 11))
        if api.identify_name(image) and api.identify_faces(image, **rate)[0]["decision"] != "match"
    )
    api("PATCH", f"/v1/collections/{api.collection}", json=rate)
    [sample] = api.post_images("/v1/enroll", borderline_image, person="Other").json()["samples"]
    assert sample["looks_like"] is None
