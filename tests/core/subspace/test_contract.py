"""The Projection contract, for all four methods."""

import numpy as np
import pytest

from faceroll_core.arrays import l2_normalize
from faceroll_core.evaluation.closed_set import predict_labels
from faceroll_core.evaluation.methods import Nonparametric, fit_giltsa
from faceroll_core.subspace.f2dlda import fit_f2dlda
from faceroll_core.subspace.it2flda import fit_it2flda

FIT_FUNCTIONS = {
    "iknda": Nonparametric().fit_knda,
    "giltsa": fit_giltsa,
    "it2flda": fit_it2flda,
    "f2dlda": lambda labels, vectors: fit_f2dlda(labels, vectors.reshape(len(vectors), 32, 32)),
}


@pytest.fixture(scope="module", params=FIT_FUNCTIONS)
def fit_projection(request):
    return FIT_FUNCTIONS[request.param]


@pytest.fixture(scope="module")
def gallery(orl_pixels):
    """Return non-contiguous labels and pixels of 20 people, and a mask of 5 images each."""
    _, labels, image_numbers, pixels = (array[:200] for array in orl_pixels)
    return labels * 1000, pixels, image_numbers <= 5


@pytest.fixture(scope="module")
def projection(fit_projection, gallery):
    labels, pixels, is_training = gallery
    return fit_projection(labels[is_training], pixels[is_training])


def test_projection_reduces_dimensions_and_classifies_held_out_samples(projection, gallery):
    labels, pixels, is_training = gallery
    points = projection.transform(pixels)
    assert points.dtype == np.float32 and points.shape[1] <= 128
    points = l2_normalize(points - points[is_training].mean(axis=0))
    predictions = predict_labels(points[is_training], labels[is_training], points[~is_training])
    assert np.mean(predictions == labels[~is_training]) >= 0.85


def test_transform_is_independent_of_the_batch(projection, gallery):
    pixels = gallery[1]
    batch_result = projection.transform(pixels)
    single_result = projection.transform(pixels[7:8])
    np.testing.assert_allclose(
        single_result[0], batch_result[7], atol=1e-3 * abs(batch_result).max()
    )
    assert projection.transform(pixels[:0]).shape == (0, batch_result.shape[1])


def test_state_round_trip_preserves_the_transform(projection, gallery, round_trip_state):
    restored = type(projection).from_state(round_trip_state(projection.to_state()))
    np.testing.assert_array_equal(restored.transform(gallery[1]), projection.transform(gallery[1]))


def test_fit_is_deterministic_and_does_not_modify_its_input(fit_projection, projection, gallery):
    labels, pixels, is_training = gallery
    inputs = pixels[is_training]
    refitted = fit_projection(labels[is_training], inputs)
    np.testing.assert_array_equal(inputs, pixels[is_training])
    np.testing.assert_array_equal(refitted.transform(pixels), projection.transform(pixels))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("labels", "rows"),
    [
        pytest.param([1, 2], [0, 10], id="two samples"),
        pytest.param([1, 1, 1], [0, 1, 2], id="one class"),
        pytest.param(range(12), range(0, 120, 10), id="singleton classes"),
        pytest.param([1, 1, 2, 2], [0, 0, 10, 10], id="duplicates"),
        pytest.param([1, 1, 2, 3], [0, 0, 0, 0], id="identical samples"),
    ],
)
def test_degenerate_galleries_give_finite_coordinates(fit_projection, gallery, labels, rows):
    pixels = gallery[1]
    points = fit_projection(np.array(labels), pixels[list(rows)]).transform(pixels[:20])
    assert points.shape[1] >= 1 and np.isfinite(points).all()


def test_non_finite_vectors_are_rejected(fit_projection, gallery):
    labels, pixels, _ = gallery
    invalid_pixels = pixels[:20].copy()
    invalid_pixels[3, 5] = np.nan
    with pytest.raises(ValueError, match="finite"):
        fit_projection(labels[:20], invalid_pixels)
