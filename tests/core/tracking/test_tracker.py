"""The tracker on ORL faces, of which people 1 to 5 are enrolled."""

from itertools import islice
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest

from faceroll_core.arrays import l2_normalize
from faceroll_core.imaging.pyramid import ImagePyramid
from faceroll_core.liveness.checker import NOT_JUDGED
from faceroll_core.liveness.decision import Liveness
from faceroll_core.matching.calibration import DEFAULT_FPIR
from faceroll_core.matching.gallery import GalleryView
from faceroll_core.matching.labeled_embeddings import LabeledEmbeddings
from faceroll_core.matching.matcher import Matcher
from faceroll_core.matching.model import Calibration, MatcherModel
from faceroll_core.model_registry import DEFAULT_PROFILE
from faceroll_core.pipeline import FacePipeline
from faceroll_core.tracking.decision import TrackMatcher
from faceroll_core.tracking.frame import StillFrame
from faceroll_core.tracking.motion import WHOLE_FRAME, MotionGate, Region
from faceroll_core.tracking.tracker import DEFAULT_FPS, FaceTracker, TrackerOptions
from tests.models import require_models_directory
from tests.photos import require_shared_path
from tests.videos import render_empty_scene, render_frame, render_visit

pytestmark = pytest.mark.xdist_group("tracker")


@pytest.fixture(scope="module")
def pipeline():
    directory = require_models_directory()
    return FacePipeline(
        DEFAULT_PROFILE.load(*(directory / f.name for f in DEFAULT_PROFILE.model_files))
    )


@pytest.fixture(scope="module")
def track_matcher(pipeline):
    labels = np.arange(1, 6)
    images = [ImagePyramid.from_pixels(render_frame([(label, 1, 50, 50)])) for label in labels]
    chips = [pipeline.encode_face(image, pipeline.detect_faces(image)[0])[0] for image in images]
    samples = LabeledEmbeddings(labels, labels, pipeline.extract_templates(chips)[0])
    matcher = Matcher(GalleryView.from_embeddings(samples), None, pipeline.profile.priors)
    return TrackMatcher(matcher, DEFAULT_FPIR)


@pytest.fixture(scope="module")
def track_faces(pipeline, track_matcher):
    def track_faces(frames, **options):
        tracker = FaceTracker(TrackerOptions(**options))
        for index, pixels in enumerate(frames):
            frame = StillFrame(index / DEFAULT_FPS, ImagePyramid.from_pixels(pixels))
            tracker.process_frame(frame, pipeline, track_matcher)
        tracker.end_all_tracks(track_matcher)
        return sorted(tracker.pop_ended_tracks(), key=lambda track: track.start)

    return track_faces


def test_a_visit_is_one_track_that_is_named_at_once_and_rarely_embedded(track_faces):
    [track] = track_faces(render_visit(2, 12))
    assert (track.label, track.decided_at, track.detection_count) == (2, 0, 12)
    assert track.embedding_count <= 2


def test_a_stranger_is_unknown_only_after_several_views(track_faces):
    assert [track.decision for track in track_faces(render_visit(12, 3))] == ["uncertain"]
    [track] = track_faces(render_visit(12, 10))
    assert track.decision == "unknown"
    assert track.decided_at >= 1


@pytest.mark.parametrize("first_frame", [450, 452, 454])
def test_a_look_alike_gets_no_name_among_500_people_from_elsewhere(pipeline, first_frame):
    directory = require_shared_path("data/video/chokepoint")
    [photo_path] = (directory / "gallery" / "36").iterdir()
    image = ImagePyramid.from_pixels(cv2.imread(photo_path))
    chip = pipeline.encode_face(image, pipeline.detect_faces(image)[0])[0]
    [template] = pipeline.extract_templates([chip])[0]
    others = np.random.default_rng(0).normal(size=(500, len(template))).astype(np.float32)
    labels, priors = np.arange(501), pipeline.profile.priors
    samples = LabeledEmbeddings(labels, labels, l2_normalize(np.r_[[template], others]))
    model = MatcherModel(None, Calibration(priors.tail_std))
    matcher = TrackMatcher(
        Matcher(GalleryView.from_embeddings(samples), model, priors), DEFAULT_FPIR
    )
    tracker = FaceTracker(TrackerOptions())
    with av.open(directory / "video.mp4") as container:  # person 24, who resembles 36, walks in
        for frame in islice(container.decode(video=0), first_frame, 530, 6):
            image = ImagePyramid.from_pixels(frame.to_ndarray(format="bgr24"))
            tracker.process_frame(StillFrame(frame.time, image), pipeline, matcher)
    tracker.end_all_tracks(matcher)
    tracks = tracker.pop_ended_tracks()
    assert max(track.score for track in tracks) > 0.4
    assert {track.label for track in tracks} == {None}


def test_a_face_that_does_not_move_stays_one_track(track_faces):
    [track] = track_faces([render_frame([(12, 1, 50, 50)])] * 100)
    assert (track.decision, track.end > 18) == ("unknown", True)
    assert track.detection_count < 30


