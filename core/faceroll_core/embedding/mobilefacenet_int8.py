"""InsightFace's w600k_mbf with int8 matrix products, in the manner of sface_int8.

The network is a MobileFaceNet: a 3 × 3 convolution, a convolution over channel pairs, fifteen
bottlenecks (pointwise, depthwise, pointwise; twelve have a residual connection), two pointwise
layers and a dense layer. The residual sums stay in float32, so rounding does not accumulate.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view

from faceroll_core.arrays import FloatArray, ImageArray
from faceroll_core.embedding.sface_int8 import (
    Layer,
    create_matmul_session,
    quantize_weights,
    run_depthwise_layer,
)
from faceroll_core.jit import compile_kernel

BUNDLED_RANGES_PATH = Path(__file__).with_name("w600k_mbf_ranges.npy")
DIMENSIONS = 512


class MobileFaceNet:
    """A replacement for the model's OnnxSession on the CPU. Thread-safe."""

    def __init__(self, model: onnx.ModelProto, ranges_path: Path = BUNDLED_RANGES_PATH) -> None:
        first, paired, *layers = _read_layers(model)
        # Even channels precede odd ones, so that both members of a pair are read contiguously.
        order = np.arange(len(first.bias)).reshape(-1, 2).T.ravel()
        self._first_weights = first.weights[order].reshape(len(order), -1).T.copy()
        self._first_activation = np.stack([first.bias, first.slopes])[:, order].copy()
        layers[0] = replace(layers[0], weights=layers[0].weights[:, order])
        ranges = np.load(ranges_path)
        ranges[:, : len(order)] = ranges[:, order]

        self._stages: list[_Stage] = []
        depthwise = None
        for layer in layers:
            if layer.weights.shape[1:] == (1, 3, 3):
                depthwise = layer
                continue
            input_range, ranges = np.hsplit(ranges, [layer.weights.shape[1]])
            self._stages.append(_Stage(depthwise, layer, input_range))
            depthwise = None
        entry = self._stages[0]
        taps = paired.weights[order].reshape(len(order), 2, 9).transpose(1, 2, 0)
        self._paired_taps = (taps / entry.steps).copy()
        self._paired_activation = np.stack(
            [paired.bias[order] / entry.steps, paired.slopes[order], entry.offsets]
        )

    def iter_outputs(self, inputs: Iterable[FloatArray]) -> Iterator[FloatArray]:
        """Map each (1, 3, 112, 112) input of normalized RGB to (DIMENSIONS,) outputs."""
        return (self._embed_planes(planes) for [planes] in inputs)

    def _embed_planes(self, planes: FloatArray) -> FloatArray:
        windows = sliding_window_view(np.pad(planes, [(0, 0), (1, 1), (1, 1)]), (3, 3), (1, 2))
        columns = windows[:, ::2, ::2].transpose(0, 3, 4, 1, 2)
        side = columns.shape[-1]
        features = columns.reshape(-1, side * side).T @ self._first_weights
        previous = self._stages[0]
        accumulators = previous.multiply_weights(
            _run_paired_layer(
                features.reshape(side, side, -1),
                self._first_activation,
                self._paired_taps,
                self._paired_activation,
            )
        )
        for stage in self._stages[1:]:
            if stage.stride:
                image = run_depthwise_layer(
                    accumulators, previous.activation, stage.taps, stage.stride, stage.quantization
                )
            else:
                if previous.stride != 1:  # only bottlenecks with stride 1 add to their input
                    features = np.zeros(accumulators.shape, np.float32)
                image = _add_and_quantize(
                    accumulators, previous.activation, features, stage.taps, stage.offsets
                )
            accumulators, previous = stage.multiply_weights(image), stage
        output: FloatArray = accumulators.ravel() * previous.activation[0] + previous.activation[1]
        return output


class _Stage:
    """An optional depthwise layer, then a pointwise or dense layer on its quantized output."""

    def __init__(self, depthwise: Layer | None, layer: Layer, input_range: FloatArray) -> None:
        """`input_range` is the (3, channels) minimum, mean and maximum input of `layer`."""
        low, mean, high = input_range
        self.steps = np.maximum(high - low, 1e-6) / 255
        zero_points = np.round(-low / self.steps)
        self.offsets = zero_points + 0.5
        self.stride = depthwise.stride if depthwise else 0
        self.taps = 1 / self.steps
        if depthwise:
            self.taps = (depthwise.weights.reshape(-1, 9).T / self.steps).copy()
            self.quantization = np.stack(
                [depthwise.bias / self.steps, depthwise.slopes, self.offsets]
            )

        weights = layer.weights.reshape(len(layer.bias), len(mean), -1).transpose(0, 2, 1)
        quantized, gain = quantize_weights((weights * self.steps).reshape(len(weights), -1))
        # Bias correction: the mean input gives the exact output despite weight quantization.
        totals = quantized.reshape(weights.shape).sum(axis=1, dtype=np.float32)
        bias = weights.sum(axis=1) @ mean + layer.bias
        bias -= gain * (totals @ (mean / self.steps + zero_points))
        self.activation = np.stack([gain, bias, layer.slopes])
        self._input_count = quantized.shape[1]
        self._matmul = create_matmul_session(quantized.T)

    def multiply_weights(self, image: ImageArray) -> FloatArray:
        side = len(image) if image.shape[2] == self._input_count else 1
        return self._matmul(image.reshape(side, side, self._input_count))


