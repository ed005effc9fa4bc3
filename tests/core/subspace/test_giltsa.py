import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from faceroll_core.subspace.giltsa import Giltsa


def generate_swiss_roll(count, seed):
    """Return points on a Swiss roll and their intrinsic coordinates: arc length and height."""
    rng = np.random.default_rng(seed)
    angle = 1.5 * np.pi * np.sqrt(rng.uniform(1, 9, count))
    height = rng.uniform(0, 21, count)
    length = (angle * np.hypot(1, angle) + np.arcsinh(angle)) / 2
    points = np.column_stack([angle * np.cos(angle), height, angle * np.sin(angle)])
    return points, np.column_stack([length, height])


def append_intercept(coordinates):
    return np.column_stack([coordinates, np.ones(len(coordinates))])


def test_swiss_roll_is_unrolled_for_fitted_and_new_points():
    (points, truth), (new_points, new_truth) = (
        generate_swiss_roll(1200, 0),
        generate_swiss_roll(300, 1),
    )
    model = Giltsa.fit(np.arange(1200), None, points, tangent_dimensions=2, dimensions=2)
    affine = np.linalg.lstsq(append_intercept(model.coordinates), truth)[0]
    for actual, expected in [(model.coordinates, truth), (model.transform(new_points), new_truth)]:
        error = append_intercept(actual) @ affine - expected
        assert (np.sqrt((error**2).mean(axis=0)) < 0.05 * expected.std(axis=0)).all()


def test_out_of_sample_projection_is_affine_on_a_plane():
    plane = np.column_stack([np.random.default_rng(0).uniform(0, 10, (200, 2)), np.zeros(200)])
    model = Giltsa.fit(np.arange(200), None, plane, tangent_dimensions=2, dimensions=2)
    affine = np.linalg.lstsq(append_intercept(model.coordinates), plane[:, :2])[0]
    coordinates = model.transform(np.array([[5, 5, 0], [3, 7, 0.4]]))
    np.testing.assert_allclose(append_intercept(coordinates) @ affine, [[5, 5], [3, 7]], atol=0.02)


@pytest.mark.parametrize("dimensions", [35, 60])
def test_three_orl_images_per_person_reach_the_accuracy_of_the_paper(orl_pixels, dimensions):
    ids, labels, image_numbers, pixels = orl_pixels
    accuracies = []
    for seed in range(5):
        is_training = np.isin(image_numbers, np.random.default_rng(seed).permutation(10)[:3] + 1)
        model = Giltsa.fit(
            ids[is_training], labels[is_training], pixels[is_training], dimensions=dimensions
        )
        nearest = cdist(model.transform(pixels[~is_training]), model.coordinates).argmin(axis=1)
        accuracies.append(np.mean(labels[model.ids[nearest]] == labels[~is_training]))
    assert np.mean(accuracies) >= 0.75


@pytest.mark.parametrize(
    ("person_count", "images_per_person", "neighbor_count"),
    [(40, 5, 10), (10, 5, 10), (10, 10, 10), (40, 10, 6), (5, 10, 6)],
    ids=["connected", "small", "weakly connected", "many components", "few components"],
)
def test_coordinates_cluster_mated_samples_and_separate_classes(
    orl_pixels, person_count, images_per_person, neighbor_count
):
    ids, labels, image_numbers, pixels = orl_pixels
    mask = (labels <= person_count) & (image_numbers <= images_per_person)
    model = Giltsa.fit(ids[mask], labels[mask], pixels[mask], neighbor_count, dimensions=8)
    distances = pdist(model.coordinates[:, :2])
    is_mated = pdist(labels[model.ids, None]) == 0
    np.testing.assert_allclose(model.coordinates.std(axis=0), 1, atol=1e-3)
    assert np.median(distances[~is_mated]) > 1.2
    assert 0.05 < np.median(distances[is_mated]) < 0.3 * np.median(distances[~is_mated])


def test_fit_is_invariant_to_sample_order_and_a_state_round_trip(orl_pixels, round_trip_state):
    ids, labels, _, pixels = (array[:80] for array in orl_pixels)
    model = Giltsa.fit(ids, labels, pixels, dimensions=5)
    reversed_model = Giltsa.fit(ids[::-1], labels[::-1], pixels[::-1], dimensions=5)
    restored = Giltsa.from_state(round_trip_state(reversed_model.to_state()))
    probes = orl_pixels[3][80:90]
    np.testing.assert_allclose(restored.transform(probes), model.transform(probes), atol=1e-5)
    np.testing.assert_allclose(restored.transform(pixels), model.coordinates, atol=1e-5)


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 12, 60])
@pytest.mark.parametrize("unique_count", [1, 2, 60])
@pytest.mark.parametrize("noise", [0, 1e-7])
def test_small_and_duplicated_inputs_give_bounded_coordinates(count, unique_count, noise):
    rng = np.random.default_rng(0)
    ids = np.arange(count)
    vectors = rng.normal(size=(unique_count, 6))[ids % unique_count]
    vectors += noise * rng.normal(size=vectors.shape)
    model = Giltsa.fit(ids, ids % 2, vectors, dimensions=8)
    coordinates = model.transform(rng.normal(size=(5, 6)))
    assert model.coordinates.shape == (count, 8)
    assert np.abs(coordinates).max() < 100
