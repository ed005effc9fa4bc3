"""SFace inference with int8 matrix products, which are 95% of its arithmetic.

The network is a MobileNet: a 3 × 3 convolution, thirteen pairs of a depthwise 3 × 3 and a
pointwise convolution, each followed by PReLU, and one dense layer. ONNX Runtime computes the
products. A numba kernel does everything between two products in float32, so activations are
quantized once per block, with a range per channel.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.helper import make_node, make_tensor_value_info

from faceroll_core import execution_providers
from faceroll_core.arrays import FloatArray, ImageArray
from faceroll_core.imaging.chip import CHIP_MARGIN, FACE_SIDE, Chip
from faceroll_core.imaging.exposure import correct_exposure
from faceroll_core.inference import OnnxSession, get_execution_provider
from faceroll_core.jit import compile_kernel
from faceroll_core.onnx_graph import load_dequantized_graph

BUNDLED_RANGES_PATH = Path(__file__).with_name("sface_ranges.npy")
DIMENSIONS = 128
PIXEL_MEAN, PIXEL_STD = 127.5, 128
FACE_CROP = np.s_[CHIP_MARGIN : CHIP_MARGIN + FACE_SIDE, CHIP_MARGIN : CHIP_MARGIN + FACE_SIDE]


@dataclass(frozen=True)
class Layer:
    weights: FloatArray  # (outputs, ...)
    bias: FloatArray  # (outputs,)
    slopes: FloatArray  # (outputs,) PReLU slopes for negative inputs
    stride: int = 1


class SFace:
    """Thread-safe. An execution provider runs the float32 graph in place of the int8 network."""

    def __init__(self, model_path: Path, ranges_path: Path = BUNDLED_RANGES_PATH) -> None:
        model = load_dequantized_graph(model_path)
        self._network = (
            _Int8Network(model, ranges_path)
            if get_execution_provider() is execution_providers.CPU
            else _create_float_session(model)
        )

    def __call__(self, chips: Sequence[Chip]) -> FloatArray:
        """Return (len(chips), DIMENSIONS) network outputs, not normalized."""
        outputs = self._network.iter_outputs(map(build_network_input, chips))
        return np.array(list(outputs), np.float32).reshape(len(chips), DIMENSIONS)

    def embed_exposed(self, chips: Sequence[Chip]) -> FloatArray:
        """Return the outputs after exposure correction. Each chip keeps its own."""
        new_chips = [chip for chip in chips if self not in chip.network_outputs]
        new_outputs = self([correct_exposure(chip) for chip in new_chips])
        for chip, output in zip(new_chips, new_outputs, strict=True):
            chip.network_outputs[self] = output
        outputs = [chip.network_outputs[self] for chip in chips]
        return np.array(outputs, np.float32).reshape(len(chips), DIMENSIONS)


def build_network_input(chip: Chip) -> FloatArray:
    """Return (1, 3, FACE_SIDE, FACE_SIDE) float32 RGB values from 0 to 255."""
    return chip.pixels[FACE_CROP].transpose(2, 0, 1)[None, ::-1].astype(np.float32, order="C")


def _create_float_session(model: onnx.ModelProto) -> OnnxSession:
    dimensions = model.graph.input[0].type.tensor_type.shape.dim[1:]
    for dimension, size in zip(dimensions, (3, FACE_SIDE, FACE_SIDE), strict=True):
        dimension.dim_value = size
    return OnnxSession(model.SerializeToString(), use_provider=True)


class _Int8Network:
    def __init__(self, model: onnx.ModelProto, ranges_path: Path) -> None:
        first, *layers, dense = read_layers(model)
        self._first_convolution = _create_convolution_session(first.weights)
        # An identity depthwise layer lets the dense layer run as one more block.
        layers += [_create_identity_layer(dense.weights.shape[-1]), dense]
        channel_ends = np.cumsum([len(layer.bias) for layer in layers[::2]])
        activation = np.stack([np.ones_like(first.bias), first.bias, first.slopes])
        self._blocks = []
        for depthwise, pointwise, input_range in zip(
            layers[::2],
            layers[1::2],
            np.hsplit(np.load(ranges_path), channel_ends[:-1]),
            strict=True,
        ):
            self._blocks.append(_Block(activation, depthwise, pointwise, input_range))
            activation = self._blocks[-1].activation
        self._gain, self._bias, _ = activation

    def iter_outputs(self, inputs: Iterable[FloatArray]) -> Iterator[FloatArray]:
        """Run one face at a time, since a batch's feature maps would not fit in the CPU cache."""
        for pixels in inputs:
            accumulators = self._first_convolution((pixels - PIXEL_MEAN) / PIXEL_STD)[0]
            for block in self._blocks:
                accumulators = block(accumulators)
            yield accumulators.ravel() * self._gain + self._bias