def _read_layers(model: onnx.ModelProto) -> list[Layer]:
    """Return the convolutions, then the (512, 64, 49) dense layer with its norm folded in."""
    tensors = {t.name: onnx.numpy_helper.to_array(t) for t in model.graph.initializer}
    layers: list[Layer] = []
    for node in model.graph.node:
        constants = [tensors[name] for name in node.input if name in tensors]
        if node.op_type == "Conv":
            stride = onnx.helper.get_node_attr_value(node, "strides")[0]
            layers.append(Layer(constants[0], constants[1], np.ones_like(constants[1]), stride))
        elif node.op_type == "PRelu":
            layers[-1] = replace(layers[-1], slopes=constants[0].ravel())
        elif node.op_type == "Gemm":
            weights = constants[0].reshape(DIMENSIONS, len(layers[-1].bias), -1)
            layers.append(Layer(weights, constants[1], np.ones_like(constants[1])))
        elif node.op_type == "BatchNormalization":
            (gamma, beta, mean, variance), dense = constants, layers[-1]
            gain = gamma / np.sqrt(variance + onnx.helper.get_node_attr_value(node, "epsilon"))
            bias = (dense.bias - mean) * gain + beta
            layers[-1] = replace(dense, weights=dense.weights * gain[:, None, None], bias=bias)
    return layers


@compile_kernel(fastmath=True)
def _add_and_quantize(
    accumulators: FloatArray,
    activation: FloatArray,
    features: FloatArray,
    gains: FloatArray,
    offsets: FloatArray,
) -> ImageArray:
    """Add the activated `accumulators` to `features` in place, and return them quantized."""
    result = np.empty(accumulators.shape, np.uint8)
    zero = np.float32(0)
    for y in range(accumulators.shape[0]):
        for x in range(accumulators.shape[1]):
            for c in range(accumulators.shape[2]):
                value = np.float32(accumulators[y, x, c]) * activation[0, c] + activation[1, c]
                value = max(value, zero) + min(value, zero) * activation[2, c] + features[y, x, c]
                features[y, x, c] = value
                level = value * gains[c] + offsets[c]
                result[y, x, c] = np.int32(min(max(level, zero), np.float32(255)))
    return result


@compile_kernel(fastmath=True)
def _run_paired_layer(
    features: FloatArray, activation: FloatArray, taps: FloatArray, quantization: FloatArray
) -> ImageArray:
    """Apply bias and PReLU, a 3 × 3 convolution over channel pairs, PReLU and quantization.

    Channels c and c + channels / 2 form a pair, and `taps` is (2, 9, channels).
    """
    side, _, channels = features.shape
    half, zero = channels // 2, np.float32(0)
    result = np.empty(features.shape, np.uint8)
    # A padded ring buffer, with row y at y % 3. Each pair member is repeated for both outputs.
    rows = np.zeros((2, 3, side + 2, channels), np.float32)
    sums = np.empty(channels, np.float32)
    for y in range(-1, side):
        if y + 1 == side:
            rows[:, side % 3] = 0
        else:
            for member in range(2):
                start, target = np.uint64(member * half), rows[member, (y + 1) % 3, 1:]
                for x in range(side):
                    for c in range(np.uint64(half)):
                        value = features[y + 1, x, start + c] + activation[0, start + c]
                        value = max(value, zero) + min(value, zero) * activation[1, start + c]
                        target[x, c] = target[x, c + np.uint64(half)] = value
        for x in range(side if y >= 0 else 0):
            i, j, k = np.uint64(x), np.uint64(x + 1), np.uint64(x + 2)
            above, middle, below = np.uint64((y + 2) % 3), np.uint64(y % 3), np.uint64((y + 1) % 3)
            for c in range(channels):
                sums[c] = quantization[0, c]
            for m in range(2):
                for c in range(channels):
                    sums[c] += (
                        rows[m, above, i, c] * taps[m, 0, c]
                        + rows[m, above, j, c] * taps[m, 1, c]
                        + rows[m, above, k, c] * taps[m, 2, c]
                        + rows[m, middle, i, c] * taps[m, 3, c]
                        + rows[m, middle, j, c] * taps[m, 4, c]
                        + rows[m, middle, k, c] * taps[m, 5, c]
                        + rows[m, below, i, c] * taps[m, 6, c]
                        + rows[m, below, j, c] * taps[m, 7, c]
                        + rows[m, below, k, c] * taps[m, 8, c]
                    )
            for c in range(channels):
                level = max(sums[c], zero) + min(sums[c], zero) * quantization[1, c]
                level += quantization[2, c]
                result[np.uint64(y), x, c] = np.int32(min(max(level, zero), np.float32(255)))
    return result
