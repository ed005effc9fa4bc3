"""POST /v1/identify/frame."""

import uuid

import pytest

from faceroll.services import frame_streams
from tests.app.api.test_keys import create_key_client
from tests.pictures import create_faceless_image, create_group_image
from tests.service import parse_problem, wait_until


def post_frame(api, image, stream, **fields):
    return api.post_images("/v1/identify/frame", image, stream=stream, **fields)


def identify_frame(api, stream, *portraits, **fields):
    response = post_frame(api, create_group_image(*portraits), stream, **fields)
    return response.raise_for_status().json()["faces"]


def get_names(faces):
    return [face["person"] and face["person"]["name"] for face in faces]


@pytest.fixture
def stream():
    return uuid.uuid4().hex


def test_tracks_keep_their_ids_and_a_stranger_is_undecided_at_first(populated_collection, stream):
    api, portraits = populated_collection, [(5, 7, 1.5), (30, 1, 2)]
    first_faces = identify_frame(api, stream, *portraits)
    assert [face["decision"] for face in first_faces] == ["uncertain", "match"]
    assert all(face["score"] is not None for face in first_faces)
    wait_until(lambda: identify_frame(api, stream, *portraits)[0]["decision"] == "unknown")
    faces = identify_frame(api, stream, *portraits)
    assert get_names(faces) == [None, "p5"]
    assert [face["track_id"] for face in faces] == [face["track_id"] for face in first_faces]

    # The same id under another key is another stream, and that key gets no score of a non-match.
    stranger, known = identify_frame(create_key_client(api, "identify"), stream, *portraits)
    assert (stranger["decision"], stranger["score"]) == ("uncertain", None)
    assert known["score"] > 0
    assert post_frame(api, create_faceless_image(), stream).json()["faces"] == []


def test_a_name_does_not_pass_to_the_next_face_at_that_position(populated_collection):
    """A replica receives only some frames, so it may not see one person leave."""
    for person in range(1, 11):
        stream = uuid.uuid4().hex
        faces = identify_frame(populated_collection, stream, (person, 1, 2))
        assert get_names(faces) == [f"p{person}"]
        faces = identify_frame(populated_collection, stream, (person + 20, 1, 2))
        assert get_names(faces) == [None]


def test_streams_are_bounded_and_an_idle_one_is_recorded_and_dropped(api, monkeypatch):
    api.enroll(2)
    monkeypatch.setattr(frame_streams, "IDLE_TIMEOUT_S", 600)
    monkeypatch.setattr(frame_streams, "MAX_STREAMS_PER_KEY", 1)
    client, other_client = (create_key_client(api, "identify") for _ in range(2))
    image = create_group_image((2, 1, 2))
    assert parse_problem(post_frame(client, image, "x" * 65)) == (422, "invalid_request")
    assert post_frame(client, b"not an image", "b").status_code == 415
    identify_frame(client, "a", (2, 1, 2), source="door")
    assert parse_problem(post_frame(client, image, "b")) == (503, "overloaded")
    identify_frame(client, "a", (2, 1, 2), source="door")
    with monkeypatch.context() as patch:
        patch.setattr(frame_streams, "MAX_STREAMS", 1)
        assert "The server has 1" in post_frame(other_client, image, "b").json()["detail"]
    assert post_frame(other_client, image, "b").is_success

    [event] = wait_until(lambda: api.get("/v1/events")["items"])
    assert (event["source"], event["person"]["name"]) == ("door", "p2")
    monkeypatch.setattr(frame_streams, "IDLE_TIMEOUT_S", 0)
    wait_until(lambda: api.get("/v1/events")["items"] != [event])  # the track's end extends it
    assert post_frame(client, image, "b").is_success


@pytest.mark.parametrize("correction", ["reject", "delete sample", "move sample"])
def test_a_face_in_view_loses_a_name_that_is_corrected(api, stream, correction):
    def identify_name():
        [name] = get_names(identify_frame(api, stream, (2, 1, 2), source="door"))
        return name

    api.enroll(1, [1], name="Ada")
    path = f"/v1/samples/{api.enroll(2, [2], name='Ada')['samples'][0]['id']}"
    assert identify_name() == "Ada"
    other_person = api.enroll(3, [1])["person"]
    assert identify_name() == "Ada", "an unrelated change keeps the name"
    if correction == "reject":
        [event] = wait_until(lambda: api.get("/v1/events")["items"])
        api("POST", f"/v1/events/{event['id']}/reject").raise_for_status()
    elif correction == "delete sample":
        api("DELETE", path).raise_for_status()
    else:
        api("PATCH", path, json={"person_id": other_person["id"]}).raise_for_status()
    assert "Ada" not in (identify_name(), identify_name())
