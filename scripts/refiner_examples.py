"""Training patches for the landmark refiner, model-labeled by YuNet."""

from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from faceroll_core.arrays import FloatArray, ImageArray
from faceroll_core.detection.cascade import CASCADE_FILE_NAME, WINDOW_LANDMARKS
from faceroll_core.detection.landmark_refiner import (
    MIRRORED_ORDER,
    PATCH_LANDMARKS,
    PATCH_SIDE,
)
from faceroll_core.imaging.alignment import extract_patch
from faceroll_core.imaging.face import measure_face_size
from faceroll_core.imaging.geometry import (
    estimate_similarity_transform,
    make_translation,
    transform_points,
)
from faceroll_core.imaging.pyramid import ImagePyramid

LFW_SIDE = 250
LABEL_SIDE = 192
# (degrees, scale, x sign) of the views whose labels are averaged, since a single view is noisy.
LABEL_VIEWS = ((0, 1.0, 1), (0, 1.0, -1), (7, 0.8, 1), (-7, 0.9, -1), (-6, 1.15, 1), (6, 0.75, -1))
PATCH_CENTER = (PATCH_SIDE - 1) / 2


class LabeledImage(NamedTuple):
    gray: ImageArray
    landmarks: FloatArray  # (5, 2) of the central face
    face_centers: FloatArray  # (n, 2) of every YuNet detection
    false_positive_windows: list[FloatArray]  # patch-to-image transforms of cascade errors


def label_images(
    paths: list[Path], yunet_path: Path, rng: np.random.Generator
) -> list[LabeledImage]:
    teacher = cv2.FaceDetectorYN.create(str(yunet_path), "", (LABEL_SIDE, LABEL_SIDE), 0.3)
    cascade = cv2.CascadeClassifier(str(files("cv2") / "data" / CASCADE_FILE_NAME))
    examples = []
    for path in paths:
        pixels = cv2.imread(str(path))
        views = [_detect_landmarks_in_view(teacher, pixels, *view) for view in LABEL_VIEWS]
        if not all(len(faces) for faces in views):
            continue
        central_landmarks = np.array(
            [
                faces[_compute_distances(faces.mean(axis=1), LFW_SIDE / 2).argmin()]
                for faces in views
            ]
        )
        if central_landmarks.std(axis=0).mean() > 4:  # the views detected different faces
            continue
        gray = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
        face_centers = np.concatenate(views).mean(axis=1)
        windows = _find_false_positive_windows(cascade, gray, face_centers, rng)
        examples.append(LabeledImage(gray, central_landmarks.mean(axis=0), face_centers, windows))
    return examples


def sample_positive_patch(
    example: LabeledImage, rng: np.random.Generator
) -> tuple[ImageArray, FloatArray]:
    """Return a jittered face patch, as on a first or later pass, and its (5, 2) offsets."""
    error_scale = 1.0 if rng.random() < 0.5 else 0.25
    shift, zoom, roll, stretch = np.split(rng.standard_normal(8), [2, 3, 4])
    jitter = _make_centered_transform(
        0.25 * error_scale * roll[0], np.exp(0.17 * error_scale * zoom[0]), rng
    )
    jitter[:2] += 0.045 * stretch.reshape(2, 2) @ make_translation(-PATCH_CENTER, -PATCH_CENTER)[:2]
    jitter[:2, 2] += 3.8 * error_scale * shift
    to_image = estimate_similarity_transform(PATCH_LANDMARKS, example.landmarks) @ jitter
    landmarks = transform_points(example.landmarks, np.linalg.inv(to_image))
    if np.linalg.det(jitter) < 0:
        landmarks = landmarks[MIRRORED_ORDER]
    patch = _extract_augmented_patch(example.gray, to_image, example.landmarks, rng)
    return patch, landmarks - PATCH_LANDMARKS


