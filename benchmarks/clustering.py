"""Measure the pairwise precision and recall of clustering, and its cost on 15,000 faces.

The constants were chosen on the background half of LFW and the even-indexed people of FG-NET and
Bollywood. This measures the other people, with the background refitted without them.
"""

import random
import re
import time
import tracemalloc
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics.cluster import pair_confusion_matrix
from threadpoolctl import threadpool_limits

from benchmarks.harness import (
    LFW_HELD_OUT,
    Resources,
    create_parser,
    parse_arguments,
    print_header,
    print_row,
)
from benchmarks.images import list_photos
from benchmarks.offline import load_features
from benchmarks.populations import CHILD_PATTERN
from faceroll_core.arrays import IntArray, l2_normalize
from faceroll_core.matching.calibration import ImpostorPriors
from faceroll_core.matching.clustering import NO_CLUSTER, Clusters, assign_face, cluster_faces
from faceroll_core.model_registry import DEFAULT_PROFILE
from faceroll_core.pipeline import FacePipeline
from scripts.fit_background import embed_populations, fit_background

LFW_PHOTO_COUNT = 1500
ADULT_PHOTO_COUNT = 300  # beside a minority population
SCALE_FACE_COUNT = 15_000
MATED_COSINE_RANGE = (0.45, 0.8)  # of the synthetic faces


class PairwiseMetrics(NamedTuple):
    precision: float  # fraction of the pairs in one cluster that are one person
    recall: float  # fraction of the pairs of one person that are in one cluster


def compute_pairwise_metrics(identities: np.ndarray, labels: IntArray) -> PairwiseMetrics:
    """NO_CLUSTER, in either argument, is a class of one."""

    def separate_unclustered(values: np.ndarray) -> np.ndarray:
        indices = np.unique(values, return_inverse=True)[1]
        return np.where(values == NO_CLUSTER, -1 - np.arange(len(values)), indices)

    (_, false_positives), (false_negatives, true_positives) = pair_confusion_matrix(
        separate_unclustered(identities), separate_unclustered(labels)
    ).tolist()
    return PairwiseMetrics(
        true_positives / max(1, true_positives + false_positives),
        true_positives / max(1, true_positives + false_negatives),
    )


def assign_incrementally(faces: Clusters, priors: ImpostorPriors) -> IntArray:
    """Assign `faces` one at a time in a random order, never merging two clusters."""
    order = np.random.default_rng(0).permutation(len(faces))
    labels = np.zeros(len(faces), np.int64)
    for count, row in enumerate(order[1:], start=1):
        clusters = faces[order[:count]].merge_by_label(labels[order[:count]])
        index = assign_face(faces[[row]], clusters, priors)
        labels[row] = len(clusters) if index is None else index
    return labels


def report_accuracy(resources: Resources, pipeline: FacePipeline) -> None:
    def print_metrics(
        label: str, photos: Sequence[Path], priors: ImpostorPriors, others: Sequence[Path] = ()
    ) -> None:
        """Cluster `photos` with `others`, and score the pairs that include one of `photos`."""
        features = {p: f for p in [*photos, *others] if (f := load_features(pipeline, p))}
        _, templates, penalties = map(np.array, zip(*features.values(), strict=True))
        faces = Clusters.from_faces(templates, penalties, priors)
        identities = np.array([photo.parent.name for photo in features])
        is_measured = np.isin(identities, [photo.parent.name for photo in photos])
        cells = []
        for labels in (
            cluster_faces(faces, np.arange(len(faces)), priors),
            assign_incrementally(faces, priors),
        ):
            is_scored = (labels != NO_CLUSTER) & np.isin(labels, labels[is_measured])
            precision, _ = compute_pairwise_metrics(identities[is_scored], labels[is_scored])
            _, recall = compute_pairwise_metrics(identities[is_measured], labels[is_measured])
            cells += [f"{100 * precision:.2f}", f"{100 * recall:.1f}"]
        print_row(label, f"{is_measured.sum()} / {len(set(identities[is_measured]))}", *cells)

    print_header("Set", "Photos / people", "Precision", "Recall", "Incremental precision", "Recall")
    people = list(resources.load_dataset(LFW_HELD_OUT).values())
    random.Random(0).shuffle(people)
    random_photos, frequent_photos = (
        [photo for photos in order for photo in photos][:LFW_PHOTO_COUNT]
        for order in (people, sorted(people, key=len, reverse=True))
    )
    bundled_priors = pipeline.profile.priors
    print_metrics("LFW, random people", random_photos, bundled_priors)
    print_metrics("LFW, the people with the most photos", frequent_photos, bundled_priors)

    populations = embed_populations(resources.data_directory, pipeline)
    adults = random_photos[:ADULT_PHOTO_COUNT]
    for population, name, pattern in (
        ("children", "fgnet", CHILD_PATTERN),
        ("bollywood", "bollywood", ""),
    ):
        half = dict(list(resources.load_dataset(name).items())[1::2])
        photos = [photo for photo in list_photos(half) if re.search(pattern, photo.name, re.I)]
        remainder = [sample for sample in populations[population] if sample[0] not in half]
        other_populations = {key: value for key, value in populations.items() if key != population}
        refitted, omitted = (
            replace(bundled_priors, background=fit_background(other_populations | samples))
            for samples in ({population: remainder}, {})
        )
        print_metrics(population, photos, refitted)
        print_metrics(f"{population}, beside adults", photos, refitted, adults)
        print_metrics(f"{population}, beside adults, if omitted", photos, omitted, adults)


def report_cost(priors: ImpostorPriors, dimensions: int) -> None:
    """Use synthetic embeddings, because no data set here has SCALE_FACE_COUNT faces."""
    print_header("People", "CPU time (s)", "Peak allocation (MB)", "Precision", "Recall")
    for person_count in (10, 1500, 7500):
        rng = np.random.default_rng(0)
        identities = np.arange(SCALE_FACE_COUNT) % person_count
        centers, noise = (
            l2_normalize(rng.standard_normal((count, dimensions), np.float32))
            for count in (person_count, SCALE_FACE_COUNT)
        )
        cosines = rng.uniform(*MATED_COSINE_RANGE, (SCALE_FACE_COUNT, 1)).astype(np.float32)
        embeddings = cosines**0.5 * centers[identities] + (1 - cosines) ** 0.5 * noise
        faces = Clusters.from_faces(embeddings, np.zeros(SCALE_FACE_COUNT), priors)
        arguments = faces, np.arange(SCALE_FACE_COUNT), priors
        start_time = time.process_time()
        labels = cluster_faces(*arguments)
        cpu_time_s = time.process_time() - start_time
        tracemalloc.start()  # in a second run, because tracing slows it
        cluster_faces(*arguments)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        metrics = (f"{100 * value:.2f}" for value in compute_pairwise_metrics(identities, labels))
        print_row(person_count, round(cpu_time_s, 1), round(peak_bytes / 1e6), *metrics)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("part", choices=("accuracy", "cost"))
    arguments, resources = parse_arguments(parser)
    threadpool_limits(1)
    pipeline = resources.create_pipeline(DEFAULT_PROFILE.name)
    if arguments.part == "accuracy":
        report_accuracy(resources, pipeline)
    else:
        report_cost(pipeline.profile.priors, pipeline.profile.extractor.dimensions)


if __name__ == "__main__":
    main()
