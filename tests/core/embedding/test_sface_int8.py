from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.ndimage import correlate

from faceroll_core.arrays import l2_normalize
from faceroll_core.embedding.sface_int8 import (
    FACE_CROP,
    SFace,
    quantize_weights,
    run_depthwise_layer,
)


@pytest.fixture(scope="module")
def sface(sface_path):
    return SFace(sface_path)


@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(lambda pixels: pixels, id="original"),
        pytest.param(lambda pixels: pixels // 3, id="dim"),
        pytest.param(lambda pixels: pixels[..., [1, 1, 1]], id="gray"),
        pytest.param(lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 2), id="blurred"),
    ],
)
def test_embeddings_match_float_opencv(sface, sface_path, cfp_chips, transform):
    def embed_with_opencv(chip):
        network.setInput(cv2.dnn.blobFromImage(chip.pixels[FACE_CROP].copy(), swapRB=True), "data")
        return network.forward().copy()

    network = cv2.dnn.readNet(str(sface_path))
    chips = [replace(chip, pixels=transform(chip.pixels)) for chip in cfp_chips[::3]]
    expected = np.vstack([embed_with_opencv(chip) for chip in chips])
    assert (l2_normalize(sface(chips)) * l2_normalize(expected)).sum(axis=1).min() > 0.995


def test_threaded_and_batched_embeddings_are_equal(sface, cfp_chips):
    with ThreadPoolExecutor(4) as pool:
        threaded = list(pool.map(lambda chip: sface([chip])[0], cfp_chips))
    np.testing.assert_array_equal(threaded, sface(cfp_chips))


def test_weight_quantization_is_accurate_and_cannot_overflow_16_bits():
    weights = np.random.default_rng(0).normal(size=(500, 64)).astype(np.float32)
    weights[0], weights[1], weights[2] = 1, -1, 0
    quantized, steps = quantize_weights(weights)
    pairs = quantized.astype(int).reshape(-1, 2)
    assert 255 * pairs.clip(min=0).sum(axis=1).max() < 2**15
    assert 255 * pairs.clip(max=0).sum(axis=1).min() >= -(2**15)
    assert (np.abs(quantized * steps[:, None] - weights).max(axis=1) <= 0.501 * steps).all()
    assert (steps[3:] < np.abs(weights[3:]).max(axis=1) / 63).all()


@pytest.mark.parametrize(("side", "stride"), [(1, 1), (7, 1), (8, 1), (2, 2), (14, 2)])
def test_depthwise_kernel_matches_scipy(side, stride):
    rng, channels = np.random.default_rng(side), 37
    accumulators = rng.integers(-60, 60, (side, side, channels), np.int32)
    input_activation, taps, output_activation = (
        rng.normal(size=(n, channels)).astype(np.float32) for n in (3, 9, 3)
    )
    output_activation[2] += 100

    image = accumulators * input_activation[0] + input_activation[1]
    image = np.where(image > 0, image, image * input_activation[2])
    planes = [
        correlate(image[..., c], taps[:, c].reshape(3, 3), mode="constant") for c in range(channels)
    ]
    image = np.dstack(planes)[::stride, ::stride] + output_activation[0]
    expected = (
        np.where(image > 0, image, image * output_activation[1]) + output_activation[2]
    ).clip(0, 255)

    error = expected - run_depthwise_layer(
        accumulators, input_activation, taps, stride, output_activation
    )
    assert -0.001 < error.min() <= error.max() < 1.001