def sample_negative_patch(example: LabeledImage, rng: np.random.Generator) -> ImageArray:
    """Return a patch that contains no upright face."""
    selector, gray = rng.random(), example.gray
    to_face = estimate_similarity_transform(PATCH_LANDMARKS, example.landmarks)
    if selector < 0.5 and example.false_positive_windows:
        window = example.false_positive_windows[rng.integers(len(example.false_positive_windows))]
        to_image = window @ _make_centered_transform(
            rng.normal(0, 0.15), np.exp(rng.normal(0, 0.1)), rng
        )
    elif selector < 0.65:  # rotated by 90°, 180° or 270°
        roll = rng.integers(1, 4) * np.pi / 2 + rng.normal(0, 0.2)
        to_image = to_face @ _make_centered_transform(roll, np.exp(rng.normal(0, 0.2)), rng)
    elif selector < 0.72:  # a part of the face
        part = _make_centered_transform(rng.normal(0, 0.3), rng.uniform(0.25, 0.5), rng)
        to_image = to_face @ make_translation(*rng.normal(0, 10, 2)) @ part
    elif selector < 0.8:
        texture = rng.integers(0, 256, rng.integers(3, 30, 2), np.uint8)
        return cv2.resize(texture, (PATCH_SIDE, PATCH_SIDE), interpolation=int(rng.integers(3)))
    else:
        center, zoom = rng.uniform(20, LFW_SIDE - 20, 2), rng.uniform(0.6, 2.8)
        upright = _compute_distances(example.face_centers, center).min() > 55
        rotation = _make_centered_transform(rng.normal(0 if upright else np.pi, 0.4), zoom, rng)
        to_image = make_translation(*(center - PATCH_CENTER)) @ rotation
    return _extract_augmented_patch(
        gray, to_image, transform_points(PATCH_LANDMARKS, to_image), rng
    )


def _extract_augmented_patch(
    gray: ImageArray, to_image: FloatArray, landmarks: FloatArray, rng: np.random.Generator
) -> ImageArray:
    """Extract a patch, with probability 1/3 from a tight crop around `landmarks`."""
    if rng.random() < 1 / 3:
        margins = measure_face_size(landmarks) * rng.uniform(0.07, (0.35, 0.55, 0.35, 0.35))
        left, top = np.clip(landmarks.min(axis=0) - margins[:2], 0, LFW_SIDE - 16).astype(int)
        right, bottom = np.maximum(landmarks.max(axis=0) + margins[2:], 16).astype(int)
        gray, to_image = gray[top:bottom, left:right], make_translation(-left, -top) @ to_image
    return extract_patch(ImagePyramid.from_pixels(gray), to_image, PATCH_SIDE)


def _make_centered_transform(roll: float, zoom: float, rng: np.random.Generator) -> FloatArray:
    """Return a rotation and zoom about the patch center, mirrored with probability 1/2."""
    cos, sin, x_sign = zoom * np.cos(roll), zoom * np.sin(roll), 1 if rng.random() < 0.5 else -1
    rotation = np.array(
        [[x_sign * cos, -sin, PATCH_CENTER], [x_sign * sin, cos, PATCH_CENTER], [0, 0, 1]]
    )
    return rotation @ make_translation(-PATCH_CENTER, -PATCH_CENTER)


def _detect_landmarks_in_view(
    teacher: cv2.FaceDetectorYN, pixels: ImageArray, degrees: float, scale: float, x_sign: int
) -> FloatArray:
    """Return (faces, 5, 2) landmarks in image coordinates."""
    rotation = np.vstack(
        [cv2.getRotationMatrix2D((0, 0), degrees, scale) * (x_sign, 1, 1), (0, 0, 1)]
    )
    to_view = (
        make_translation(LABEL_SIDE / 2, LABEL_SIDE / 2)
        @ rotation
        @ make_translation(-LFW_SIDE / 2, -LFW_SIDE / 2)
    )
    rows = teacher.detect(cv2.warpAffine(pixels, to_view[:2], (LABEL_SIDE, LABEL_SIDE)))[1]
    if rows is None:
        return np.empty((0, 5, 2))
    landmarks = transform_points(rows[:, 4:14].reshape(-1, 5, 2), np.linalg.inv(to_view))
    return landmarks[:, MIRRORED_ORDER] if x_sign < 0 else landmarks


def _find_false_positive_windows(
    cascade: cv2.CascadeClassifier,
    gray: ImageArray,
    face_centers: FloatArray,
    rng: np.random.Generator,
) -> list[FloatArray]:
    half = cv2.resize(gray, None, fx=0.5, fy=0.5)
    windows, max_coordinate = [], len(half) - 1
    for quarter_turns in (0, rng.integers(1, 4)):
        quarter_rotation = np.array([[0, -1, max_coordinate], [1, 0, 0], [0, 0, 1]])
        to_image = ImagePyramid.from_pixels(gray).get_transform_from(half) @ np.linalg.matrix_power(
            quarter_rotation, quarter_turns
        )
        for x, y, side, _ in cascade.detectMultiScale(np.rot90(half, quarter_turns).copy(), 1.2, 0):
            proposal = transform_points(WINDOW_LANDMARKS * side + (x, y), to_image)
            if (
                quarter_turns
                or _compute_distances(face_centers, proposal.mean(axis=0)).min() > 0.9 * side
            ):
                windows.append(estimate_similarity_transform(PATCH_LANDMARKS, proposal))
    return windows


def _compute_distances(points: FloatArray, point: FloatArray | float) -> FloatArray:
    return np.linalg.norm(points - point, axis=1)
