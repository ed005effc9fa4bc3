"""Refit the bundled GOM reduction on the background half of LFW.

python -m scripts.fit_pca LFW [OUTPUT]
"""

import sys
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
import scipy.linalg

from faceroll_core.embedding.gom import BLOCK_COUNT, DESCRIPTOR_SHAPE, GRID_SIDE, Gom
from faceroll_core.embedding.gom_extractor import normalize_inner_face
from faceroll_core.embedding.pca import BUNDLED_PCA_PATH, GomPca, reduce_blocks
from faceroll_core.model_registry import load_classic_profile
from faceroll_core.pipeline import FacePipeline
from scripts.chip_augmentation import augment_chip
from scripts.lfw_chips import iter_lfw_chips

DIMENSIONS = 800
# Components kept per block of each Gabor image. Magnitudes and fine scales discriminate best.
BLOCK_RANKS = np.array(
    [  # magnitude, phase, real, imaginary
        [52, 18, 18, 18],
        [52, 12, 14, 14],
        [40, 4, 6, 6],
        [24, 2, 2, 2],
        [14, 2, 2, 2],
    ]
).ravel()
VIEW_COUNT = 8  # per image: the original, its mirror image, and augmentations of both
AUGMENTATION_WEIGHT = 4.0  # of the within-image scatter, relative to the within-person scatter
RIDGE = 1.0  # added to a within-person scatter, in units of its mean variance
MIN_TAPER_WEIGHT = 0.25  # applied to the covariance between distant blocks
CAPPED_AXIS_COUNT = 30  # leading axes whose variance is capped at that of the next one


def fit_gom_pca(people):
    """Fit both stages on `people`, which holds a list of grayscale chips per person."""
    gom, rng = Gom(), np.random.default_rng(0)

    def compute_descriptors(views):
        return np.array([gom(normalize_inner_face(view)) for view in views])

    bases = fit_block_bases(
        compute_descriptors(
            view for chip in chips[:3] for view in (chip, augment_chip(chip[:, ::-1], rng))
        )
        for chips in people
        if len(chips) > 1
    )

    def reduce_views(chip):
        return [
            reduce_blocks(descriptor, bases)
            for descriptor in compute_descriptors(create_views(chip, rng))
        ]

    reduced = [np.array([reduce_views(chip) for chip in chips]) for chips in people]
    return GomPca.from_float_axes(bases, *fit_axes(reduced))


def create_views(chip, rng):
    pair = [chip, chip[:, ::-1]]
    return pair + [augment_chip(pair[view % 2], rng) for view in range(VIEW_COUNT - 2)]


def fit_block_bases(people):
    """Return a (length, rank) basis per Gabor image, from (views, 163,840) per person."""
    length = DESCRIPTOR_SHAPE[-2] * DESCRIPTOR_SHAPE[-1]
    within = np.zeros((len(BLOCK_RANKS), length, length), np.float32)
    means, degrees_of_freedom = [], 0
    for views in people:
        within += compute_block_scatter(views)
        means.append(views.mean(axis=0))
        degrees_of_freedom += len(views) - 1
    between = compute_block_scatter(np.array(means)) / len(means)
    return [
        fit_whitened_axes(between[image], within[image] / degrees_of_freedom, rank)[1]
        for image, rank in enumerate(BLOCK_RANKS)
    ]


def compute_block_scatter(descriptors):
    """Sum the scatter of each block of (n, 163,840) `descriptors`: (images, length, length)."""
    centered = (descriptors - descriptors.mean(axis=0)).reshape(
        len(descriptors), len(BLOCK_RANKS), BLOCK_COUNT, -1
    )
    rows = centered.swapaxes(0, 1).reshape(len(BLOCK_RANKS), len(descriptors) * BLOCK_COUNT, -1)
    return rows.mT @ rows


def fit_axes(people):
    """Return the (n,) mean and (DIMENSIONS, n) axes, from (images, views, n) per person."""
    image_means = [views.mean(axis=1) for views in people]
    means = np.array([person.mean(axis=0) for person in image_means])
    mean = means.mean(axis=0)
    view_residuals = np.concatenate([views - views.mean(axis=1, keepdims=True) for views in people])
    view_residuals = view_residuals.reshape(-1, len(mean))
    image_residuals = np.concatenate([person - person.mean(axis=0) for person in image_means])
    within = AUGMENTATION_WEIGHT * view_residuals.T @ view_residuals / len(view_residuals)
    within += image_residuals.T @ image_residuals / (len(image_residuals) - len(people))
    # A person's mean is more reliable the more images it averages.
    person_weights = np.array(
        [len(person) / (len(person) + 1) for person in image_means], np.float32
    )
    between = (means - mean).T * person_weights @ (means - mean)
    taper = build_block_taper()
    variances, axes = fit_whitened_axes(between * taper, within * taper, DIMENSIONS)
    # The leading axes capture traits that many people share, and would raise impostor scores.
    return mean, (axes * np.minimum(1, np.sqrt(variances[CAPPED_AXIS_COUNT] / variances))).T


def build_block_taper():
    """Return (n, n) weights that shrink distant covariances, which the sample estimates poorly.

    A block is treated as adjacent to its mirror image, since faces are nearly symmetric.
    """
    blocks = np.concatenate([np.repeat(np.arange(BLOCK_COUNT), rank) for rank in BLOCK_RANKS])
    row, column = np.divmod(np.arange(BLOCK_COUNT), GRID_SIDE)
    column = np.minimum(column, GRID_SIDE - 1 - column)
    proximity = np.exp(-((row[:, None] - row) ** 2 + (column[:, None] - column) ** 2) / 1.5)
    weights = MIN_TAPER_WEIGHT + (1 - MIN_TAPER_WEIGHT) * proximity
    return weights.astype(np.float32)[np.ix_(blocks, blocks)]


def fit_whitened_axes(between, within, axis_count):
    """Return the leading eigenvalues and column eigenvectors of `between` against `within`."""
    size = len(within)
    within = within + RIDGE * within.diagonal().mean() * np.eye(size, dtype=np.float32)
    variances, axes = scipy.linalg.eigh(
        between, within, subset_by_index=(size - axis_count, size - 1)
    )
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axis_count)])
    return variances[::-1], np.ascontiguousarray(axes[:, ::-1])


def load_background_people(lfw_directory):
    chips = iter_lfw_chips(lfw_directory, FacePipeline(load_classic_profile()), background=True)
    return [
        [cv2.cvtColor(chip.pixels, cv2.COLOR_BGR2GRAY) for _, chip in pairs]
        for _, pairs in groupby(chips, key=lambda pair: pair[0])
    ]


if __name__ == "__main__":
    output_path = Path(sys.argv[2]) if sys.argv[2:] else BUNDLED_PCA_PATH
    fit_gom_pca(load_background_people(Path(sys.argv[1]))).save(output_path)