class _Block:
    """The previous layer's activation, a depthwise layer and a pointwise layer."""

    def __init__(
        self,
        input_activation: FloatArray,
        depthwise: Layer,
        pointwise: Layer,
        input_range: FloatArray,
    ) -> None:
        """Quantize for `input_range`: the (3, channels) minimum, mean and maximum matmul input."""
        low, mean, high = input_range
        steps = (high - low) / 255
        zero_points = np.round(-low / steps)
        self._input_activation, self._stride = input_activation, depthwise.stride
        self._taps = (depthwise.weights.reshape(-1, 9).T / steps).copy()
        self._output_activation = np.stack(
            [depthwise.bias / steps, depthwise.slopes, zero_points + 0.5]
        )

        weights = pointwise.weights.reshape(len(pointwise.bias), -1, len(steps))
        quantized, gain = quantize_weights((weights * steps).reshape(len(weights), -1))
        # Bias correction: the mean input gives the exact output despite weight quantization.
        exact_output = weights.sum(axis=1) @ mean + pointwise.bias
        totals = quantized.reshape(weights.shape).sum(axis=1, dtype=np.float32)
        bias = exact_output - gain * (totals @ (mean / steps + zero_points))
        self.activation = np.stack([gain, bias, pointwise.slopes])
        self._input_count = quantized.shape[1]
        self._matmul = create_matmul_session(quantized.T)

    def __call__(self, accumulators: FloatArray) -> FloatArray:
        """Map (side, side, channels) accumulators to the next ones, before `activation`."""
        image: ImageArray = run_depthwise_layer(
            accumulators, self._input_activation, self._taps, self._stride, self._output_activation
        )
        side = len(image) if image.shape[2] == self._input_count else 1
        return self._matmul(image.reshape(side, side, self._input_count))


def quantize_weights(weights: FloatArray) -> tuple[NDArray[np.int8], FloatArray]:
    """Quantize (outputs, inputs) `weights` to int8, and return them with (outputs,) step sizes.

    x86 CPUs without VNNI sum the products of inputs 2i and 2i + 1 in 16 bits. That saturates unless
    the two weights sum to at most 128, so the step size also bounds their sum.
    """
    pairs = weights[:, ::2] + weights[:, 1::2]
    steps = np.maximum(np.abs(weights).max(axis=1), np.abs(pairs).max(axis=1)).clip(1e-20) / 127
    quantized = weights / steps[:, None]
    return np.round(quantized, out=quantized).astype(np.int8), steps


def _create_identity_layer(channels: int) -> Layer:
    taps = np.zeros((channels, 1, 3, 3), np.float32)
    taps[..., 1, 1] = 1
    return Layer(taps, np.zeros(channels, np.float32), np.ones(channels, np.float32))


def _create_convolution_session(weights: FloatArray) -> OnnxSession:
    nodes = [
        make_node("Conv", ["input", "weights"], ["planes"], pads=[1] * 4),
        make_node("Transpose", ["planes"], ["output"], perm=[0, 2, 3, 1]),
    ]
    return _create_session(nodes, weights, onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT)


def create_matmul_session(weights: NDArray[np.int8]) -> OnnxSession:
    nodes = [make_node("MatMulInteger", ["input", "weights"], ["output"])]
    return _create_session(nodes, weights, onnx.TensorProto.UINT8, onnx.TensorProto.INT32)


def _create_session(
    nodes: list[onnx.NodeProto],
    weights: FloatArray | NDArray[np.int8],
    input_type: int,
    output_type: int,
) -> OnnxSession:
    graph = onnx.helper.make_graph(
        nodes,
        "sface",
        [make_tensor_value_info("input", input_type, None)],
        [make_tensor_value_info("output", output_type, None)],
        [onnx.numpy_helper.from_array(weights, "weights")],
    )
    opsets = [onnx.helper.make_opsetid("", 21)]
    model = onnx.helper.make_model(graph, ir_version=10, opset_imports=opsets)
    return OnnxSession(model.SerializeToString())


