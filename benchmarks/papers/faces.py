"""The papers' closed-set identification experiments on ORL, Yale and UMIST."""

import json
import subprocess
import time
from functools import cache, partial

import numpy as np

from benchmarks.harness import measure_cpu_ms, measure_median_cpu_ms, print_header, print_row
from benchmarks.images import load_image
from benchmarks.papers import SPLIT_COUNT, format_percentage
from benchmarks.services import FACEROLL_COMMAND
from faceroll.transfer.directories import list_photos
from faceroll_core.evaluation.closed_set import measure_accuracy
from faceroll_core.evaluation.features import FEATURES, to_gray
from faceroll_core.evaluation.methods import (
    METHODS,
    Nonparametric,
    build_pca_method,
    fit_flda,
    fit_giltsa,
    fit_lda,
    remove_regularization,
)
from faceroll_core.evaluation.splits import generate_closed_set_splits
from faceroll_core.subspace.iknda import Iknda
from faceroll_core.subspace.it2flda import compute_it2fcm_partition, fit_it2flda
from faceroll_core.subspace.linear import fit_pca

MAX_EVALUATION_S = 60
# Data set, method, features, training photos per person, minimum accuracy.
TARGETS = (
    ("orl", "it2flda", "pixels", 5, 0.9345),
    ("yale", "it2flda", "gom", 5, 0.9733),
    ("orl", "f2dlda", "pixels", 5, 0.93),
    ("orl", "giltsa", "pixels", 3, 0.75),
    ("orl", "iknda", "gom", 5, 0.97),
    ("umist", "iknda", "gom", 5, 0.90),
)

# The IT2FLDA paper's three methods, without this project's changes.
PUBLISHED_FISHER_FITS = {
    "it2flda": partial(fit_it2flda, partition=compute_it2fcm_partition),
    "flda": fit_flda,
    "lda": fit_lda,
}
NOISE_DENSITY = 0.1
# (data set, noise density) -> published accuracy of each of PUBLISHED_FISHER_FITS.
IT2FLDA_PUBLISHED_ACCURACY = {
    ("orl", 0): (93.45, 92.05, 91.35),
    ("yale", 0): (97.33, 96.88, 95.33),
    ("yale", NOISE_DENSITY): (93.05, 90.66, 89.16),
}

IKNDA_DATASETS = ("orl", "yale", "umist")
IKNDA_METHODS = ("iknda", "knda", "kfd", "nda", "lda", "none")
IKNDA_UPDATE_COUNT = 40
F2DLDA_METHODS = ("f2dlda", "2dlda", "fisherface", "none")

# The paper's k and d, and an F_d within the range that it reports as best.
GILTSA_SETTINGS = {
    "orl": {},
    "yale": {"neighbor_count": 11, "tangent_dimensions": 4, "dimensions": 24},
}
GILTSA_KNN_NEIGHBOR_COUNT = 8  # k of the paper's k-NN classifier
GILTSA_PUBLISHED_ACCURACY = {("orl", 3): 75, ("yale", 3): 65, ("yale", 5): 90}


@cache
def load_gray_images(resources, dataset_name):
    """Return the integer labels and the images, in the order that `faceroll evaluate` uses."""
    photos = list_photos(resources.require_path(dataset_name)).photos
    labels = np.unique([photo.name for photo in photos], return_inverse=True)[1]
    return labels, [to_gray(load_image(photo.path)) for photo in photos]


@cache
def load_features(resources, dataset_name, feature_name):
    """Return the labels and the (n, H, W) feature matrices."""
    labels, images = load_gray_images(resources, dataset_name)
    return labels, np.array([FEATURES[feature_name](image) for image in images])


def format_accuracy(method, labels, matrices, training_count, **classifier_options):
    """Measure and format the accuracy on the splits that `faceroll evaluate` uses."""
    return format_percentage(
        [
            measure_accuracy(method, labels, matrices, training_mask, **classifier_options)
            for training_mask in generate_closed_set_splits(labels, training_count, SPLIT_COUNT)
        ]
    )


def report_targets(resources):
    """Run `faceroll evaluate` for each of TARGETS. Return the titles of those that it misses."""
    print_header("Data set, method, features, photos", "Target", "Measured", "Held out", "Time, s")
    missed_titles = []
    for dataset_name, method_name, feature_name, training_count, min_accuracy in TARGETS:
        command = [
            *FACEROLL_COMMAND,
            *("evaluate", resources.require_path(dataset_name), "--json"),
            *("--method", method_name, "--features", feature_name, "--train", str(training_count)),
        ]
        start = time.monotonic()
        report = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        duration_s = time.monotonic() - start
        labels, matrices = load_features(resources, dataset_name, feature_name)
        held_out = np.isin(labels, np.unique(labels)[1::2])  # settings were tuned on the others
        title = f"{dataset_name}, {method_name}, {feature_name}, {training_count}"
        print_row(
            title,
            f"{100 * min_accuracy:.2f}",
            format_percentage(report["figures"]["accuracy"]["splits"]),
            format_accuracy(
                METHODS[method_name], labels[held_out], matrices[held_out], training_count
            ),
            f"{duration_s:.0f}",
        )
        if report["mean"] < min_accuracy or duration_s > MAX_EVALUATION_S:
            missed_titles.append(title)
    return missed_titles


