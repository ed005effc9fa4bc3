"""Runs the closed-set and open-set protocols on a directory of photos."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from faceroll.cli.evaluate.report import EvaluationReport
from faceroll.cli.failure import ExitCode, exit_with_error
from faceroll.cli.local_profile import load_local_profile
from faceroll.cli.output import print_grouped_warnings, print_to_stderr, track_progress
from faceroll.settings import Settings
from faceroll.transfer.directories import SkippedFile, list_photos
from faceroll_core.arrays import IntArray
from faceroll_core.evaluation.closed_set import measure_accuracy
from faceroll_core.evaluation.features import FEATURES, to_gray
from faceroll_core.evaluation.methods import METHODS
from faceroll_core.evaluation.open_set import extract_probe_features, measure_open_set_rates
from faceroll_core.evaluation.splits import generate_closed_set_splits, generate_open_set_splits
from faceroll_core.imaging.decoding import ImageTooLargeError, UnreadableImageError, decode_image
from faceroll_core.imaging.pyramid import ImagePyramid
from faceroll_core.matching.calibration import DEFAULT_FPIR
from faceroll_core.pipeline import FacePipeline

MAX_PIXELS = 2**28
MAX_SKIP_EXAMPLES = 3
NO_FACE_REASON = "no face found"
# The public --json keys, in the order of the fields of OpenSetRates.
OPEN_SET_METRIC_KEYS = ("named_right", "named_wrong", "not_named", "rank1", "strangers_named")


@dataclass(frozen=True)
class SplitOptions:
    train_count: int  # training photos per person
    split_count: int
    seed: int

    def to_json(self) -> dict[str, int]:
        return {"train": self.train_count, "repeats": self.split_count, "seed": self.seed}


@dataclass(frozen=True)
class Dataset[T]:
    labels: IntArray
    features: list[T]
    skipped: list[SkippedFile]


def evaluate_closed_set(
    directory: Path, options: SplitOptions, method: str, features: str
) -> EvaluationReport:
    fit_method = _get_choice("--method", method, METHODS)
    extract_features = _get_choice("--features", features, FEATURES)
    min_photo_count = options.train_count + 1
    dataset = _load_dataset(
        directory, lambda image: extract_features(to_gray(image)), min_photo_count
    )
    if (person_count := len(np.unique(dataset.labels))) < 2:
        exit_with_error(
            f"at least 2 people must have {min_photo_count} photos each; got {person_count}. "
            "Add photos, or lower --train."
        )
    matrices = np.array(dataset.features)
    splits = generate_closed_set_splits(
        dataset.labels, options.train_count, options.split_count, options.seed
    )
    accuracies = [
        measure_accuracy(fit_method, dataset.labels, matrices, training_mask)
        for training_mask in track_progress(splits, "Testing", options.split_count)
    ]
    metadata = {
        "method": method,
        "features": features,
        "people": person_count,
        "photos": len(matrices),
        **options.to_json(),
    }
    return EvaluationReport(metadata, {"accuracy": accuracies}, dataset.skipped)


def evaluate_open_set(
    directory: Path, options: SplitOptions, settings: Settings, target_fpir: float | None
) -> EvaluationReport:
    profile = load_local_profile(settings, "Evaluating")
    target_fpir = target_fpir or DEFAULT_FPIR
    pipeline = FacePipeline(profile)
    dataset = _load_dataset(directory, lambda image: extract_probe_features(image, pipeline), 1)
    photo_counts = np.bincount(dataset.labels)
    min_photo_count = options.train_count + 1
    if len(photo_counts) < 2 or photo_counts.max() < min_photo_count:
        exit_with_error(
            f"--open-set requires one person with a face in {min_photo_count} photos, "
            "and a second person as an impostor. Add photos, or lower --train."
        )
    if impostor_only_count := int((photo_counts < min_photo_count).sum()):
        print_to_stderr(
            f"People with fewer than {min_photo_count} faces, used only as impostors: "
            f"{impostor_only_count}."
        )
    splits = list(
        generate_open_set_splits(
            dataset.labels, options.train_count, options.split_count, options.seed
        )
    )
    rates = [
        measure_open_set_rates(dataset.labels, dataset.features, split, profile.priors, target_fpir)
        for split in track_progress(splits, "Testing", options.split_count)
    ]
    enrolled_mask, _ = splits[0]
    metadata = {
        "profile": profile.name,
        "false_match_rate": target_fpir,
        "people": len(photo_counts),
        "enrolled": int(enrolled_mask.sum()) // options.train_count,
        "photos": len(dataset.features),
        "photos_without_face": sum(reason == NO_FACE_REASON for _, reason in dataset.skipped),
        **options.to_json(),
    }
    metrics = dict(zip(OPEN_SET_METRIC_KEYS, zip(*rates, strict=True), strict=True))
    return EvaluationReport(metadata, metrics, dataset.skipped)


def _load_dataset[T](
    directory: Path, extract_features: Callable[[ImagePyramid], T | None], min_photo_count: int
) -> Dataset[T]:
    """Load the people who have at least `min_photo_count` usable photos, and report the skips.

    `extract_features` returns None for an image with no face.
    """
    try:
        photos, skipped = list_photos(directory)
    except OSError as error:
        exit_with_error(f"cannot list {str(directory)!r}: {error.strerror}")
    if not photos:
        print_grouped_warnings("Skipped", skipped, MAX_SKIP_EXAMPLES)
        exit_with_error(
            f"found no photos in {str(directory)!r}. The expected layout is PERSON/PHOTO."
        )
    samples, digests = [], set()
    for name, path in track_progress(photos, "Reading photos", len(photos)):
        try:
            data = path.read_bytes()
            features = extract_features(decode_image(data, MAX_PIXELS))
        except OSError as error:
            skipped.append(SkippedFile(path, f"cannot be read: {error.strerror}"))
        except UnreadableImageError as error:
            skipped.append(SkippedFile(path, f"unreadable image: {error}"))
        except ImageTooLargeError as error:
            skipped.append(SkippedFile(path, str(error)))
        else:
            if features is None:
                skipped.append(SkippedFile(path, NO_FACE_REASON))
            else:
                samples.append((name, path, features))
                digests.add(hashlib.sha256(data).digest())

    photo_counts = Counter(name for name, _, _ in samples)
    names, dataset_features = [], []
    for name, path, features in samples:
        if photo_counts[name] < min_photo_count:
            reason = f"the person has fewer than {min_photo_count} usable photos"
            skipped.append(SkippedFile(path, reason))
        else:
            names.append(name)
            dataset_features.append(features)
    print_grouped_warnings("Skipped", skipped, MAX_SKIP_EXAMPLES)
    if duplicate_count := len(samples) - len(digests):
        print_to_stderr(f"Exact duplicates, which inflate the accuracy: {duplicate_count}.")
    return Dataset(np.unique(names, return_inverse=True)[1], dataset_features, skipped)


def _get_choice[T](option: str, name: str, choices: Mapping[str, T]) -> T:
    if name not in choices:
        exit_with_error(
            f"{option} must be one of {', '.join(choices)}; got {name!r}", ExitCode.USAGE
        )
    return choices[name]
