"""Measure liveness calibration under `require_live`, on groups that it was not fitted to.

Each camera is liveness/CAMERA/{live,attack}/GROUP/PHOTO. A trial fits some groups, and tests the
others. A face that cannot be judged counts as not live.
"""

import pickle
import random
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.harness import Resources, create_parser, parse_arguments, print_header, print_row
from benchmarks.images import load_image
from benchmarks.liveness import create_checker
from faceroll_core.liveness.calibration import (
    DEFAULT_LIVE_LOG_ODDS,
    SourceCalibration,
    fit_calibration,
)
from faceroll_core.liveness.example_extraction import extract_example
from faceroll_core.liveness.examples import LOG_ODDS_COLUMN, ExampleSet, LivenessExample
from faceroll_core.liveness.validation import calibrate_source
from faceroll_core.model_registry import DEFAULT_PROFILE

KINDS = "live", "attack"
MAX_PHOTOS_PER_KIND = 25
TARGET_APCER, TARGET_BPCER = 0.03, 0.05

Examples = dict[Path, LivenessExample | None]


def extract_examples(resources: Resources) -> Examples:
    pipeline, checker = resources.create_pipeline(DEFAULT_PROFILE.name), create_checker(resources)
    examples: Examples = {}
    for photo in sorted(resources.require_path("liveness").glob("*/*/*/*")):
        image, is_live = load_image(photo), photo.parts[-3] == "live"
        examples[photo] = None
        for face in pipeline.detect_faces(image)[:1]:
            examples[photo] = extract_example(pipeline, checker, image, face, is_live=is_live)
    return examples


def measure_rates(
    calibration: SourceCalibration | None, examples: Examples, photos: Sequence[Path]
) -> tuple[float, float]:
    """Return APCER and BPCER."""
    judged = [example for photo in photos if (example := examples[photo])]
    features = np.array([example.features for example in judged])
    is_live = np.array([example.is_live for example in judged])
    log_odds = (
        calibration.compute_log_odds(features) if calibration else features[:, LOG_ODDS_COLUMN]
    )
    is_accepted = log_odds >= DEFAULT_LIVE_LOG_ODDS
    live_count, attack_count = (sum(p.parts[-3] == kind for p in photos) for kind in KINDS)
    return is_accepted[~is_live].sum() / attack_count, 1 - is_accepted[is_live].sum() / live_count


def measure_camera(examples: Examples, camera: str, group_count: int, trial_count: int) -> None:
    photos = [photo for photo in examples if photo.parts[-4] == camera]
    other_photos = [photo for photo in examples if photo.parts[-4] != camera]
    rates = defaultdict(list)
    for seed in range(trial_count):
        rng = random.Random(seed)
        groups = rng.sample(sorted({photo.parent.name for photo in photos}), group_count)
        chosen = []
        for kind in KINDS:
            available = [p for p in photos if p.parts[-3] == kind and p.parent.name in groups]
            chosen += rng.sample(available, min(len(available), MAX_PHOTOS_PER_KIND))
        training_set = ExampleSet.from_examples([examples[p] for p in chosen if examples[p]])
        calibrations = {
            "default": None,
            **{m: fit_calibration(training_set, m) for m in ("threshold", "iknda", "iknda_gom")},
            "as served": calibrate_source(training_set).calibration,
        }
        test_photos = [photo for photo in photos if photo.parent.name not in groups]
        for name, calibration in calibrations.items():
            rates[name].append(
                measure_rates(calibration, examples, test_photos)
                + measure_rates(calibration, examples, other_photos)
            )
    for name, values in rates.items():
        apcer, bpcer, other_apcer, other_bpcer = np.transpose(values)
        is_on_target = (apcer.round(4) <= TARGET_APCER) & (bpcer.round(4) <= TARGET_BPCER)
        print_row(
            camera,
            name,
            *(f"{rate.mean():.3f} ({rate.max():.3f})" for rate in (apcer, bpcer)),
            f"{is_on_target.sum()} of {trial_count}",
            f"{other_apcer.mean():.3f} / {other_bpcer.mean():.3f}",
        )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--groups", type=int, default=2, help="to fit in each trial")
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--cache", type=Path, help="a file that keeps the features between runs")
    arguments, resources = parse_arguments(parser)
    if arguments.cache and arguments.cache.exists():
        examples = pickle.loads(arguments.cache.read_bytes())
    else:
        examples = extract_examples(resources)
        if arguments.cache:
            arguments.cache.write_bytes(pickle.dumps(examples))
    print_header(
        "Camera", "Method", "APCER (worst)", "BPCER (worst)", "On target", "On the other cameras"
    )
    for camera in sorted({photo.parts[-4] for photo in examples}):
        measure_camera(examples, camera, arguments.groups, arguments.trials)


if __name__ == "__main__":
    main()
