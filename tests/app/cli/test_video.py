import json

import av
import numpy as np
import pytest

from faceroll.cli.video.identification import format_track
from faceroll.cli.video.stitching import stitch_tracks
from tests.app.api.test_events import update_settings
from tests.photos import read_orl_image
from tests.service import ADMIN_KEY, run_cli, run_server_process, wait_until
from tests.videos import encode_video, render_empty_scene, render_frame, render_visit


def test_identify_annotates_videos_beside_photos(live_collection, tmp_path):
    run, directory, output = live_collection.run_cli, tmp_path / "in", tmp_path / "out"
    live_collection.enroll(1)
    directory.mkdir()
    frames = [np.rot90(frame, -1) for frame in render_visit(1)]
    (directory / "a.mov").write_bytes(encode_video(frames, "mov", rotation=90))
    (directory / "a.pgm").write_bytes(read_orl_image(1, 6))
    (directory / "b.mp4").write_text("text")
    lines = run("identify", directory, "--annotate", output).stdout.splitlines()
    descriptions = [line.partition(": ")[2] for line in lines]
    assert descriptions[0].startswith("0:00.0-0:01.") and " p1 (" in descriptions[0]
    assert descriptions[1].startswith("p1 (")
    assert "skipped. Cannot decode the video: the file is not MP4" in descriptions[2]
    assert sorted(path.name for path in output.iterdir()) == ["a.named.jpg", "a.named.mp4"]
    with av.open(output / "a.named.mp4") as container:
        pixels = np.stack([f.to_ndarray(format="rgb24") for f in container.decode(video=0)])
    assert pixels.shape == (12, 240, 320, 3)
    is_green = pixels[..., 1].astype(int) - pixels[..., 0] > 50
    assert is_green[:10].any(axis=(1, 2)).all()
    assert (
        run("identify", directory / "a.mov", "--annotate", output / "a.named.mp4").returncode == 0
    )
    (own_file := tmp_path / "own.mp4").write_bytes(own_data := encode_video(frames))
    assert run("identify", directory / "a.mov", "--annotate", own_file).returncode == 2
    assert own_file.read_bytes() == own_data


def test_file_over_the_size_limit_reports_each_visit_once(tmp_path):
    empty_scene = render_empty_scene(15)
    frames = [*render_visit(1, 40), *empty_scene, *render_visit(2, 40), *empty_scene]
    data = encode_video(
        frames + render_visit(1, 10),
        codec="ffv1",
        container_format="matroska",
        fps=5,
        pixel_format="yuv444p16le",
    )
    assert len(data) > 2**20
    (path := tmp_path / "long.mkv").write_bytes(data)
    with run_server_process(tmp_path / "data", max_request_megabytes=1) as api:
        api.enroll(1), api.enroll(2)
        arguments = "identify", path, "--json", "--source", "door"
        result = json.loads(run_cli(*arguments, url=api.url, key=ADMIN_KEY).stdout)
        tracks = result["tracks"]
        assert [track["person"]["name"] for track in tracks] == ["p1", "p2", "p1"]
        assert [track["start"] for track in tracks] == pytest.approx([0, 11, 22])
        assert [track["end"] for track in tracks] == pytest.approx([7.8, 18.8, 23.8], abs=0.5)
        for track in tracks:
            times = [detection["time"] for detection in track["detections"]]
            assert times == sorted(set(times))
        assert result["video"]["duration"] == 24
        assert wait_until(lambda: (n := api.get("/v1/events")["total"]) >= 2 and n) == 2


def build_track(times, x, name=None):
    box = {"x": x, "y": 0, "width": 50, "height": 50}
    return {
        "start": times[0],
        "end": times[-1],
        "decision": "match" if name else "unknown",
        "person": name and {"id": name},
        "detections": [{"time": time, "box": box} for time in times],
    }


def test_stitching_follows_position_and_never_joins_two_names():
    earlier = [build_track([0, 1, 2], 0), build_track([1, 2], 100, "b")]
    later = [build_track([2, 3], 100, "c"), build_track([2, 3], 0, "a"), build_track([2, 3], 200)]
    assert stitch_tracks(earlier, later) == [
        build_track([0, 1, 2, 3], 0, "a"),
        build_track([1, 2], 100, "b"),
        build_track([2, 3], 200),
        build_track([3], 100, "c"),
    ]


SPOOF_FIELDS = {"decision": "uncertain", "liveness": {"result": "spoof", "score": 0.1}}


@pytest.mark.parametrize(
    ("times", "fields", "expected_times"),
    [
        ([2.2, 3], {"decision": "uncertain"}, [2.2, 3]),
        ([2, 3], {"decision": "unknown"}, [3]),
        ([2, 3], SPOOF_FIELDS, [3]),
    ],
)
def test_stitching_gives_no_name_to_the_next_face_at_a_position(times, fields, expected_times):
    earlier = build_track([0, 1, 2], 0, "a")
    tracks = stitch_tracks([earlier], [build_track(times, 0) | fields])
    assert tracks == [earlier, build_track(expected_times, 0) | fields]


def test_a_spoof_track_is_printed_as_one():
    assert format_track(build_track([0, 1], 0) | SPOOF_FIELDS) == "0:00.0-0:01.0 spoof"


def test_enroll_selects_varied_frames_of_one_person(live_collection, tmp_path):
    path = tmp_path / "clip.mp4"
    frames = render_visit(1, 12, (1, 2, 3)) + render_empty_scene(30) + render_visit(1, 6, (4,))
    path.write_bytes(encode_video(frames))
    update_settings(live_collection, liveness="require_live")  # does not apply to enrollment
    summary = json.loads(live_collection.run_cli("enroll", "Ada", path, "--json").stdout)
    assert 3 <= summary["added"] <= 5
    update_settings(live_collection, liveness="off")
    assert live_collection.identify_name(read_orl_image(1, 7)) == "Ada"


def test_enroll_refuses_several_people_until_a_track_is_chosen(live_collection, tmp_path):
    run, path = live_collection.run_cli, tmp_path / "clip.mp4"
    together = [render_frame([(1, 1, 20 + 3 * i, 50), (2, 1, 190 - 3 * i, 50)]) for i in range(10)]
    for frames in together, render_visit(1) + render_empty_scene(30) + render_visit(2):
        path.write_bytes(encode_video(frames))
        result = run("enroll", "Ada", path)
        assert result.returncode == 1
        assert "several people. Choose a track with --track" in result.stderr
    assert live_collection.get("/v1/people")["items"] == []
    assert run("enroll", "Ada", path, "--track", "2").returncode == 0
    assert live_collection.identify_name(read_orl_image(2, 7)) == "Ada"
    assert live_collection.identify_name(read_orl_image(1, 7)) is None
