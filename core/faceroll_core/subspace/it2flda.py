"""Interval type-2 fuzzy linear discriminant analysis (IT2FLDA): PCA, IT2FCM, then Fisher.

The defaults differ from the paper in two ways. The paper keeps N − C principal components and
inverts S_W there, which leaves no component with one sample per class and amplifies low-variance
directions; here S_W gets a ridge. The paper also iterates IT2FCM to convergence. In high
dimensions the nearest centers are almost equidistant, so each iteration mixes the classes further;
here it runs once.
"""

from functools import partial

import numpy as np

from faceroll_core.arrays import FloatArray, IntArray
from faceroll_core.jit import compile_kernel
from faceroll_core.subspace.distances import compute_squared_distances, compute_squared_norms
from faceroll_core.subspace.fuzzy import (
    FUZZIFIERS,
    NEAREST_CENTER_COUNT,
    Partition,
    Partitioner,
    compute_crisp_partition,
    compute_interval_memberships,
    encode_labels,
    solve_fisher_directions,
)
from faceroll_core.subspace.linear import LinearProjection, fit_pca

PCA_COMPONENTS = 200
REGULARIZATION = 0.3  # β, as a fraction of the mean diagonal of S_W
CENTER_EXPONENT = sum(FUZZIFIERS) / 2  # p
MAX_ITERATIONS = 50  # IT2FCM can oscillate when a sample's nearest centers keep changing
CONVERGENCE_TOLERANCE = 1e-3  # RMS step of the centers, relative to the samples' std
INITIAL_SWITCH_FRACTION = 1 / 2.4  # the enhanced Karnik-Mendel algorithm's initial switch point


def compute_it2fcm_partition(
    class_indices: IntArray,
    vectors: FloatArray,
    nearest_count: int = NEAREST_CENTER_COUNT,
    max_iterations: int = MAX_ITERATIONS,
) -> Partition:
    """Run supervised interval type-2 fuzzy c-means on (n, D) vectors (Eq. 10–16)."""
    centers = compute_crisp_partition(class_indices, vectors).centers
    variance = vectors.var(axis=0).sum()
    for _ in range(max_iterations):
        distances = compute_squared_distances(vectors, centers, compute_squared_norms(centers))
        lower, upper = compute_interval_memberships(distances, nearest_count)
        swap_largest_membership(lower, upper, class_indices)
        previous, centers = centers, _compute_centers(vectors, lower, upper)
        if compute_squared_norms(centers - previous).mean() <= CONVERGENCE_TOLERANCE**2 * variance:
            break
    return Partition((lower + upper) / 2, centers)


DEFAULT_PARTITIONER = partial(compute_it2fcm_partition, max_iterations=1)


def fit_it2flda(
    labels: IntArray,
    vectors: FloatArray,
    components: int = PCA_COMPONENTS,
    regularization: float = REGULARIZATION,
    partition: Partitioner = DEFAULT_PARTITIONER,
) -> LinearProjection:
    """Fit at most C − 1 discriminants to (n, D) vectors (Eq. 17–27).

    A crisp `partition` gives LDA, and a fuzzy k-NN one gives FLDA.
    """
    class_indices = encode_labels(labels, vectors)
    pca = fit_pca(vectors, components)
    scores = pca.transform(vectors).astype(np.float64)
    count = int(class_indices.max())
    directions = solve_fisher_directions(
        class_indices, scores, partition(class_indices, scores), regularization, count
    )
    return pca.compose_with(directions)


def swap_largest_membership(lower: FloatArray, upper: FloatArray, class_indices: IntArray) -> None:
    """Swap each sample's largest membership with that of its labeled class, in place."""
    rows = np.arange(len(class_indices))
    labeled, largest = (rows, class_indices), (rows, upper.argmax(axis=1))
    for memberships in (lower, upper):
        memberships[labeled], memberships[largest] = memberships[largest], memberships[labeled]


def compute_centroid_bounds(
    values: FloatArray, lower: FloatArray, upper: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the (D,) minimum and maximum weighted means of (m, D) `values` (Karnik-Mendel).

    The (m,) weight intervals satisfy 0 ≤ lower ≤ upper, with at least one positive lower bound.
    The minimum gives the upper weights to the values below a switch point and the lower weights
    to the rest. The maximum is the same search on the negated values.
    """
    columns = np.ascontiguousarray(values.T, np.float64)
    ascending = np.argsort(columns, axis=1)
    descending = np.ascontiguousarray(ascending[:, ::-1])
    minimums = _minimize_weighted_means(columns, ascending, lower, upper)
    return minimums, -_minimize_weighted_means(-columns, descending, lower, upper)


def _compute_centers(vectors: FloatArray, lower: FloatArray, upper: FloatArray) -> FloatArray:
    """Return the (C, D) midpoints of the classes' centroid intervals."""
    centers = np.empty((upper.shape[1], vectors.shape[1]))
    for column in range(len(centers)):
        rows = np.flatnonzero(upper[:, column])
        weights = lower[rows, column] ** CENTER_EXPONENT, upper[rows, column] ** CENTER_EXPONENT
        minimums, maximums = compute_centroid_bounds(vectors[rows], *weights)
        centers[column] = (minimums + maximums) / 2
    return centers


@compile_kernel()
def _minimize_weighted_means(
    columns: FloatArray, orders: IntArray, lower: FloatArray, upper: FloatArray
) -> FloatArray:
    count = len(lower)
    means = np.empty(len(columns))
    for column in range(len(columns)):
        values, order = columns[column], orders[column]
        switch = round(count * INITIAL_SWITCH_FRACTION)
        weighted_sum = total_weight = 0.0
        for index in range(count):
            weight = upper[order[index]] if index < switch else lower[order[index]]
            weighted_sum += weight * values[order[index]]
            total_weight += weight
        for _ in range(count + 1):  # bounded, since rounding can make `switch` oscillate on ties
            mean, previous_switch = weighted_sum / total_weight, switch
            # Only the weights between the old switch point and the new one change.
            while switch < count and values[order[switch]] < mean:
                delta = upper[order[switch]] - lower[order[switch]]
                weighted_sum += delta * values[order[switch]]
                total_weight += delta
                switch += 1
            while switch > 1 and values[order[switch - 1]] > mean:
                switch -= 1
                delta = upper[order[switch]] - lower[order[switch]]
                weighted_sum -= delta * values[order[switch]]
                total_weight -= delta
            if switch == previous_switch:
                break
        means[column] = weighted_sum / total_weight
    return means
