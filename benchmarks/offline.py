"""Runs the open-set protocol in this process, embedding each photo once for all splits."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.images import load_image
from benchmarks.protocol import ProbeResult, Rates, Split, average_rates, compute_rates
from faceroll_core.evaluation.open_set import ProbeFeatures, extract_probe_features, train_matcher
from faceroll_core.matching.calibration import DEFAULT_FPIR, ImpostorPriors
from faceroll_core.pipeline import FacePipeline


@cache
def load_features(pipeline: FacePipeline, photo: Path, whole: bool = False) -> ProbeFeatures | None:
    return extract_probe_features(load_image(photo), pipeline, whole=whole)


def measure_mean_rates(
    pipeline: FacePipeline,
    splits: Sequence[Split],
    *,
    priors: ImpostorPriors | None = None,
    uses_reranker: bool = True,
    whole: bool = False,
    is_included: Callable[[int, Path], bool] = lambda *_: True,
) -> Rates:
    """Average over `splits`, on the probes for which `is_included(split_index, photo)` is true."""

    def measure_split(index: int, split: Split) -> Rates:
        enrolled = [
            (name, features)
            for name, photo in split.gallery
            if (features := load_features(pipeline, photo, whole))
        ]
        names, labels = np.unique([name for name, _ in enrolled], return_inverse=True)
        matcher = train_matcher(
            labels,
            [features for _, features in enrolled],
            priors or pipeline.profile.priors,
            uses_reranker=uses_reranker,
        )

        def search_probe(photo: Path) -> ProbeResult:
            if not (features := load_features(pipeline, photo, whole)):
                return ProbeResult(photo)
            [result] = matcher.identify(features.to_probes(), DEFAULT_FPIR)
            is_match = result.decision == "match"
            return ProbeResult(photo, names[result.labels[0]], result.scores[0], is_match)

        mated, impostors = (
            [search_probe(photo) for photo in probes if is_included(index, photo)]
            for probes in (split.mated_probes, split.impostor_probes)
        )
        return compute_rates(mated, impostors)

    return average_rates(measure_split(index, split) for index, split in enumerate(splits))