def read_layers(model: onnx.ModelProto) -> list[Layer]:
    """Return the 27 convolutions, then the (128, 7, 7, 1024) dense layer, with norms folded in."""
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}

    def read_constants(node: onnx.NodeProto) -> list[FloatArray]:
        return [onnx.numpy_helper.to_array(tensors[name]) for name in node.input[1:]]

    def iter_nodes(op_type: str) -> Iterator[onnx.NodeProto]:
        return (node for node in model.graph.node if node.op_type == op_type)

    def fold_batch_norm(norm: onnx.NodeProto) -> tuple[FloatArray, FloatArray]:
        gamma, beta, mean, variance = read_constants(norm)
        gain = gamma / np.sqrt(variance + onnx.helper.get_node_attr_value(norm, "epsilon"))
        return gain, beta - gain * mean

    *norms, (gain_in, shift_in), (gain_out, shift_out) = map(
        fold_batch_norm, iter_nodes("BatchNormalization")
    )
    layers = []
    for conv, (gain, shift), prelu in zip(
        iter_nodes("Conv"), norms, iter_nodes("PRelu"), strict=True
    ):
        kernels = read_constants(conv)[0] * gain[:, None, None, None]
        stride = onnx.helper.get_node_attr_value(conv, "strides")[0]
        layers.append(Layer(kernels, shift, read_constants(prelu)[0].ravel(), stride))

    weights, bias = read_constants(next(iter_nodes("Gemm")))
    weights = weights.reshape(len(bias), len(gain_in), 7, 7).transpose(0, 2, 3, 1).copy()
    bias = (bias + weights.sum(axis=(1, 2)) @ shift_in) * gain_out + shift_out
    weights *= gain_in
    weights *= gain_out[:, None, None, None]
    return [*layers, Layer(weights, bias, np.ones_like(bias))]


@compile_kernel(fastmath=True)
def run_depthwise_layer(
    accumulators: FloatArray,
    input_activation: FloatArray,
    taps: FloatArray,
    stride: int,
    output_activation: FloatArray,
) -> ImageArray:
    """Apply PReLU, a depthwise convolution, PReLU and quantization in one cache-resident pass.

    `accumulators` is (side, side, channels) and `taps` is (9, channels). Both activations are
    (3, channels): `input_activation` holds gain, bias and PReLU slope, and `output_activation`
    holds bias, PReLU slope and the zero point plus 0.5.
    """
    side, _, channels = accumulators.shape
    result = np.empty((side // stride, side // stride, channels), np.uint8)
    rows = np.zeros((3, side + 2, channels), np.float32)  # padded ring buffer; row y is at y % 3
    next_row = 0
    for y in range(len(result)):
        center = y * stride
        while next_row <= center + 1:
            if next_row < side:
                _activate_row(accumulators[next_row], input_activation, rows[next_row % 3, 1:])
            else:
                rows[next_row % 3] = 0
            next_row += 1
        above, middle, below = rows[(center + 2) % 3], rows[center % 3], rows[(center + 1) % 3]
        _convolve_row(above, middle, below, taps, stride, output_activation, result[y])
    return result


@compile_kernel(fastmath=True)
def _activate_row(
    accumulators: FloatArray, input_activation: FloatArray, target: FloatArray
) -> None:
    for x in range(len(accumulators)):
        for c in range(accumulators.shape[1]):
            value = np.float32(accumulators[x, c]) * input_activation[0, c] + input_activation[1, c]
            target[x, c] = (
                max(value, np.float32(0)) + min(value, np.float32(0)) * input_activation[2, c]
            )


@compile_kernel(fastmath=True)
def _convolve_row(
    above: FloatArray,
    middle: FloatArray,
    below: FloatArray,
    taps: FloatArray,
    stride: int,
    output_activation: FloatArray,
    target: ImageArray,
) -> None:
    for x in range(len(target)):
        i, j, k = np.uint64(x * stride), np.uint64(x * stride + 1), np.uint64(x * stride + 2)
        for c in range(target.shape[1]):
            value = output_activation[0, c]
            value += above[i, c] * taps[0, c] + above[j, c] * taps[1, c] + above[k, c] * taps[2, c]
            value += (
                middle[i, c] * taps[3, c] + middle[j, c] * taps[4, c] + middle[k, c] * taps[5, c]
            )
            value += below[i, c] * taps[6, c] + below[j, c] * taps[7, c] + below[k, c] * taps[8, c]
            value = max(value, np.float32(0)) + min(value, np.float32(0)) * output_activation[1, c]
            target[x, c] = np.int32(
                min(max(value + output_activation[2, c], np.float32(0)), np.float32(255))
            )
