"""The inbox: how events without a person are clustered, enrolled and erased."""

import uuid
from datetime import timedelta

import cv2
import numpy as np
import pytest

from faceroll.events import visits
from tests.app.api.test_events import update_settings
from tests.photos import read_orl_image
from tests.service import parse_problem, wait_until


@pytest.fixture
def inbox(api):
    update_settings(api, unknown_retention_days=1)
    return api


def record_visits(api, *people):
    """Each visit has its own source, so each is one event."""
    for person in people:
        api.identify_faces(read_orl_image(person, 1), source=uuid.uuid4().hex)


def wait_for_clusters(api, *expected_sizes):
    def find_clusters():
        page = api.get("/v1/unknowns")
        return page if tuple(c["event_count"] for c in page["items"]) == expected_sizes else None

    return wait_until(find_clusters)["items"]


def test_clusters_keep_their_ids_and_follow_their_events(inbox):
    record_visits(inbox, 1, 8)
    second, first = wait_for_clusters(inbox, 1, 1)
    inbox.identify_faces(read_orl_image(1, 3), source="door")
    clusters = wait_for_clusters(inbox, 2, 1)
    assert [cluster["id"] for cluster in clusters] == [first["id"], second["id"]]
    assert clusters[0]["first_time"] == first["first_time"] < clusters[0]["last_time"]
    page = inbox.get("/v1/unknowns", limit=1)
    assert page["total"] == 2
    assert inbox.get("/v1/unknowns", cursor=page["next"])["items"] == [second]

    inbox("DELETE", f"/v1/events/{first['event_ids'][0]}").raise_for_status()
    inbox("DELETE", f"/v1/events/{second['event_ids'][0]}").raise_for_status()
    record_visits(inbox, 1, 8)
    replacement, survivor = wait_for_clusters(inbox, 1, 2)
    assert survivor["id"] == first["id"] and replacement["id"] != second["id"]
    update_settings(inbox, unknown_retention_days=0)
    wait_for_clusters(inbox)


def test_enroll_names_only_the_selected_events_and_reject_returns_one(inbox):
    record_visits(inbox, 1, 1, 1, 1)
    [cluster] = wait_for_clusters(inbox, 4)
    record_visits(inbox, 1)
    wait_for_clusters(inbox, 5)
    path = f"/v1/unknowns/{cluster['id']}/enroll"
    assert parse_problem(inbox("POST", path, json={})) == (422, "invalid_request")
    body = {"person": "Ada", "event_ids": cluster["event_ids"]}
    result = inbox("POST", path, json=body).raise_for_status().json()
    assert (result["new_person"], len(result["sample_ids"])) == (True, 3)
    events = inbox.get("/v1/events", person_id=result["person"]["id"])["items"]
    assert [event["id"] for event in events] == cluster["event_ids"] == result["event_ids"]
    assert inbox.identify_faces(read_orl_image(1, 3))[0]["person"]["name"] == "Ada"
    assert parse_problem(inbox("POST", path, json=body)) == (404, "event_not_found")
    wait_for_clusters(inbox, 1)
    inbox("POST", f"/v1/events/{events[0]['id']}/reject").raise_for_status()
    assert wait_for_clusters(inbox, 2)[0]["id"] == cluster["id"]


def test_delete_erases_only_the_selected_events_of_its_own_collection(inbox, server):
    record_visits(inbox, 8, 1, 1)
    cluster, other = wait_for_clusters(inbox, 2, 1)
    path = f"/v1/unknowns/{cluster['id']}"
    assert parse_problem(server("DELETE", path)) == (404, "unknown_not_found")
    assert parse_problem(inbox("DELETE", path, json={"event_ids": []})) == (422, "invalid_request")
    event_ids = [cluster["event_ids"][0], *other["event_ids"]]
    inbox("DELETE", path, json={"event_ids": event_ids}).raise_for_status()
    assert inbox.get("/v1/events")["total"] == 2
    inbox("DELETE", path).raise_for_status()
    assert inbox.get("/v1/unknowns")["items"] == [other]
    assert inbox.get("/v1/events")["total"] == 1


def test_a_match_removes_the_event(inbox):
    inbox.identify_faces(read_orl_image(1, 1), source="door")
    wait_for_clusters(inbox, 1)
    inbox.enroll(1)
    inbox.identify_faces(read_orl_image(1, 1), source="door")
    wait_for_clusters(inbox)


def test_two_faces_of_one_frame_are_never_one_cluster(inbox, monkeypatch):
    pixels = cv2.imdecode(np.frombuffer(read_orl_image(1, 1), np.uint8), cv2.IMREAD_GRAYSCALE)
    pixels = np.pad(pixels, 40, constant_values=60)
    single, pair = (cv2.imencode(".png", np.tile(pixels, n))[1].tobytes() for n in (1, 2))
    with monkeypatch.context() as patch:
        patch.setattr(visits, "VISIT_GAP", timedelta(0))
        for size in (1, 2):
            inbox.identify_faces(single, source="door")
            wait_for_clusters(inbox, size)
    assert len(inbox.identify_faces(pair, source="door")) == 2  # extends both events
    wait_for_clusters(inbox, 1, 1)
    inbox.identify_faces(pair, source="yard")
    wait_for_clusters(inbox, 2, 2)


def test_a_better_face_keeps_the_cluster_and_another_extractors_is_not_compared(inbox, monkeypatch):
    ranks = iter(range(100))
    monkeypatch.setattr(visits, "_measure_face", lambda _: next(ranks))
    inbox.identify_faces(read_orl_image(1, 1), source="door")
    [cluster] = wait_for_clusters(inbox, 1)
    inbox.identify_faces(read_orl_image(1, 3), source="door")
    record_visits(inbox, 1)
    assert wait_for_clusters(inbox, 2)[0]["id"] == cluster["id"]

    face_type = visits.EventFace
    with monkeypatch.context() as patch:
        patch.setattr(visits, "EventFace", lambda *a: face_type(*a[:3], "old", a[4][:7]))
        record_visits(inbox, 1)
        outdated, _ = wait_for_clusters(inbox, 1, 2)
    record_visits(inbox, 1)
    wait_for_clusters(inbox, 3, 1)
    inbox("POST", f"/v1/unknowns/{outdated['id']}/enroll", json={"person": "A"}).raise_for_status()
    assert inbox.identify_faces(read_orl_image(1, 1))[0]["decision"] == "match"
