import socket
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from fractions import Fraction

import cv2
import numpy as np
import pytest

from faceroll.errors import ServiceError
from faceroll.runtime.memory_budget import MemoryBudget
from faceroll.services import video
from tests.photos import read_orl_image
from tests.service import ADMIN_KEY, ApiClient, parse_problem, run_server_process, wait_until
from tests.videos import encode_video, join_videos, render_empty_scene, render_visit, repeat_video

PATH = "/v1/identify/video"


@pytest.fixture(scope="module")
def clip():
    """Person 1, nobody, then person 30, who is never enrolled."""
    return encode_video(render_visit(1) + render_empty_scene(30) + render_visit(30, 20, (1, 2, 3)))


def post_video(api, data, **fields):
    return api("POST", PATH, data=fields, files={"video": data})


def list_names(response):
    tracks = response.raise_for_status().json()["tracks"]
    return [track["person"] and track["person"]["name"] for track in tracks]


def test_each_visit_is_one_track(populated_collection, clip):
    response = post_video(populated_collection, clip)
    assert list_names(response) == ["p1", None]
    body = response.json()
    assert body["video"] == {
        "width": 320,
        "height": 240,
        "duration": 6.2,
        "truncated": False,
        "damaged_frame_count": 0,
    }
    first, second = body["tracks"]
    assert 0 == first["start"] <= first["decided_at"] <= first["end"] < 1.2
    assert 4.2 <= second["start"] < 4.5
    assert len(first["detections"]) <= 6
    assert populated_collection.get("/v1/events")["items"] == []
    raw = populated_collection(
        "POST", PATH, {"fps": 10}, {"Content-Type": "video/mp4"}, content=clip
    )
    assert len(raw.json()["tracks"][0]["detections"]) > 6


def test_boxes_are_in_displayed_pixels(populated_collection):
    frames = [cv2.resize(np.rot90(frame, -1), (180, 320)) for frame in render_visit(2, 6)]
    data = encode_video(frames, "mov", "libx265", rotation=90, pixel_aspect_ratio=Fraction(4, 3))
    response = post_video(populated_collection, data)
    assert list_names(response) == ["p2"]
    box = response.json()["tracks"][0]["detections"][0]["box"]
    assert box["x"] + box["width"] / 2 == pytest.approx(86, abs=15)
    assert box["y"] + box["height"] / 2 == pytest.approx(112, abs=15)


def test_truncated_file_with_a_change_of_resolution(populated_collection):
    data = join_videos(render_visit(1, 6), render_visit(2, 12, size=(480, 360)))
    response = post_video(populated_collection, data[:-200])
    assert list_names(response) == ["p1", "p2"]
    assert response.json()["video"]["truncated"]


def test_events_have_the_times_of_their_frames(api):
    api.enroll_many([1])
    visit = render_visit(1, 10) + render_empty_scene(2) + render_visit(30, 18, (1, 2, 3))
    times = [start + index / 10 for start in (0, 180) for index in range(len(visit))]
    data = encode_video(visit * 2, times=times)
    start_time = datetime.now(UTC) - timedelta(hours=2)
    post_video(api, data, source="door").raise_for_status()
    post_video(api, data, source="door", start_time=start_time.isoformat()).raise_for_status()
    wait_until(lambda: api.get("/v1/events")["total"] >= 8)
    events = api.get("/v1/events")["items"][::-1]
    assert [bool(event["person"]) for event in events] == [True, False] * 4
    offsets = [(datetime.fromisoformat(e["time"]) - start_time).total_seconds() for e in events]
    assert offsets[0:4:2] == pytest.approx([0, 180], abs=1)
    assert offsets[6] - offsets[4] == pytest.approx(180, abs=1)
    assert datetime.fromisoformat(events[-1]["end_time"]) <= datetime.now(UTC)
    future = post_video(api, data, source="door", start_time=datetime.now(UTC).isoformat())
    assert parse_problem(future) == (422, "invalid_request")


def test_identify_key_cannot_backdate_events_or_see_scores_of_strangers(populated_collection, clip):
    api = populated_collection
    body = {"role": "identify", "label": "video"}
    key = api("POST", "/v1/admin/keys", json=body).raise_for_status().json()["key"]
    limited = ApiClient(api.http, api.collection, key)
    tracks = post_video(limited, clip).json()["tracks"]
    assert [track["score"] is None for track in tracks] == [False, True]
    response = post_video(limited, clip, start_time="2020-01-01T00:00:00Z")
    assert parse_problem(response) == (403, "forbidden")


def test_wrong_route_is_named(api, clip):
    photo = read_orl_image(1, 1)
    for path, expected_path, data, media_type in [
        (PATH, "/v1/identify", photo, "image/jpeg"),
        ("/v1/identify", PATH, clip, "video/mp4"),
    ]:
        for response in (
            api("POST", path, files={"video": data}),
            api("POST", path, files={"image": data}),
            api("POST", path, headers={"Content-Type": media_type}, content=data),
        ):
            assert parse_problem(response)[0] in (415, 422)
            assert response.json()["detail"].endswith(f"POST {expected_path}.")


def test_bad_requests_name_the_cause(api, clip, monkeypatch):
    assert parse_problem(post_video(api, clip[:-50])) == (415, "unreadable_video")
    assert parse_problem(post_video(api, clip, fps="0")) == (422, "invalid_request")
    assert parse_problem(api("POST", PATH, json={"video": "AAAA"})) == (422, "invalid_request")
    assert parse_problem(api("POST", PATH, data={"a": "b"})) == (415, "unsupported_media_type")
    long_video = encode_video(render_empty_scene(620, size=(16, 16)), fps=1)
    assert "the limit is 600 s" in post_video(api, long_video).json()["detail"]
    monkeypatch.setattr(video, "MAX_DETECTION_COUNT", 2)
    assert parse_problem(post_video(api, clip)) == (413, "too_large")


def test_videos_hold_at_most_half_of_the_decode_budget():
    budget = MemoryBudget(100)
    with budget.reserve_long_term_bytes(40), budget.reserve_bytes(50):
        with pytest.raises(ServiceError), budget.reserve_long_term_bytes(11):
            pass
        with pytest.raises(ServiceError), budget.reserve_bytes(61):
            pass
    with budget.reserve_bytes(100):
        pass


def test_long_video_yields_to_photos_and_stops_on_disconnect_and_sigterm(tmp_path):
    visit = encode_video(render_visit(1, 30), fps=30, codec_options={"bf": "0", "crf": "30"})
    data = repeat_video(visit, 590)
    with run_server_process(tmp_path / "data", workers=1) as api:

        def count_in_flight():
            metrics = api("GET", "/metrics").text
            return float(metrics.partition("\nfaceroll_photos_in_hand ")[2].split()[0])

        def start_upload():
            connection = socket.create_connection(("127.0.0.1", api.http.base_url.port))
            head = f"POST {PATH}?fps=30 HTTP/1.1\r\nHost: test\r\nX-API-Key: {ADMIN_KEY}\r\n"
            head += f"Content-Type: video/mp4\r\nContent-Length: {len(data)}\r\n\r\n"
            connection.sendall(head.encode() + data)
            wait_until(count_in_flight)
            return connection

        with start_upload():
            assert api.identify_faces(read_orl_image(1, 1))
            assert count_in_flight()
        wait_until(lambda: '"status": 400' in api.log.read_text())
        assert not count_in_flight()
        with start_upload() as connection:
            api.process.terminate()
            api.process.wait(25)  # less than the graceful shutdown timeout
            with suppress(ConnectionResetError):
                assert connection.recv(1) == b""
