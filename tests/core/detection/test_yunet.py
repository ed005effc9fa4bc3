import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from faceroll_core.detection.prescreen import Prescreen
from faceroll_core.detection.yunet import YuNetDetector
from faceroll_core.detection.yunet_network import RawDetection, YuNet, _get_parallel_session
from faceroll_core.embedding.sface_int8 import SFace
from faceroll_core.imaging.decoding import decode_image
from faceroll_core.imaging.face import Box, get_full_frame_face, measure_face_size
from faceroll_core.imaging.geometry import transform_points
from faceroll_core.imaging.pyramid import ImagePyramid
from faceroll_core.inference import IDLE_CORE_COUNT
from faceroll_core.model_registry import SFACE, YUNET
from scripts.lfw_split import list_person_directories
from tests.core.imaging.images import MAX_PIXELS, paste_on_canvas, to_bgr, to_pyramid
from tests.photos import require_shared_path
from tests.pictures import open_orl_image


@pytest.fixture(scope="module")
def model_path():
    return require_shared_path("models") / YUNET.name


@pytest.fixture(scope="module")
def detector(model_path):
    return YuNetDetector(model_path, SFace(model_path.with_name(SFACE.name)))


@pytest.fixture(scope="module")
def lfw_images():
    people = list_person_directories(require_shared_path("data/lfw"), background=False)[:100]
    return [Image.open(min(person.iterdir())).convert("RGB") for person in people]


def detect_with_opencv(model_path, pixels):
    rows = cv2.FaceDetectorYN.create(str(model_path), "", pixels.shape[1::-1], 0.6).detect(pixels)[
        1
    ]
    return [] if rows is None else rows


def compute_landmark_error(landmarks, expected):
    """Return the mean landmark distance, as a fraction of the face size."""
    return np.linalg.norm(landmarks - expected, axis=1).mean() / measure_face_size(expected)


def measure_roll_degrees(face):
    return np.degrees(RawDetection(1, face.landmarks[2], 1, face.landmarks).roll)


