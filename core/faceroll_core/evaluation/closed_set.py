"""The papers' closed-set protocol: every person is enrolled, and k-NN classifies each probe."""

import numpy as np

from faceroll_core.arrays import BoolArray, FloatArray, IntArray, l2_normalize
from faceroll_core.evaluation.methods import Method
from faceroll_core.subspace.distances import (
    ROW_BATCH_SIZE,
    center_vectors,
    compute_squared_distances,
)


def measure_accuracy(
    method: Method,
    labels: IntArray,
    matrices: FloatArray,
    is_training: BoolArray,
    use_cosine: bool = True,
    neighbor_count: int = 1,
) -> float:
    """Fit `method` to the training subset of (n, H, W) `matrices`; return the test accuracy.

    A projection gives its training samples larger norms than new ones. That biases Euclidean
    distance toward the classes near the origin, but not cosine distance.
    """
    points = method(labels[is_training], matrices[is_training])(matrices)
    if use_cosine:
        points = l2_normalize(points - points[is_training].mean(axis=0))
    predictions = predict_labels(
        points[is_training], labels[is_training], points[~is_training], neighbor_count
    )
    return float(np.mean(predictions == labels[~is_training]))


def predict_labels(
    references: FloatArray, labels: IntArray, probes: FloatArray, neighbor_count: int = 1
) -> IntArray:
    """Classify (P, d) `probes` by k-NN vote of (n, d) `references`. The nearer label wins a tie."""
    origin, centered, squared_norms = center_vectors(references)
    predictions = []
    for start in range(0, len(probes), ROW_BATCH_SIZE):
        batch = probes[start : start + ROW_BATCH_SIZE] - origin
        distances = compute_squared_distances(batch, centered, squared_norms)
        votes = labels[np.argsort(distances, axis=1)[:, :neighbor_count]]
        vote_counts = (votes[:, :, None] == votes[:, None]).sum(axis=2)
        predictions.append(votes[np.arange(len(votes)), vote_counts.argmax(axis=1)])
    return np.concatenate(predictions)
