"""Refit the detector's bundled face classifier, and print its cross-validated error counts.

python -m scripts.fit_face_classifier DATA MODELS

Faces come from the background half of lfw, fgnet, bollywood and mfr2, and non-faces from no-face.
The faces in the background of LFW's photos, which supply the profiles, are model-labelled.
"""

import hashlib
import sys
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from sklearn.linear_model import LogisticRegression

from faceroll_core.detection.face_classifier import BUNDLED_WEIGHTS_PATH, FeatureExtractor
from faceroll_core.detection.selection import compute_min_logit
from faceroll_core.detection.verifier import VerifiedDetection
from faceroll_core.detection.yunet import YuNetDetector
from faceroll_core.detection.yunet_network import YuNet
from faceroll_core.embedding.sface_int8 import SFace
from faceroll_core.imaging.alignment import align_face
from faceroll_core.imaging.decoding import decode_image
from faceroll_core.imaging.face import build_face
from faceroll_core.imaging.pyramid import ImagePyramid
from faceroll_core.model_registry import SFACE, YUNET
from scripts.lfw_split import list_person_directories

MAX_PIXELS = 10**8
NON_FACE_VIEW_COUNT = 20  # augmented views per photo
MIN_PROPOSAL_SCORE, MAX_PROPOSAL_COUNT = 0.25, 3
MIN_BACKGROUND_FACE_SCORE = 0.7  # below this, many of LFW's off-center detections are not faces
MIN_RECROPPED_FACE_SCORE, CROP_COUNT = 0.8, 4
# Standard deviation of each feature group after scaling: a larger one is regularized less.
GROUP_SCALES = (1, 2, 10, 10)
L2_PENALTY = 300
ORIGINAL_NON_FACE_WEIGHT = 6  # offsets the larger count of augmented views


class Example(NamedTuple):
    path: Path
    is_face: bool
    is_verified: bool  # False for a raw proposal, which has no verification features
    is_augmented: bool
    min_logit: float
    feature_groups: tuple


def get_fold(path):
    return hashlib.sha256(path.name.encode()).digest()[0] % 2


def load_pixels(path):
    return decode_image(path.read_bytes(), MAX_PIXELS).get_pixels()


def augment_view(pixels, long_side, rng):
    """Rotate, mirror, resize and desaturate. Both classes share this, so it is not a cue."""
    height, width = pixels.shape[:2]
    rotation = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-20, 20), 1)
    pixels = cv2.warpAffine(pixels, rotation, (width, height), borderMode=cv2.BORDER_REPLICATE)
    if rng.random() < 0.5:
        pixels = cv2.flip(pixels, 1)
    scale = long_side / max(height, width)
    pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    if rng.random() < 0.25:
        pixels = cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    return pixels


def augment_non_face(pixels, rng):
    shape = np.array(pixels.shape[:2])
    height, width = (shape * rng.uniform(0.5, 1)).astype(int)
    top, left = rng.integers(shape - (height, width) + 1)
    return augment_view(pixels[top : top + height, left : left + width], rng.uniform(160, 400), rng)


def augment_face(pixels, rng):
    """Downscale, occlude and shade a face, since few unmodified ones are uncertain."""
    pixels = augment_view(pixels, 50 * 4 ** rng.random(), rng)
    shape = pixels.shape[:2]
    if rng.random() < 0.5:
        height, width = (rng.uniform(0.15, 0.3, 2) * shape).astype(int)
        top, left = (rng.uniform(0.2, 0.6, 2) * shape).astype(int)
        pixels[top : top + height, left : left + width] = pixels[:height, :width].copy()
    if rng.random() < 0.4:
        angle = rng.uniform(0, 2 * np.pi)
        y, x = np.indices(shape) / np.reshape(shape, (2, 1, 1)) - 0.5
        gain = 0.05 + 0.95 / (1 + np.exp(30 * (x * np.cos(angle) + y * np.sin(angle))))
        pixels = (pixels * gain[..., None] * rng.uniform(0.15, 1)).astype(np.uint8)
    return pixels


def is_labeled_face(face, image):
    short_side, long_side = sorted((image.width, image.height))
    distance = np.linalg.norm(face.center - (image.width / 2, image.height / 2))
    return distance < 0.2 * long_side and face.size > 0.25 * short_side and not face.quarter_turns


def iter_face_detections(data_directory, detector, rng):
    """Yield (path, is_augmented, image, detection) for each uncertain detection of a face."""
    people = list_person_directories(data_directory / "lfw", background=True)
    lfw = [path for person in people for path in sorted(person.iterdir())]
    fgnet, bollywood, mfr2 = (
        sorted((data_directory / name).glob("*/*")) for name in ("fgnet", "bollywood", "mfr2")
    )
    views = [(path, False) for path in lfw + fgnet + bollywood + mfr2]
    views += [(path, True) for path in lfw[::3] + fgnet + bollywood[::2] + mfr2 * 2]
    for path, is_augmented in views:
        pixels = load_pixels(path)
        image = ImagePyramid.from_pixels(augment_face(pixels, rng) if is_augmented else pixels)
        has_background_faces = not is_augmented and path.parents[1].name == "lfw"
        for detection in detector.detect_candidates(image):
            is_face = is_labeled_face(detection.face, image) or (
                has_background_faces and detection.face.score >= MIN_BACKGROUND_FACE_SCORE
            )
            if is_face and not detection.is_certain:
                yield path, is_augmented, image, detection
                if has_background_faces and detection.face.score >= MIN_RECROPPED_FACE_SCORE:
                    for crop in iter_crop_detections(pixels, detection.face, detector, rng):
                        yield path, True, *crop


