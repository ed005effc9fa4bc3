"""Defaults that lose no data and grant no more access than was asked for."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from faceroll.services.enrollment import EnrollmentService
from tests.service import ADMIN_HEADERS, ApiClient, parse_problem


def enroll_with_metadata(api, person, metadata):
    return api.enroll(person, [1], metadata=json.dumps(metadata))["person"]["id"]


def test_a_merge_keeps_both_peoples_metadata(api):
    source = enroll_with_metadata(api, 1, {"badge": 7, "desk": {"floor": 2}})
    target = enroll_with_metadata(api, 2, {"badge": 7, "desk": {"room": "A"}})
    person = api("POST", f"/v1/people/{source}/merge", json={"into": target}).json()
    assert person["metadata"] == {"badge": 7, "desk": {"room": "A", "floor": 2}}


@pytest.mark.parametrize(("prefer", "expected_floor"), [("source", 1), ("target", True)])
def test_a_merge_with_conflicting_metadata_needs_a_choice(api, prefer, expected_floor):
    source = enroll_with_metadata(api, 1, {"desk": {"floor": 1}, "badge": 7})
    target = enroll_with_metadata(api, 2, {"desk": {"floor": True}})
    response = api("POST", f"/v1/people/{source}/merge", json={"into": target})
    assert parse_problem(response) == (409, "metadata_conflict")
    assert response.json()["keys"] == ["desk.floor"]
    assert api.get(f"/v1/people/{source}")["sample_count"] == 1
    response = api("POST", f"/v1/people/{source}/merge", json={"into": target, "prefer": prefer})
    metadata = response.json()["metadata"]
    assert (metadata["badge"], repr(metadata["desk"]["floor"])) == (7, repr(expected_floor))


def test_a_merge_patch_changes_only_its_keys(api):
    path = f"/v1/people/{enroll_with_metadata(api, 1, {'a': 1, 'b': {'c': 2, 'd': 3}})}"
    body = {"metadata": {"b": {"c": None, "e": 4}}}
    headers = {"Content-Type": "application/merge-patch+json"}
    response = api("PATCH", path, content=json.dumps(body), headers=headers)
    assert response.json()["metadata"] == {"a": 1, "b": {"d": 3, "e": 4}}
    assert api("PATCH", path, json=body).json()["metadata"] == body["metadata"]


@pytest.mark.parametrize(
    ("body", "expected_collection"),
    [
        ({"role": "identify"}, "default"),
        ({"role": "enroll", "collection": None}, "default"),
        ({"role": "enroll", "collection": "*"}, None),
        ({"role": "admin"}, None),
    ],
)
def test_a_key_covers_all_collections_only_on_request(api, body, expected_collection):
    issued = api.http.post("/v1/admin/keys", json=body, headers=ADMIN_HEADERS).json()
    assert issued["collection"] == expected_collection
    response = ApiClient(api.http, api.collection, issued["key"])("GET", "/v1/people")
    assert response.status_code == (403 if expected_collection else 200)
    api("DELETE", f"/v1/admin/keys/{issued['id']}").raise_for_status()


def test_a_scoped_admin_cannot_issue_a_key_for_all_collections(api):
    key = api("POST", "/v1/admin/keys", json={"role": "admin"}).json()["key"]
    body = {"role": "enroll", "collection": "*"}
    response = ApiClient(api.http, api.collection, key)("POST", "/v1/admin/keys", json=body)
    assert parse_problem(response) == (403, "forbidden")


def test_concurrent_enrollments_of_two_faces_under_one_name_warn(api, monkeypatch):
    barrier, store = threading.Barrier(2, timeout=60), EnrollmentService._store

    def store_when_both_are_prepared(*arguments):
        barrier.wait()
        return store(*arguments)

    monkeypatch.setattr(EnrollmentService, "_store", store_when_both_are_prepared)
    with ThreadPoolExecutor(2) as executor:
        results = list(executor.map(lambda person: api.enroll(person, [1], name="Sam"), (1, 8)))
    assert sorted(result["samples"][0]["unlike_person"] for result in results) == [False, True]
