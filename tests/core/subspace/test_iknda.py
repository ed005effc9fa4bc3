import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist

from faceroll_core.subspace.iknda import Iknda, IkndaSettings
from faceroll_core.subspace.kernel import KernelProjection


def compute_reference_scatter(iknda_settings, samples, landmark_ids):
    """Compute S_W and S_B from their definitions, for `samples` given as {id: (label, vector)}."""

    def compute_squared_distance(i, j):
        pairs = zip(samples[i][1], samples[j][1], strict=True)
        return math.fsum((float(a) - float(b)) ** 2 for a, b in pairs)

    def compute_kernel_distance(i, j):
        return math.sqrt(-2 * math.expm1(-compute_squared_distance(i, j) / iknda_settings.sigma))

    kernel = {
        i: np.array(
            [math.exp(-compute_squared_distance(i, z) / iknda_settings.sigma) for z in landmark_ids]
        )
        for i in samples
    }
    within = np.zeros((len(landmark_ids), len(landmark_ids)))
    between = within.copy()
    for i, (label, _) in samples.items():
        mean = np.mean([kernel[j] for j in samples if samples[j][0] == label], axis=0)
        within += np.outer(kernel[i] - mean, kernel[i] - mean)
        ids_by_class = {}
        for _, j in sorted((compute_squared_distance(i, j), j) for j in samples if j != i):
            ids_by_class.setdefault(samples[j][0], []).append(j)
        mated_ids = ids_by_class.pop(label, [])[: iknda_settings.neighbor_count]
        for non_mated_ids in list(ids_by_class.values())[: iknda_settings.neighbor_class_count]:
            nearest = non_mated_ids[: iknda_settings.neighbor_count]
            weight = 0.5
            if mated_ids:
                a, b = (
                    compute_kernel_distance(i, group[-1]) ** iknda_settings.gamma
                    for group in (mated_ids, nearest)
                )
                weight = min(a, b) / (a + b) if a + b else 0.5
            direction = kernel[i] - np.mean([kernel[j] for j in nearest], axis=0)
            between += weight * np.outer(direction, direction) / len(samples)
    return within, between


def assert_scatter_close(model, within, between):
    np.testing.assert_allclose(model.within_scatter, within, rtol=0, atol=1e-8)
    np.testing.assert_allclose(model.between_scatter, between, rtol=0, atol=1e-8)


def generate_samples(count, class_count, dimensions=12):
    rng = np.random.default_rng(0)
    labels = rng.integers(class_count, size=count)
    vectors = rng.normal(size=(class_count, dimensions))[labels]
    vectors += rng.normal(size=vectors.shape)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return rng.permutation(count), labels, vectors.astype(np.float32)


GRID = np.array([(x, y) for x in range(3) for y in range(3)], np.float32)  # exact ties
# A matrix product rounds duplicates of these differently, depending on their position.
DENSE_VECTORS = generate_samples(14, 4, 67)[2]
NEAR_DUPLICATES = np.vstack(
    [DENSE_VECTORS[:3], np.nextafter(DENSE_VECTORS[:3], 9), DENSE_VECTORS[:3] * 1.000001]
)
IKNDA_SETTINGS = st.builds(
    IkndaSettings,
    sigma=st.sampled_from([0.7, 4.0]),
    neighbor_count=st.integers(1, 3),
    neighbor_class_count=st.integers(1, 5),
    gamma=st.sampled_from([0.0, 1.0, 2.0]),
    max_landmarks=st.sampled_from([1, 3, 6, 40]),
)
# (id, label, point index). An id that is in the model is removed; any other is added.
EVENT = st.tuples(st.integers(-8, 16), st.integers(-1, 4), st.integers(0, 13))


@settings(derandomize=True, deadline=None, max_examples=80, database=None)
@given(
    IKNDA_SETTINGS,
    st.sampled_from([GRID, DENSE_VECTORS, NEAR_DUPLICATES]),
    st.lists(EVENT, min_size=15),
)
def test_additions_and_removals_equal_the_batch_definition(iknda_settings, points, events):
    model, samples, landmarks = Iknda(iknda_settings, points.shape[1]), {}, []
    for sample_id, label, point in events:
        if sample_id in samples:
            model.remove(sample_id)
            del samples[sample_id]
            landmarks = [landmark for landmark in landmarks if landmark != sample_id]
        else:
            samples[sample_id] = label, points[point % len(points)]
            model.add(sample_id, *samples[sample_id])
            landmarks = [*landmarks, sample_id][: iknda_settings.max_landmarks]
        assert model.landmark_ids.tolist() == landmarks
        assert sorted(model.ids) == sorted(samples)
        expected = compute_reference_scatter(iknda_settings, samples, landmarks)
        assert_scatter_close(model, *expected)

    if samples:
        labels, vectors = zip(*samples.values(), strict=True)
        assert_scatter_close(
            Iknda.fit(iknda_settings, list(samples), labels, vectors, landmarks), *expected
        )
    if projection := model.solve(0.01, 4):
        assert np.isfinite(projection.transform(points)).all()


def test_restored_model_continues_to_update_incrementally(round_trip_state):
    ids, labels, vectors = generate_samples(400, 60)
    iknda_settings = IkndaSettings(2.0, max_landmarks=40)
    state = round_trip_state(
        Iknda.fit(iknda_settings, ids[:300], labels[:300], vectors[:300]).to_state()
    )
    model = Iknda.from_state(state, ids[::-1], vectors[::-1])
    for row in range(100):
        model.add(ids[300 + row], labels[300 + row], vectors[300 + row])
        model.remove(ids[row])
    batch = Iknda.fit(iknda_settings, ids[100:], labels[100:], vectors[100:], model.landmark_ids)
    assert model.settings == iknda_settings
    assert_scatter_close(model, batch.within_scatter, batch.between_scatter)


