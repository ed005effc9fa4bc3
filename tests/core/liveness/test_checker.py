"""The uncalibrated check, on real presentation attacks and on frames that are too poor to judge."""

import cv2
import numpy as np
import pytest

from faceroll_core.imaging.pyramid import ImagePyramid
from faceroll_core.inference import OnnxSession
from faceroll_core.liveness.checker import NOT_JUDGED, LivenessChecker
from faceroll_core.liveness.networks import HIDDEN_DIMENSIONS, LIVE_CLASS, LivenessNetworks
from faceroll_core.model_registry import DEFAULT_PROFILE
from faceroll_core.pipeline import FacePipeline
from tests.models import require_liveness_model_paths, require_models_directory
from tests.photos import require_shared_path
from tests.videos import render_frame

pytestmark = pytest.mark.xdist_group("liveness")


@pytest.fixture(scope="module")
def pipeline():
    directory = require_models_directory()
    return FacePipeline(
        DEFAULT_PROFILE.load(*(directory / f.name for f in DEFAULT_PROFILE.model_files))
    )


@pytest.fixture(scope="module")
def networks():
    return LivenessNetworks(*require_liveness_model_paths())


@pytest.fixture(scope="module")
def check_pixels(pipeline, networks):
    def check_pixels(pixels):
        image = ImagePyramid.from_pixels(np.ascontiguousarray(pixels))
        face = pipeline.detect_faces(image)[0]
        return pipeline.check_liveness(image, face, LivenessChecker("require_live", networks))

    return check_pixels


def read_photos(kind):
    """One photo of each of four people."""
    groups = sorted(require_shared_path(f"data/liveness/nuaa/{kind}").iterdir())
    return [cv2.imread(min(group.iterdir())) for group in groups[:4]]


def detect_face(pipeline, pixels):
    return pipeline.detect_faces(ImagePyramid.from_pixels(pixels))[0]


@pytest.mark.parametrize(("kind", "expected"), [("live", "live"), ("attack", "spoof")])
def test_people_are_live_and_their_prints_are_spoofs(check_pixels, kind, expected):
    assert [check_pixels(pixels).result for pixels in read_photos(kind)] == [expected] * 4


def test_filling_the_frame_does_not_exempt_a_print(pipeline, check_pixels):
    results = []
    for pixels in read_photos("attack"):
        x, y, width, height = detect_face(pipeline, pixels).box
        margin = width // 5
        crop = pixels[y : y + height, max(0, x - margin) : x + width + margin]
        results.append(check_pixels(crop))
    assert max(liveness.score for liveness in results) < 0.5
    # Without their surroundings, the other two prints score as some live close-ups do.
    assert [liveness.result for liveness in results[::2]] == ["spoof"] * 2


def test_a_small_blurred_or_cut_off_face_is_not_judged(pipeline, check_pixels):
    pixels = read_photos("attack")[0]
    face = detect_face(pipeline, pixels)
    scale = 36 / face.box.height
    degraded_frames = [
        cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA),
        cv2.GaussianBlur(pixels, (0, 0), face.box.height / 25),
        pixels[:, : int(face.landmarks[1, 0]) + 5],
    ]
    assert [check_pixels(frame) for frame in degraded_frames] == [NOT_JUDGED] * 3


def test_a_monochrome_frame_needs_more_evidence_of_a_spoof(check_pixels):
    pixels = render_frame([(2, 6, 50, 50)])
    liveness = check_pixels(pixels)
    assert (liveness.result, liveness.score < 0.1) == ("undetermined", True)
    pixels[:, 280:] = 40, 60, 120
    assert check_pixels(pixels).result == "spoof"


def test_the_rewritten_networks_compute_the_original_outputs(pipeline, networks):
    face = detect_face(pipeline, render_frame([(2, 6, 50, 50)]))
    image = ImagePyramid.from_pixels(np.full((240, 320, 3), 90, np.uint8))
    features = networks.extract_features(image, face)
    assert features.hidden.shape == (2, HIDDEN_DIMENSIONS)
    for path, score in zip(require_liveness_model_paths(), features.scores, strict=True):
        odds = np.exp(OnnxSession(path)(np.full((1, 3, 80, 80), 90, np.float32))[0])
        assert score == pytest.approx(odds[LIVE_CLASS] / odds.sum(), rel=1e-3)
