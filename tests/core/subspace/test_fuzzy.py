from itertools import product

import numpy as np
import pytest
from scipy.linalg import eigh, subspace_angles
from scipy.spatial.distance import cdist
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from faceroll_core.subspace.f2dlda import fit_f2dlda
from faceroll_core.subspace.fuzzy import (
    compute_crisp_partition,
    compute_interval_memberships,
    compute_knn_memberships,
)
from faceroll_core.subspace.it2flda import (
    compute_centroid_bounds,
    compute_it2fcm_partition,
    fit_it2flda,
    swap_largest_membership,
)


def generate_clusters(class_count, shape, seed=0, separation=2.0):
    """Return class indices and samples, with unequal class sizes and correlated noise."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(class_count), rng.integers(8, 20, class_count))
    noise = rng.normal(size=(len(labels), *shape)) @ rng.normal(size=shape[-1:] * 2)
    return labels, separation * rng.normal(size=(class_count, *shape))[labels] + noise


def generate_intervals(seed, max_count):
    rng = np.random.default_rng(seed)
    count = rng.integers(1, max_count)
    values = rng.normal(size=(count, 4)).round(seed % 3)  # rounding creates ties
    upper = rng.random(count) + 0.01
    lower = upper * rng.choice([0, 1e-6, 0.3, 1], count)
    lower[0] = upper[0] / 2
    return values, lower, upper


def test_karnik_mendel_equals_brute_force_over_switch_points():
    for seed in range(150):
        values, lower, upper = generate_intervals(seed, 60)
        bounds = np.transpose(compute_centroid_bounds(values, lower, upper))
        for column, actual in zip(values.T, bounds, strict=True):
            is_below_switch = np.argsort(np.argsort(column)) < np.arange(len(column) + 1)[:, None]
            weights = np.where(np.vstack([is_below_switch, ~is_below_switch]), upper, lower)
            means = weights @ column / weights.sum(axis=1)
            np.testing.assert_allclose(actual, [means.min(), means.max()], atol=1e-10)


def test_karnik_mendel_equals_brute_force_over_all_weight_bounds():
    for seed in range(30):
        values, lower, upper = generate_intervals(seed, 9)
        weights = np.array(list(product(*zip(lower, upper, strict=True))))
        means = weights @ values / weights.sum(axis=1, keepdims=True)
        expected = means.min(axis=0), means.max(axis=0)
        np.testing.assert_allclose(
            compute_centroid_bounds(values, lower, upper), expected, atol=1e-10
        )


def test_interval_memberships_follow_the_paper_for_the_nearest_centers():
    distances = np.array([3.0, 9, 1, 2, 4])
    nearest = distances[[0, 2, 3, 4]]
    expected = [[1 / ((d / nearest) ** (2 / (p - 1))).sum() for d in nearest] for p in (1.5, 2.5)]
    lower, upper = compute_interval_memberships(distances[None] ** 2)
    np.testing.assert_allclose(lower[0], np.insert(np.min(expected, axis=0), 1, 0))
    np.testing.assert_allclose(upper[0], np.insert(np.max(expected, axis=0), 1, 0))


@pytest.mark.filterwarnings("error")
def test_centers_at_zero_distance_get_equal_memberships():
    for bound in compute_interval_memberships(
        np.array([[0, 5, 0], [0, 0, 0], [7, 0, 1e30]], np.float32)
    ):
        np.testing.assert_allclose(bound, [[0.5, 0, 0.5], [1 / 3] * 3, [0, 1, 0]], atol=1e-12)


def test_membership_swap_applies_to_a_label_outside_the_nearest_centers():
    lower, upper = np.array([[0.6, 0.1, 0]] * 2), np.array([[0.9, 0.4, 0]] * 2)
    swap_largest_membership(lower, upper, np.array([2, 0]))
    assert lower.tolist() == [[0, 0.1, 0.6], [0.6, 0.1, 0]]
    assert upper.tolist() == [[0, 0.4, 0.9], [0.9, 0.4, 0]]


def test_fuzzy_knn_memberships_count_neighbor_votes():
    actual = compute_knn_memberships(np.array([0, 0, 1, 1]), np.array([[0.0], [1], [3], [9]]), 2)
    np.testing.assert_allclose(
        actual, [[0.755, 0.245], [0.755, 0.245], [0.49, 0.51], [0.245, 0.755]]
    )


def test_it2fcm_converges_to_a_fixed_point():
    labels, vectors = generate_clusters(6, (3,), separation=4)
    memberships, centers = compute_it2fcm_partition(labels, vectors)
    assert (memberships.argmax(axis=1) == labels).all()
    lower, upper = compute_interval_memberships(cdist(vectors, centers, "sqeuclidean"))
    swap_largest_membership(lower, upper, labels)
    bounds = [
        compute_centroid_bounds(vectors, lower[:, c] ** 2, upper[:, c] ** 2) for c in range(6)
    ]
    np.testing.assert_allclose(np.mean(bounds, axis=1), centers, atol=0.02)
    assert (
        abs(centers - compute_it2fcm_partition(labels, vectors, max_iterations=1).centers).max()
        > 0.02
    )


@pytest.mark.parametrize("seed", range(3))
def test_crisp_memberships_give_the_lda_subspace_of_scikit_learn(seed):
    labels, vectors = generate_clusters(5, (9,), seed)
    expected = LinearDiscriminantAnalysis(solver="eigen").fit(vectors, labels).scalings_
    actual = fit_it2flda(
        labels, vectors, regularization=0, partition=compute_crisp_partition
    ).weights
    assert actual.shape == (9, 4)
    for count in range(1, 5):
        assert subspace_angles(actual[:, :count], expected[:, :count]).max() < 1e-5


def test_f2dlda_solves_the_eigenproblem_of_the_paper():
    labels, images = generate_clusters(4, (5, 7), separation=0.7)
    memberships = compute_knn_memberships(labels, images.reshape(len(images), -1))
    within, between = np.zeros((2, 7, 7))
    for c in range(4):
        center = np.average(images, axis=0, weights=memberships[:, c])
        offset = center - images.mean(axis=0)
        for j, image in enumerate(images):
            between += memberships[j, c] ** 2 * offset.T @ offset
            within += (
                (labels[j] == c) * memberships[j, c] ** 2 * (image - center).T @ (image - center)
            )
    expected = eigh(between, within + 1e-3 * within.diagonal().mean() * np.eye(7))[1][:, -4:]
    projection = fit_f2dlda(labels, images)
    assert subspace_angles(projection.weights, expected).max() < 1e-5
    features = (images[0] - images.mean(axis=0)) @ projection.weights
    np.testing.assert_allclose(
        projection.transform(images[:1].reshape(1, -1))[0], features.ravel(), atol=1e-5
    )
