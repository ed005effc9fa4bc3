import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from faceroll_core.detection.cascade import CascadeDetector
from faceroll_core.detection.landmark_refiner import MIRRORED_ORDER
from faceroll_core.imaging.alignment import align_face
from faceroll_core.imaging.decoding import decode_image
from faceroll_core.imaging.pyramid import ImagePyramid
from scripts.lfw_split import list_person_directories
from tests.core.imaging.images import MAX_PIXELS, compute_mean_error, paste_on_canvas, to_pyramid
from tests.photos import require_shared_path
from tests.pictures import open_orl_image


@pytest.fixture(scope="module")
def detector():
    return CascadeDetector()


def detect_landmarks(detector, image):
    (face,) = detector.detect_faces(to_pyramid(image))
    return face.landmarks


def compute_landmark_error(landmarks, expected):
    """Return the mean landmark distance, as a fraction of the inter-eye distance."""
    eye_distance = np.linalg.norm(expected[0] - expected[1])
    return np.linalg.norm(landmarks - expected, axis=1).mean() / eye_distance


def test_tight_crop_gives_one_face_with_integer_box_inside_image(detector):
    for person in range(1, 41):
        for shot in (1, 4, 8):
            (face,) = detector.detect_faces(to_pyramid(open_orl_image(person, shot)))
            x, y, width, height = face.box
            assert {type(value) for value in face.box} == {int}
            assert 0 <= x < x + width <= 92
            assert 0 <= y < y + height <= 112
            assert (face.landmarks > (x, y)).all()
            assert (face.landmarks < (x + width, y + height)).all()
            assert 0.5 < face.confidence <= 1


@pytest.mark.parametrize("degrees", [90, 180, 270])
@pytest.mark.parametrize("person", [1, 12, 23])
def test_rotated_image_gives_upright_chip(detector, person, degrees):
    chips = []
    for image in (
        open_orl_image(person, 1),
        open_orl_image(person, 1).rotate(degrees, expand=True),
    ):
        pyramid = to_pyramid(image)
        (face,) = detector.detect_faces(pyramid)
        chips.append(align_face(pyramid, face).pixels)
    assert compute_mean_error(*chips) < 3


@pytest.mark.parametrize("person", [1, 12, 23])
def test_landmarks_are_stable_under_exposure_and_scale(detector, person):
    image = open_orl_image(person, 1)
    expected = detect_landmarks(detector, image)
    assert (
        compute_landmark_error(
            detect_landmarks(detector, image.point(lambda level: level // 5)), expected
        )
        < 0.04
    )
    assert (
        compute_landmark_error(
            (detect_landmarks(detector, image.resize((2760, 3360))) - 14.5) / 30, expected
        )
        < 0.04
    )
    in_frame = paste_on_canvas(image.resize((115, 140)), (3840, 2160), (2501, 703))
    assert (
        compute_landmark_error(
            (detect_landmarks(detector, in_frame) - (2501, 703)) / 1.25, expected
        )
        < 0.06
    )


def test_fifty_faces_are_detected_largest_first(detector):
    frame = Image.new("RGB", (1920, 1080), "gray")
    for index in range(50):
        image = ImageOps.scale(
            open_orl_image(index % 40 + 1, index // 40 + 1), 0.8 + index % 7 / 10
        )
        frame.paste(image, (index % 10 * 190 + 20, index // 10 * 210 + 20))
    faces = detector.detect_faces(to_pyramid(frame))
    cells = {(face.box.x // 190, face.box.y // 210) for face in faces}
    assert len(faces) == len(cells) >= 49
    areas = [face.box.area for face in faces]
    assert areas == sorted(areas, reverse=True)


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (900, 2), (30, 30), (250, 250), (640, 480)])
def test_blank_and_textured_frames_have_no_faces(detector, size):
    rng = np.random.default_rng(0)
    for texture_side in (1, 5, 12, 30, 80):
        pixels = cv2.resize(rng.integers(0, 256, (texture_side, texture_side, 3), np.uint8), size)
        assert detector.detect_faces(ImagePyramid.from_pixels(pixels)) == []


def test_format_samples_have_only_the_expected_faces(detector):
    paths = [
        path
        for path in require_shared_path("data/formats").rglob("*.*")
        if "LICENSE" not in path.name
    ]
    assert len(paths) > 50
    for path in paths:
        faces = detector.detect_faces(decode_image(path.read_bytes(), MAX_PIXELS))
        assert len(faces) == path.name.startswith("hopper"), path.name


def test_held_out_lfw_landmarks_match_yunet(detector):
    model_path = require_shared_path("models/face_detection_yunet_2023mar_int8bq.onnx")
    yunet = cv2.FaceDetectorYN.create(str(model_path), "", (250, 250), 0.6)

    def label_with_yunet(pixels):
        labels = yunet.detect(pixels)[1][:, 4:14].reshape(-1, 5, 2)
        return min(labels, key=lambda label: np.abs(label - 125).sum())

    errors, label_noise = [], []
    for person in list_person_directories(require_shared_path("data/lfw"), background=False)[:150]:
        image = decode_image(min(person.iterdir()).read_bytes(), MAX_PIXELS)
        expected = label_with_yunet(image.get_pixels())
        errors.append(
            min(
                (
                    compute_landmark_error(face.landmarks, expected)
                    for face in detector.detect_faces(image)
                ),
                default=1,
            )
        )
        mirrored = label_with_yunet(cv2.flip(image.get_pixels(), 1))[MIRRORED_ORDER] * (-1, 1) + (
            249,
            0,
        )
        label_noise.append(compute_landmark_error(mirrored, expected))
    assert np.mean(np.array(errors) < 0.25) >= 0.98
    # YuNet's own error under mirroring is the noise floor of these labels.
    assert np.median(errors) < np.median(label_noise)


@pytest.mark.parametrize("size", [(1, 1), (900, 2), (168, 192)])
def test_full_frame_face_depends_only_on_image_size(detector, size):
    black_image, face_image = (
        to_pyramid(Image.new("RGB", size)),
        to_pyramid(open_orl_image(1, 1).resize(size)),
    )
    face = detector.get_full_frame_face(black_image)
    assert face.box == (0, 0, *size)
    np.testing.assert_array_equal(
        face.landmarks, detector.get_full_frame_face(face_image).landmarks
    )
    assert align_face(black_image, face).pixels.max() == 0
    assert align_face(face_image, face).pixels.mean() > 50
