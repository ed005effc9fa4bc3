"""Coordinate search over the hyperparameters, run by a retrain job."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from faceroll_core.matching.calibration import ImpostorPriors
from faceroll_core.matching.gallery import GalleryView
from faceroll_core.matching.hyperparameters import Hyperparameters, ThumbnailLoader
from faceroll_core.matching.validation import MIN_OBJECTIVE_GAIN, Validation, validate_gallery

SEARCH_SPACE: dict[str, tuple[Any, ...]] = {
    "regularisation": (0.003, 0.03, 0.3),
    "sigma": (1.0, 4.0, 12.0),
    "neighbours": (1, 3, 5),
    "max_landmarks": (256, 512, 768),
}


@dataclass(frozen=True)
class Trial:
    hyperparameters: Hyperparameters
    validation: Validation


def search_hyperparameters(
    gallery: GalleryView,
    current: Hyperparameters,
    method: str,
    priors: ImpostorPriors,
    load_thumbnails: ThumbnailLoader,
) -> Iterator[tuple[float, Trial]]:
    """Yield the completed fraction and the best trial so far, starting with that of `current`."""

    def run_trial(hyperparameters: Hyperparameters) -> Trial:
        validation = validate_gallery(gallery, hyperparameters, priors, load_thumbnails)
        return Trial(hyperparameters, validation)

    best = run_trial(current)
    yield 0.0, best
    if method != current.method:
        best = run_trial(replace(current, method=method))
        yield 0.0, best
    if method != "iknda":  # the batch methods have fixed hyperparameters
        return
    sample_count = len(gallery.get_live_rows())
    changes = [
        {name: value}
        for name, values in SEARCH_SPACE.items()
        for value in values
        if value != getattr(current, name)
        and (name != "max_landmarks" or sample_count > min(values))
    ]
    for completed_count, change in enumerate(changes, 1):
        trial = run_trial(replace(best.hyperparameters, **change))
        if trial.validation.objective > best.validation.objective + MIN_OBJECTIVE_GAIN:
            best = trial
        yield completed_count / len(changes), best
