import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_s_curve
from sklearn.decomposition import PCA

from benchmarks.papers.twin_svm import fit_twin_svm
from faceroll_core.evaluation.closed_set import measure_accuracy, predict_labels
from faceroll_core.evaluation.features import FEATURES, to_gray
from faceroll_core.evaluation.methods import METHODS, build_kernel_method
from faceroll_core.evaluation.splits import generate_closed_set_splits, generate_open_set_splits
from faceroll_core.imaging.decoding import decode_image
from faceroll_core.subspace.giltsa import Giltsa
from faceroll_core.subspace.linear import LinearProjection, fit_pca
from tests.photos import read_orl_image

LABELS = np.repeat(np.arange(10), 10)


@pytest.fixture(scope="module")
def features_by_name():
    gray_images = [
        to_gray(decode_image(read_orl_image(person, number), 10**6))
        for person in range(1, 11)
        for number in range(1, 11)
    ]
    return {name: np.array([*map(extract, gray_images)]) for name, extract in FEATURES.items()}


@pytest.mark.parametrize("features", FEATURES)
@pytest.mark.parametrize("method", METHODS)
def test_every_method_classifies_faces_without_using_test_labels(
    features_by_name, method, features
):
    [is_training] = generate_closed_set_splits(LABELS, 5, 1)
    assert measure_accuracy(METHODS[method], LABELS, features_by_name[features], is_training) >= 0.8
    wrong_test_labels = np.where(is_training, LABELS, (LABELS + 1) % 10)
    assert (
        measure_accuracy(
            METHODS[method], wrong_test_labels, features_by_name[features], is_training
        )
        <= 0.1
    )


@pytest.mark.parametrize("method", METHODS)
def test_one_training_sample_per_person_exceeds_chance(features_by_name, method):
    [is_training] = generate_closed_set_splits(LABELS, 1, 1)
    assert measure_accuracy(METHODS[method], LABELS, features_by_name["pixels"], is_training) > 0.15


def test_incremental_and_batch_knda_agree(features_by_name):
    pixels = features_by_name["pixels"]
    incremental, batch = (
        METHODS[name](LABELS[::2], pixels[::2])(pixels) for name in ("iknda", "knda")
    )
    np.testing.assert_allclose(
        cdist(incremental, incremental), cdist(batch, batch), rtol=1e-2, atol=1e-3
    )


def test_kernel_methods_preserve_distances_to_training_samples(features_by_name):
    def fit_identity(_, vectors):
        return LinearProjection(np.zeros(vectors.shape[1]), np.eye(vectors.shape[1]))

    points = build_kernel_method(fit_identity)(LABELS[::2], features_by_name["gom"][::2])(
        features_by_name["gom"]
    )
    vectors = features_by_name["gom"].reshape(100, -1)
    np.testing.assert_allclose(
        cdist(points[1::2], points[::2]), cdist(vectors[1::2], vectors[::2]), 1e-2
    )


@pytest.mark.parametrize("shape", [(30, 8), (8, 30)])
def test_pca_equals_scikit_learn(shape):
    vectors = np.random.default_rng(0).normal(size=shape)
    actual = fit_pca(vectors, 5).transform(vectors)
    np.testing.assert_allclose(abs(actual), abs(PCA(5).fit_transform(vectors)), atol=1e-5)


def test_gltsa_unrolls_an_s_curve_after_a_state_round_trip():
    points, arc_length = make_s_curve(500, random_state=0)
    fitted = Giltsa.fit(np.arange(400), None, points[:400], 10, 2, 2, center_on_mean=True)
    coordinates = Giltsa.from_state(fitted.to_state()).transform(points[400:])
    np.testing.assert_array_equal(coordinates, fitted.transform(points[400:]))
    assert max(abs(np.corrcoef(axis, arc_length[400:])[0, 1]) for axis in coordinates.T) > 0.98


def test_splits_have_the_requested_size_and_enroll_no_impostor():
    labels = np.random.default_rng(0).permutation(np.repeat(range(9), [1, 2, 3, 3, 4, 5, 6, 7, 8]))
    first, second = generate_closed_set_splits(labels, 2, 2)
    assert np.bincount(labels[first]).tolist() == [1] + [2] * 8 and (first != second).any()
    for is_enrolled, is_impostor in generate_open_set_splits(labels, 2, 10):
        classes, class_sizes = np.unique(labels[is_enrolled], return_counts=True)
        assert class_sizes.tolist() == [2] * 6 and classes.min() >= 2
        assert (is_impostor == ~np.isin(labels, classes)).all()


def test_knn_takes_the_majority_and_breaks_ties_by_distance():
    references, labels = np.array([[0.0], [2], [3]]), np.array([9, 4, 4])
    predictions = [predict_labels(references, labels, np.zeros((1, 1)), k)[0] for k in (1, 2, 3)]
    assert predictions == [9, 9, 4]


def test_twin_svm_boundary_lies_between_the_means_of_imbalanced_classes():
    is_positive = np.arange(2000) < 500
    points = np.random.default_rng(0).normal(size=(2000, 1)) + 3 * is_positive[:, None]
    assert fit_twin_svm(points, is_positive)(np.array([[1.2], [1.8]])).tolist() == [False, True]
