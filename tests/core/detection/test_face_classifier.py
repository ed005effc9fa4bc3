"""The fused profile's detector rejects non-faces and second boxes, and keeps difficult faces."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from faceroll_core.detection.cascade import CascadeDetector
from faceroll_core.detection.face_classifier import FaceClassifier
from faceroll_core.detection.yunet import YuNetDetector
from faceroll_core.imaging.decoding import decode_image
from faceroll_core.model_registry import SFACE, YUNET, load_fused_profile
from tests.core.imaging.images import MAX_PIXELS, paste_on_canvas, to_pyramid
from tests.models import require_models_directory
from tests.photos import require_shared_path
from tests.pictures import open_orl_image


@pytest.fixture(scope="module")
def detector():
    directory = require_models_directory()
    return load_fused_profile(directory / YUNET.name, directory / SFACE.name).create_detector()


def load_image(path):
    return decode_image(path.read_bytes(), MAX_PIXELS)


def list_non_face_paths():
    paths = sorted(require_shared_path("data/no-face").iterdir())
    assert len(paths) > 100
    return paths


def test_animals_and_objects_have_no_faces(detector):
    paths = list_non_face_paths()
    assert [path.name for path in paths if detector.detect_faces(load_image(path))] == []


def test_animals_and_objects_have_no_faces_in_the_classic_profile():
    detector, paths = CascadeDetector(), list_non_face_paths()
    assert [path.name for path in paths if detector.detect_faces(load_image(path))] == []


def test_at_most_3_percent_of_mirrored_non_face_photos_have_a_face(detector):
    images = (ImageOps.mirror(Image.open(path).convert("RGB")) for path in list_non_face_paths())
    assert np.mean([bool(detector.detect_faces(to_pyramid(image))) for image in images]) <= 0.03


@pytest.mark.parametrize("name", ["n02087394_Rhodesian_ridgeback", "n02099601_golden_retriever"])
def test_dog_beside_a_person_is_rejected(detector, name):
    dog = Image.open(require_shared_path(f"data/no-face/{name}.jpg")).convert("RGB")
    frame = paste_on_canvas(dog, (dog.width + 140, dog.height), (140, 0))
    frame.paste(open_orl_image(1, 1), (20, 20))
    (face,) = detector.detect_faces(to_pyramid(frame))
    assert face.box.x + face.box.width < 140


@pytest.mark.parametrize(
    "name",
    [
        "cfp/007/profile_01.jpg",  # an ear
        "cfp/033/profile_02.jpg",  # two boxes on the face
        "cfp/037/profile_04.jpg",  # an ear, on a face with a roll of 75 degrees
        "cfp/070/profile_01.jpg",  # an ear
        "mfr2/ImranKhan/ImranKhan_0004.jpg",  # an ear
    ],
)
def test_one_face_gives_one_box(detector, name):
    assert len(detector.detect_faces(load_image(require_shared_path(f"data/{name}")))) == 1


@pytest.mark.parametrize(
    "pattern", ["cfp/0[67]?/profile_*", "umist/*/0[1-3].pgm", "mfr2/*/*", "fgnet/*/*A0[01]*"]
)
def test_profiles_masks_and_infants_keep_their_landmarks(detector, pattern):
    unclassified_detector = YuNetDetector(require_models_directory() / YUNET.name)
    paths = sorted(require_shared_path("data").glob(pattern))
    assert len(paths) >= 10
    for path in paths:
        expected = unclassified_detector.detect_candidates(load_image(path))[0].face.landmarks
        faces = detector.detect_faces(load_image(path))
        assert any(np.allclose(face.landmarks, expected, atol=1e-3) for face in faces), path


def test_clear_frontal_face_is_not_classified(detector, monkeypatch):
    monkeypatch.setattr(FaceClassifier, "compute_logit", lambda *_: pytest.fail("classified"))
    for person in range(1, 41):
        assert len(detector.detect_faces(to_pyramid(open_orl_image(person, 1)))) == 1
