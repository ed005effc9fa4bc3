"""Random train and test splits. They depend only on the labels and the seed, not on the method."""

from collections.abc import Iterator

import numpy as np

from faceroll_core.arrays import BoolArray, IntArray

IMPOSTOR_FRACTION = 1 / 3


def generate_closed_set_splits(
    labels: IntArray, train_size: int, split_count: int, seed: int = 0
) -> Iterator[BoolArray]:
    """Yield (n,) masks of `train_size` training samples per person."""
    rng = np.random.default_rng(seed)
    for _ in range(split_count):
        yield _sample_per_class(labels, train_size, rng)


def generate_open_set_splits(
    labels: IntArray, train_size: int, split_count: int, seed: int = 0
) -> Iterator[tuple[BoolArray, BoolArray]]:
    """Yield (n,) masks of the enrolled samples and of the impostors' samples.

    People with at most `train_size` samples have no mated probe, so they are always impostors.
    Others are added at random until IMPOSTOR_FRACTION of all people are impostors.
    """
    rng = np.random.default_rng(seed)
    classes, class_sizes = np.unique(labels, return_counts=True)
    enrolled_count = len(classes) - max(1, round(IMPOSTOR_FRACTION * len(classes)))
    for _ in range(split_count):
        enrolled_classes = rng.permutation(classes[class_sizes > train_size])[:enrolled_count]
        is_mated = np.isin(labels, enrolled_classes)
        yield is_mated & _sample_per_class(labels, train_size, rng), ~is_mated


def _sample_per_class(labels: IntArray, count: int, rng: np.random.Generator) -> BoolArray:
    order = np.lexsort((rng.random(len(labels)), labels))
    index_in_class = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return (index_in_class < count)[np.argsort(order)]