def test_a_face_that_does_not_move_is_found_again_after_dropped_frames(pipeline, track_matcher):
    tracker = FaceTracker(TrackerOptions())
    for time in (0, 5):
        image = ImagePyramid.from_pixels(render_frame([(1, 6, 50, 50)]))
        tracker.process_frame(StillFrame(time, image), pipeline, track_matcher)
        assert [track.end for track in tracker.visible_tracks] == [time]


def test_a_name_does_not_pass_when_tracks_cross(track_faces):
    positions = [(20 + 20 * step, 220 - 20 * step) for step in range(11)]
    tracks = track_faces(
        [render_frame([(2, 6, x, 50), (12, 1, other_x, 50)]) for x, other_x in positions]
    )
    assert {track.label for track in tracks} == {2, None}
    for track in tracks:
        for time, box in track.detections:
            expected_x = positions[round(time * DEFAULT_FPS)][track.label is None] + 46
            assert abs(box.x + box.width / 2 - expected_x) < 25


@pytest.mark.parametrize("stranger", range(10, 18))
def test_a_name_does_not_survive_a_cut_to_a_stranger(track_faces, stranger):
    frames = [
        render_frame([(person, 1, 50 + step, 50)])
        for step, person in enumerate([3] * 4 + [stranger] * 4)
    ]
    named_track, other_track = track_faces(frames)
    assert (named_track.label, named_track.detection_count, other_track.label) == (3, 4, None)


def test_a_briefly_hidden_face_continues_its_track(track_faces):
    [track] = track_faces(render_visit(2, 3) + render_empty_scene(7) + render_visit(2, 3))
    assert track.detection_count == 6


def test_faces_outside_the_region_or_too_small_are_ignored(track_faces):
    assert track_faces(render_visit(2, 4), region=Region(left=0.6)) == []
    assert track_faces(render_visit(2, 4), min_face_size=200) == []


CHECKS = {
    "L": Liveness("live", 0.95),
    "S": Liveness("spoof", 0.1),
    "u": Liveness("undetermined", 0.7),
    "-": NOT_JUDGED,
}


@pytest.fixture(scope="module")
def describe_frames(pipeline, track_matcher):
    def describe_frames(mode, checks, people=None):
        """For each frame, N if a track is named, S if one is a spoof, and otherwise a dot."""
        tracker, states = FaceTracker(TrackerOptions()), ""
        for index, (check, person) in enumerate(
            zip(checks, people or [2] * len(checks), strict=True)
        ):
            checker = SimpleNamespace(mode=mode, check_face=lambda *_, key=check: CHECKS[key])
            image = ImagePyramid.from_pixels(render_frame([(person, 1, 40 + 4 * index, 50)]))
            tracker.process_frame(
                StillFrame(index / DEFAULT_FPS, image), pipeline, track_matcher, checker
            )
            [track] = tracker.visible_tracks
            is_spoof = track.liveness.judgment.result == "spoof"
            assert not is_spoof or track.decision == "uncertain"
            states += "N" if track.label else "S" if is_spoof else "."
        return states

    return describe_frames


@pytest.mark.parametrize(
    ("mode", "checks", "expected"),
    [
        ("reject_spoof", "---", "NNN"),
        ("reject_spoof", "SSuuuuuLu", ".SSSSSSSS"),
        ("reject_spoof", "SLL", ".NN"),
        ("reject_spoof", "Su-u", "...."),
        ("reject_spoof", "--SS", "NN.S"),
        ("reject_spoof", "LLSSSSSS", "NNNNNN.S"),
        ("reject_spoof", "SSLLLLLLL", ".SSSSNNNN"),
        ("require_live", "-u-u", "...."),
        ("require_live", "uuLuLu", "......"),
        ("require_live", "LLLSS", ".NN.S"),
        ("require_live", "LL-------", ".NNNNNN.."),
        ("require_live", "--LLL", "...NN"),
    ],
)
def test_a_name_follows_the_liveness_of_recent_frames(describe_frames, mode, checks, expected):
    assert describe_frames(mode, checks) == expected


@pytest.mark.parametrize(
    ("checks", "people"), [("uuLLLLLL", [2, 2] + [12] * 6), ("LLLuuu", [12] * 3 + [2] * 3)]
)
def test_a_print_cannot_borrow_another_faces_liveness(describe_frames, checks, people):
    assert "N" not in describe_frames("require_live", checks, people)


def test_the_gate_ignores_noise_and_accumulates_slow_change():
    rng, gate = np.random.default_rng(0), MotionGate(WHOLE_FRAME)

    def find_motion(level):
        luma = rng.integers(98, 103, (72, 128), dtype=np.uint8)
        luma[36:45, 64:80] += level
        return gate.find_motion(luma)

    assert find_motion(0) == WHOLE_FRAME
    assert [find_motion(level) for level in range(5)] == [None] * 5
    assert find_motion(16) == Region(0.5, 0.5, 0.625, 0.625)