def add_salt_and_pepper_noise(image, density, rng):
    draws = rng.random(image.shape, np.float32)
    return np.where(draws < density, np.uint8(255) * (draws < density / 2), image)


def create_trials(resources, dataset_name, feature_name, noise_density):
    """Return (labels, matrices, training mask) for each split, with independent noise."""
    labels, images = load_gray_images(resources, dataset_name)
    rng = np.random.default_rng(0)

    def extract_matrices():
        if not noise_density:
            return load_features(resources, dataset_name, feature_name)[1]
        noisy_images = (add_salt_and_pepper_noise(image, noise_density, rng) for image in images)
        return np.array([FEATURES[feature_name](image) for image in noisy_images])

    return [
        (labels, extract_matrices(), training_mask)
        for training_mask in generate_closed_set_splits(labels, 5, SPLIT_COUNT)
    ]


def report_it2flda(resources):
    """Rerun IT2FLDA's Tables 2, 3 and 6: ORL, Yale and noisy Yale, with five training photos."""
    print_header(
        "Data set",
        "Method",
        "Paper",
        *("As published", "faceroll", "As published, GOM", "faceroll, GOM"),
    )
    for (dataset_name, noise_density), accuracies in IT2FLDA_PUBLISHED_ACCURACY.items():
        trial_sets = [
            create_trials(resources, dataset_name, feature_name, noise_density)
            for feature_name in ("pixels", "gom")
        ]
        title = f"noisy {dataset_name}" if noise_density else dataset_name
        for (name, fit), accuracy in zip(PUBLISHED_FISHER_FITS.items(), accuracies, strict=True):
            variants = (build_pca_method(remove_regularization(fit)), False), (METHODS[name], True)
            cells = [
                format_percentage(
                    [measure_accuracy(method, *trial, use_cosine=use_cosine) for trial in trials]
                )
                for trials in trial_sets
                for method, use_cosine in variants
            ]
            print_row(title, name, accuracy, *cells)


def measure_iknda_times(labels, vectors):
    """Return the median CPU time in ms of one incremental update, and of the batch fit."""
    vectors = fit_pca(vectors, 100).transform(vectors)
    settings = Nonparametric().build_settings(labels, vectors)
    ids = np.random.default_rng(0).permutation(len(labels))
    initial_ids, added_ids = ids[:-IKNDA_UPDATE_COUNT], ids[-IKNDA_UPDATE_COUNT:]
    model = Iknda.fit(settings, initial_ids, labels[initial_ids], vectors[initial_ids])
    update_times_ms = [measure_cpu_ms(model.add, id, labels[id], vectors[id]) for id in added_ids]
    batch_ms = measure_median_cpu_ms(Iknda.fit, settings, ids, labels[ids], vectors[ids])
    return np.median(update_times_ms), batch_ms


def report_iknda(resources):
    """Rerun IKNDA's face experiments: accuracy on GOM, and update time against the batch fit."""
    datasets = {name: load_features(resources, name, "gom") for name in IKNDA_DATASETS}
    print_header("Data set", *IKNDA_METHODS)
    for name, features in datasets.items():
        cells = (format_accuracy(METHODS[method], *features, 5) for method in IKNDA_METHODS)
        print_row(name, *cells)
    print_header("Data set", "Photos", "One update, ms", "Batch fit, ms", "Ratio")
    for name, (labels, matrices) in datasets.items():
        update_ms, batch_ms = measure_iknda_times(labels, matrices.reshape(len(labels), -1))
        ratio = batch_ms / update_ms
        print_row(name, len(labels), f"{update_ms:.1f}", f"{batch_ms:.1f}", f"{ratio:.0f}")


def report_f2dlda(resources):
    """Rerun F2DLDA's Table 1: ORL with 4, 5 and 6 training photos, by Euclidean 1-NN."""
    print_header("Photos", *F2DLDA_METHODS)
    features = load_features(resources, "orl", "pixels")
    for training_count in (4, 5, 6):
        cells = (
            format_accuracy(METHODS[name], *features, training_count, use_cosine=False)
            for name in F2DLDA_METHODS
        )
        print_row(training_count, *cells)


def report_giltsa(resources):
    """Rerun GILTSA's ORL and Yale experiments, with the paper's 8-NN classifier and with 1-NN."""
    print_header("Data set", "Photos", "k", "Paper", "giltsa", "gltsa", "pca", "none")
    for name, settings in GILTSA_SETTINGS.items():
        features = load_features(resources, name, "pixels")
        methods = [
            build_pca_method(partial(fit_giltsa, **settings)),
            build_pca_method(partial(fit_giltsa, **settings, center_on_mean=True)),
            METHODS["pca"],
            METHODS["none"],
        ]
        for training_count in (3, 5):
            published = GILTSA_PUBLISHED_ACCURACY.get((name, training_count), "")
            for neighbor_count, accuracy in ((GILTSA_KNN_NEIGHBOR_COUNT, published), (1, "")):
                cells = (
                    format_accuracy(
                        method,
                        *features,
                        training_count,
                        use_cosine=False,
                        neighbor_count=neighbor_count,
                    )
                    for method in methods
                )
                print_row(name, training_count, neighbor_count, accuracy, *cells)