def test_empty_model_can_be_restored(round_trip_state):
    model = Iknda.from_state(round_trip_state(Iknda(IkndaSettings(1.0), 2).to_state()), [], [])
    model.add(5, 0, GRID[1])
    assert len(model) == 1
    assert 5 in model


def test_restore_fails_if_a_sample_is_missing():
    ids, labels, vectors = generate_samples(20, 4)
    state = Iknda.fit(IkndaSettings(2.0), ids, labels, vectors).to_state()
    with pytest.raises(KeyError):
        Iknda.from_state(state, ids[1:], vectors[1:])


def iter_arrays(value):
    if isinstance(value, np.ndarray):
        yield value if value.base is None else value.base
    elif isinstance(value, list) or hasattr(value, "__dict__"):
        for item in value if isinstance(value, list) else vars(value).values():
            yield from iter_arrays(item)


@pytest.mark.parametrize("index", [0, 15, 29])
def test_removal_erases_the_sample_from_every_array(index):
    ids, labels, vectors = generate_samples(30, 5)
    ids[index], labels[index] = 987654321, 123456789
    model = Iknda(IkndaSettings(2.0, max_landmarks=10), 12)
    for sample in zip(ids, labels, vectors, strict=True):
        model.add(*sample)

    def count_remnants():
        sample_values = [ids[index], labels[index], *vectors[index]]
        arrays = [*iter_arrays(model), *model.to_state().values()]
        return sum(np.isin(array, sample_values).sum() for array in arrays)

    assert count_remnants() >= 14
    model.remove(ids[index])
    assert count_remnants() == 0


def test_landmarks_cover_all_classes_in_any_sample_order():
    ids, labels, vectors = generate_samples(200, 20)
    labels[:150] = 0
    iknda_settings = IkndaSettings(2.0, max_landmarks=20)
    landmark_ids = Iknda.fit(iknda_settings, ids, labels, vectors).landmark_ids
    reversed_landmark_ids = Iknda.fit(
        iknda_settings, ids[::-1], labels[::-1], vectors[::-1]
    ).landmark_ids
    assert set(labels[np.isin(ids, landmark_ids)]) == set(labels)
    assert set(landmark_ids) == set(reversed_landmark_ids)


def test_projection_solves_the_eigenproblem_and_is_centered(round_trip_state):
    ids, labels, vectors = generate_samples(80, 10)
    model = Iknda.fit(IkndaSettings(2.0, max_landmarks=30), ids, labels, vectors)
    projection = KernelProjection.from_state(round_trip_state(model.solve(0.01, 5).to_state()))
    within, between, weights = model.within_scatter, model.between_scatter, projection.weights
    within += 0.01 * within.diagonal().mean() * np.eye(30)
    largest = np.sort(np.linalg.eigvals(np.linalg.solve(within, between)).real)[::-1][:5]
    np.testing.assert_allclose(between @ weights, within @ weights * largest, atol=1e-6)
    np.testing.assert_allclose(projection.transform(vectors).mean(axis=0), 0, atol=1e-5)
    assert (weights.max(axis=0) > -weights.min(axis=0)).all()


@pytest.mark.parametrize(
    ("labels", "points"),
    [([], []), ([1], [0]), ([1, 1, 1], [0, 1, 2]), ([1, 2, 2, 3], [4, 4, 4, 4])],
    ids=["empty", "one sample", "one class", "identical samples"],
)
def test_solve_returns_none_without_a_discriminant(labels, points):
    model = Iknda.fit(IkndaSettings(2.0), np.arange(len(labels)), labels, DENSE_VECTORS[points])
    assert model.solve(0.01, 5) is None


def test_singleton_classes_stay_separable():
    labels = np.arange(len(DENSE_VECTORS))
    projection = Iknda.fit(IkndaSettings(2.0), labels, labels, DENSE_VECTORS).solve(0.0, 60)
    distances = cdist(
        projection.transform(DENSE_VECTORS + 0.01), projection.transform(DENSE_VECTORS)
    )
    assert projection.dimensions == len(labels) - 1
    assert (distances.argmin(axis=1) == labels).all()


def test_rejected_operations_leave_the_model_unchanged():
    model = Iknda.fit(IkndaSettings(2.0), [1, 2], [1, 2], GRID[:2])
    for sample_id, vector in [(1, GRID[3]), (3, [0, np.nan]), (3, [1, 2, 3])]:
        with pytest.raises(ValueError, match=r"already|finite"):
            model.add(sample_id, 1, vector)
    with pytest.raises(KeyError):
        model.remove(3)
    assert model.ids.tolist() == [1, 2]


def test_projection_improves_accuracy_on_orl_pixels(orl_pixels):
    ids, labels, image_numbers, pixels = orl_pixels
    gains = []
    for seed in range(3):
        is_training = np.isin(image_numbers, np.random.default_rng(seed).permutation(10)[:5] + 1)
        model = Iknda(IkndaSettings(2 * np.median(pdist(pixels[is_training], "sqeuclidean"))), 1024)
        for sample in zip(ids[is_training], labels[is_training], pixels[is_training], strict=True):
            model.add(*sample)
        before, after = (
            np.mean(
                labels[is_training][cdist(x[~is_training], x[is_training], metric).argmin(1)]
                == labels[~is_training]
            )
            for x, metric in [
                (pixels, "euclidean"),
                (model.solve(0.01, 39).transform(pixels), "cosine"),
            ]
        )
        gains.append(after - before)
    assert np.mean(gains) > 0.01