def create_fifty_face_image(size, scale):
    frame = Image.new("RGB", size, "gray")
    for index in range(50):
        image = ImageOps.scale(open_orl_image(index % 40 + 1, index // 40 + 1), scale)
        frame.paste(image, (index % 10 * size[0] // 10 + 20, index // 10 * size[1] // 5 + 20))
    return frame


@pytest.mark.parametrize("size", [(250, 250), (333, 190), (640, 480)])
def test_network_matches_opencv(model_path, lfw_images, size):
    yunet = YuNet(model_path)
    for image in lfw_images[:5]:
        pixels = to_bgr(image.resize(size)).copy()
        rows = detect_with_opencv(model_path, pixels)
        assert len(rows) > 0
        for detection, row in zip(yunet(pixels, 0.6), rows, strict=True):
            assert detection.score == pytest.approx(row[14], abs=1e-4)
            assert detection.size == pytest.approx(row[2:4].max(), abs=0.01)
            np.testing.assert_allclose(detection.center, row[:2] + row[2:4] / 2, atol=0.01)
            np.testing.assert_allclose(detection.landmarks.ravel(), row[4:14], atol=0.01)


def test_every_opencv_detection_in_lfw_is_detected(model_path, detector, lfw_images):
    for image in lfw_images:
        pixels = to_bgr(image).copy()
        boxes = [face.box for face in detector.detect_faces(ImagePyramid.from_pixels(pixels))]
        for row in detect_with_opencv(model_path, pixels):
            assert max(box.get_overlap(Box(*row[:4])) for box in boxes) > 0.4


@pytest.mark.parametrize("size", [(640, 480), (1280, 720)])
def test_40_pixel_face_is_detected_beside_300_pixel_face(detector, lfw_images, size):
    frame = paste_on_canvas(open_orl_image(1, 1).resize((320, 390)), size, (20, 20))
    frame.paste(lfw_images[0].resize((90, 90)), (500, 300))
    large, small = detector.detect_faces(to_pyramid(frame))
    assert large.box.get_overlap(Box(20, 20, 320, 390)) > 0.8
    assert small.box.get_overlap(Box(525, 325, 40, 40)) > 0.7


@pytest.mark.parametrize(
    ("size", "scale", "degrees"),
    [((1920, 1080), 1, 0), ((1920, 1080), 1, 90), ((1920, 1080), 1, 180), ((3840, 2160), 0.8, 0)],
)
def test_fifty_faces_are_detected_in_any_rotation(detector, size, scale, degrees):
    faces = detector.detect_faces(
        to_pyramid(create_fifty_face_image(size, scale).rotate(degrees, expand=True))
    )
    assert len(faces) == 50
    assert all(abs((measure_roll_degrees(face) + degrees + 180) % 360 - 180) < 25 for face in faces)
    areas = [face.box.area for face in faces]
    assert areas == sorted(areas, reverse=True)


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_landmarks_rotate_with_the_image(detector, lfw_images, degrees):
    rotation = cv2.getRotationMatrix2D((124.5, 124.5), degrees, 1)
    for image in lfw_images[:10]:
        expected = transform_points(detector.detect_faces(to_pyramid(image))[0].landmarks, rotation)
        faces = detector.detect_faces(to_pyramid(image.rotate(degrees)))
        assert min(compute_landmark_error(face.landmarks, expected) for face in faces) < 0.04


@pytest.mark.parametrize("index", range(3))
def test_landmarks_are_stable_under_exposure_scale_and_crop(detector, lfw_images, index):
    image = lfw_images[index]
    expected = detector.detect_faces(to_pyramid(image))[0].landmarks
    variants = [  # (image, scale, offset of the original origin)
        (image.point(lambda level: level // 12), 1, (0, 0)),
        (image.resize((7000, 7000), Image.Resampling.NEAREST), 28, (13.5, 13.5)),
        (paste_on_canvas(image.resize((200, 200)), (3840, 2160), (2501, 703)), 0.8, (2501, 703)),
        (image.crop((75, 70, 175, 190)).resize((800, 960)), 8, (3.5 - 600, 3.5 - 560)),
    ]
    for variant, scale, offset in variants:
        landmarks = detector.detect_faces(to_pyramid(variant))[0].landmarks
        assert compute_landmark_error((landmarks - offset) / scale, expected) < 0.03


@pytest.mark.parametrize("pattern", ["cfp/*/profile_01.jpg", "umist/*/0[19].pgm"])
def test_tight_profile_crops_are_detected_upright(detector, pattern):
    paths = sorted(require_shared_path("data").glob(pattern))[-40:]
    assert len(paths) == 40
    for path in paths:
        face = detector.detect_faces(decode_image(path.read_bytes(), MAX_PIXELS))[0]
        assert abs(measure_roll_degrees(face)) < 45, path


def test_tight_crops_in_extreme_lighting_have_accurate_landmarks(detector):
    is_accurate = []
    for path in sorted(require_shared_path("data/yaleb").glob("*/*"))[2::5]:
        image = decode_image(path.read_bytes(), MAX_PIXELS)
        expected = get_full_frame_face(image).landmarks  # the data set's authors aligned it
        is_accurate.append(
            any(
                compute_landmark_error(face.landmarks, expected) < 0.1
                for face in detector.detect_faces(image)
            )
        )
    assert np.mean(is_accurate) >= 0.98


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (900, 2), (30, 30), (250, 250), (640, 480)])
def test_blank_textured_and_text_frames_have_no_faces(detector, size):
    rng = np.random.default_rng(0)
    for texture_side in (1, 2, 5, 12, 30, 80, 400):
        pixels = cv2.resize(rng.integers(0, 256, (texture_side, texture_side, 3), np.uint8), size)
        assert detector.detect_faces(ImagePyramid.from_pixels(pixels)) == []
        assert detector.detect_faces(ImagePyramid.from_pixels(pixels // 12)) == []
    page = Image.new("RGB", size, "white")
    ImageDraw.Draw(page).text((5, 5), "Room 808: good food\n" * 12, "black", font_size=30)
    assert detector.detect_faces(to_pyramid(page)) == []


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


def create_textured_frame(seed):
    texture = np.random.default_rng(seed).integers(60, 200, (90, 160, 3), np.uint8)
    return Image.fromarray(texture).resize((1920, 1080), Image.Resampling.BILINEAR)


def test_empty_large_frame_skips_the_rotated_and_fine_scans(detector, monkeypatch):
    pixel_counts, compute_heads = [], YuNet.compute_heads

    def record_pixel_count(yunet, pixels):
        pixel_counts.append(pixels[..., 0].size)
        return compute_heads(yunet, pixels)

    monkeypatch.setattr(YuNet, "compute_heads", record_pixel_count)
    assert detector.detect_faces(to_pyramid(create_textured_frame(0))) == []
    assert sum(pixel_counts) < 2 * 640 * 360


@pytest.mark.parametrize(("side", "degrees"), [(72, 0), (110, 90), (110, 180), (110, 270)])
def test_prescreen_passes_faces_that_the_first_scan_misses(
    model_path, detector, lfw_images, monkeypatch, side, degrees
):
    frames = [
        to_pyramid(
            paste_on_canvas(image.resize((side, side)).rotate(degrees), (1920, 1080), (1301, 403))
        )
        for image in lfw_images[:5]
    ]
    yunet = YuNet(model_path)
    frames = [frame for frame in frames if not yunet(frame.get_pixels(1 / 3), 0.3)]
    boxes = [[face.box for face in detector.detect_faces(frame)] for frame in frames]
    monkeypatch.setattr(Prescreen, "may_contain_face", lambda *_: True)
    assert boxes == [[face.box for face in detector.detect_faces(frame)] for frame in frames]
    assert any(boxes)


def test_a_scan_on_several_cores_gives_the_same_output(model_path, lfw_images):
    yunet, pixels = YuNet(model_path), to_bgr(lfw_images[0])
    expected = yunet.compute_heads(pixels)
    with IDLE_CORE_COUNT.set(2):
        actual = yunet.compute_heads(pixels)
    assert _get_parallel_session.cache_info().currsize
    for actual_head, expected_head in zip(actual, expected, strict=True):
        np.testing.assert_allclose(actual_head, expected_head, atol=1e-4)