def iter_crop_detections(pixels, face, detector, rng):
    """Yield (image, detection) for tight crops of `face`, which oversample the scarce profiles."""
    for _ in range(CROP_COUNT):
        half_size = face.size * rng.uniform(0.45, 0.8, 2)
        left, top = (face.center - half_size).clip(0).astype(int)
        right, bottom = (face.center + half_size).astype(int)
        crop = augment_view(pixels[top:bottom, left:right], rng.uniform(100, 300), rng)
        image = ImagePyramid.from_pixels(crop)
        for detection in detector.detect_candidates(image):
            if is_labeled_face(detection.face, image) and not detection.is_certain:
                yield image, detection


def collect_examples(data_directory, models_directory):
    rng, yunet_path = np.random.default_rng(0), models_directory / YUNET.name
    detector, yunet = YuNetDetector(yunet_path), YuNet(yunet_path)
    extractor = FeatureExtractor(yunet_path, SFace(models_directory / SFACE.name))
    examples = []

    def add_example(path, is_augmented, image, detection, *, is_face, is_verified=True):
        groups = extractor.extract_features(
            align_face(image, build_face(image, detection.face.landmarks, 1)), detection
        )
        min_logit = compute_min_logit(detection.face, context_count=0)
        examples.append(Example(path, is_face, is_verified, is_augmented, min_logit, groups))

    for arguments in iter_face_detections(data_directory, detector, rng):
        add_example(*arguments, is_face=True)
    for path in sorted((data_directory / "no-face").iterdir()):
        original = load_pixels(path)
        for index in range(NON_FACE_VIEW_COUNT + 1):
            pixels = augment_non_face(original, rng) if index else original
            image = ImagePyramid.from_pixels(pixels)
            for detection in detector.detect_candidates(image):
                add_example(path, index > 0, image, detection, is_face=False)
            for proposal in yunet(pixels, MIN_PROPOSAL_SCORE)[:MAX_PROPOSAL_COUNT]:
                detection = VerifiedDetection(proposal, 0.0)
                add_example(path, index > 0, image, detection, is_face=False, is_verified=False)
    return examples


def fit_logistic_regression(examples, group_count):
    """Return weights and, last, the bias. Only the first `group_count` groups get weight."""
    groups = [np.array(group) for group in zip(*(e.feature_groups for e in examples), strict=True)]
    gains = np.concatenate(
        [
            (index < group_count) * scale / (group.std(axis=0) + 0.05 * group.std(axis=0).mean())
            for index, (group, scale) in enumerate(zip(groups, GROUP_SCALES, strict=True))
        ]
    )
    features = np.hstack(groups)
    mean = features.mean(axis=0)
    model = LogisticRegression(alpha=L2_PENALTY, max_iter=1000)
    sample_weights = [
        1 if example.is_face or example.is_augmented else ORIGINAL_NON_FACE_WEIGHT
        for example in examples
    ]
    model.fit((features - mean) * gains, [e.is_face for e in examples], sample_weights)
    weights = model.coef_[0] * gains
    return np.append(weights, model.intercept_[0] - mean @ weights)


def fit_classifier(examples):
    """Return the weights and bias of the mean of two models.

    Few non-faces pass verification, so one model omits its features and adds the raw proposals.
    """
    verified = [example for example in examples if example.is_verified]
    mean = (fit_logistic_regression(verified, 4) + fit_logistic_regression(examples, 3)) / 2
    return mean[:-1].astype(np.float32), mean[-1]


def print_cross_validation(examples):
    for fold in (0, 1):
        weights, bias = fit_classifier([e for e in examples if get_fold(e.path) != fold])
        held_out = [e for e in examples if get_fold(e.path) == fold and e.is_verified]
        accepted, rejected = [], []
        for example in (example for example in held_out if not example.is_augmented):
            logit = np.concatenate(example.feature_groups) @ weights + bias
            (accepted if logit >= example.min_logit else rejected).append(example)
        false_positives = sorted({example.path.name for example in accepted if not example.is_face})
        miss_count = sum(example.is_face for example in rejected)
        face_count = miss_count + sum(example.is_face for example in accepted)
        print(f"fold {fold}: {miss_count} of {face_count} uncertain faces rejected")
        print(f"fold {fold}: non-faces accepted in {false_positives}")


def main(data_directory, models_directory):
    examples = collect_examples(data_directory, models_directory)
    print_cross_validation(examples)
    weights, bias = fit_classifier(examples)
    np.savez(BUNDLED_WEIGHTS_PATH, weights=weights, bias=bias)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
