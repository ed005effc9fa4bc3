"""The event log: what is recorded, what is one visit, and when it is erased."""

import io
import json
import zipfile
from datetime import timedelta

import pytest

from faceroll.errors import StorageError
from faceroll.events import visits
from faceroll.events.recorder import EventRecorder
from tests.photos import read_orl_image
from tests.service import ApiClient, parse_problem, wait_until


def see(api, person, shot=1, source="door"):
    return api.identify_faces(read_orl_image(person, shot), source=source)


def list_events(api, **filters):
    """Frames are stored in order, so a marker's event shows that the earlier ones are stored."""
    marker = f"marker-{api.get('/v1/events')['total']}"
    see(api, 40, source=marker)
    wait_until(lambda: api.get("/v1/events", source=marker)["items"])
    events = api.get("/v1/events", **filters)["items"]
    return [event for event in events if not event["source"].startswith("marker")]


def summarize(events):
    return [(event["source"], event["person"] and event["person"]["name"]) for event in events]


def update_settings(api, **settings):
    api("PATCH", f"/v1/collections/{api.collection}", json=settings).raise_for_status()


def test_only_a_request_with_a_source_is_recorded(api):
    api.enroll(1)
    image = read_orl_image(1, 1)
    api.identify_faces(image)
    assert list_events(api) == []
    key = api("POST", "/v1/admin/keys", json={"role": "identify", "source": "gate"}).json()["key"]
    gate = ApiClient(api.http, api.collection, key)
    gate.identify_faces(image)
    assert parse_problem(gate.post_images("/v1/identify", image, source="x")) == (403, "forbidden")
    assert parse_problem(gate("GET", "/v1/events")) == (403, "forbidden")
    api.post_images("/v1/verify", image, person="p1", source="desk").raise_for_status()
    api("POST", "/api/v1/recognition/recognize", {"source": "compreface"}, files={"file": image})
    api("POST", "/v1/vision/face/recognize", {"source": "deepstack"}, files={"image": image})
    sources = ["deepstack", "compreface", "desk", "gate"]
    assert summarize(list_events(api)) == [(source, "p1") for source in sources]


def test_the_frames_of_one_visit_are_one_event(api, monkeypatch):
    api.enroll(1), api.enroll(2)
    for person, shot in ((1, 1), (2, 1), (8, 1), (1, 2), (8, 1), (1, 3)):
        see(api, person, shot)
    see(api, 1, source="yard")
    events = list_events(api)
    assert summarize(events) == [("yard", "p1"), ("door", None), ("door", "p2"), ("door", "p1")]
    assert events[-1]["end_time"] > events[1]["time"]
    assert api("GET", f"/v1/events/{events[-1]['id']}/image").content.startswith(b"\xff\xd8")
    first_page = api.get("/v1/events", source="door", limit=2)
    assert api.get("/v1/events", source="door", cursor=first_page["next"])["items"] == events[-1:]
    assert list_events(api, until=events[2]["time"]) == events[-1:]
    monkeypatch.setattr(visits, "VISIT_GAP", timedelta(0))
    see(api, 1)
    assert len(list_events(api, person_id=events[0]["person"]["id"])) == 3


def test_a_match_names_the_visits_earlier_frames(api):
    see(api, 1)
    [unknown_event] = list_events(api)
    api.enroll(1)
    see(api, 1)
    [event] = list_events(api)
    assert (event["id"], event["decision"], event["has_image"]) == (
        unknown_event["id"],
        "match",
        True,
    )


@pytest.mark.parametrize("days", [0, 1])
def test_a_strangers_face_is_kept_only_on_request(api, days):
    update_settings(api, unknown_retention_days=days)
    see(api, 8)
    [event] = list_events(api)
    assert (event["decision"], event["has_image"]) == ("unknown", bool(days))
    assert api("GET", f"/v1/events/{event['id']}/image").status_code == (200 if days else 404)


def test_retention_deletes_faces_then_events(api):
    update_settings(api, unknown_retention_days=1)
    api.enroll(1)
    see(api, 1), see(api, 8)
    stranger_event, matched_event = list_events(api)
    update_settings(api, unknown_retention_days=0)
    wait_until(lambda: not api.get(f"/v1/events/{stranger_event['id']}")["has_image"])
    assert api.get(f"/v1/events/{matched_event['id']}")["has_image"]
    update_settings(api, event_retention_days=1e-7)
    wait_until(lambda: api.get("/v1/events")["total"] == 0)


def test_events_follow_a_merge_an_export_and_a_deletion(api):
    source_id, target_id = (api.enroll(person)["person"]["id"] for person in (1, 2))
    api.enroll(3)
    see(api, 1), see(api, 3)
    event = list_events(api)[1]
    api("POST", f"/v1/people/{source_id}/merge", json={"into": target_id}).raise_for_status()
    with zipfile.ZipFile(
        io.BytesIO(api("GET", f"/v1/people/{target_id}/export").content)
    ) as archive:
        record = json.loads(archive.read("events.jsonl"))
        assert (
            archive.read(record["image"]) == api("GET", f"/v1/events/{event['id']}/image").content
        )
    api("DELETE", f"/v1/people/{target_id}").raise_for_status()
    assert summarize(list_events(api)) == [("door", "p3")]


def test_identify_does_not_wait_for_the_recorder(api, monkeypatch):
    def fail(*_):
        raise StorageError("database_unavailable", "", "")

    api.enroll(1)
    with monkeypatch.context() as patch:
        patch.setattr(EventRecorder, "_store_frames", fail)
        assert see(api, 1)[0]["decision"] == "match"
        assert api.get("/v1/events")["total"] == 0
    assert summarize(list_events(api)) == [("door", "p1")]
