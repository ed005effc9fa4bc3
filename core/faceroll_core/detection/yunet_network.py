"""YuNet (Wu, Peng and Yu, 2023) inference at any input size: from pixels to scored boxes."""

import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import onnx
from onnx import helper, numpy_helper

from faceroll_core.arrays import FloatArray, ImageArray
from faceroll_core.imaging.geometry import get_transform_scale, transform_points
from faceroll_core.inference import IDLE_CORE_COUNT, OnnxSession
from faceroll_core.jit import compile_kernel
from faceroll_core.onnx_graph import load_dequantized_graph

MAX_ARENA_SIDE = 960  # larger inputs run without the memory arena, so their buffers are freed
MIN_PARALLEL_AREA, MAX_THREAD_COUNT = 192 * 192, 4  # waking threads outweighs a smaller scan
MAX_IOU = 0.3
MAX_BOXES_PER_DETECTION = 12
STRIDES = (8, 16, 32)
HEADS = ("cls", "obj", "bbox", "kps")  # of 1, 1, 4 and 10 channels
BACKBONE_RELU_INDICES = (5, 7, 9)  # the last 64-channel activations at strides 4, 8 and 16
EYES_TO_MOUTH = np.array([-0.5, -0.5, 0, 0.5, 0.5])

Heads = tuple[FloatArray, ...]  # the network's output: (1, 16, rows, columns) for each stride


class RawDetection(NamedTuple):
    score: float  # 0 to 1
    center: FloatArray  # (2,), of the box
    size: float  # the box's longer side
    landmarks: FloatArray  # (5, 2)

    @property
    def roll(self) -> float:
        """Clockwise roll in radians, from the eyes-to-mouth axis, which profiles also have."""
        dx, dy = EYES_TO_MOUTH @ self.landmarks
        return math.atan2(-dx, dy)

    @property
    def quarter_turns(self) -> int:
        """The counterclockwise quarter turns that bring the face nearest to upright."""
        return round(self.roll / (math.pi / 2)) % 4

    def apply_transform(self, matrix: FloatArray) -> RawDetection:
        size = self.size * get_transform_scale(matrix)
        return RawDetection(
            self.score,
            transform_points(self.center, matrix),
            size,
            transform_points(self.landmarks, matrix),
        )


class YuNet:
    def __init__(self, model_path: Path) -> None:
        self._graph = graph = join_heads(load_dequantized_graph(model_path)).SerializeToString()
        self._arena_session, self._large_session = (
            OnnxSession(graph, use_memory_arena=True),
            OnnxSession(graph),
        )

    def __call__(
        self, pixels: ImageArray, min_score: float, max_count: int | None = None
    ) -> list[RawDetection]:
        """Detect faces in (height, width, 3) BGR `pixels`, highest score first."""
        return decode_detections(self.compute_heads(pixels), min_score, max_count)

    def compute_heads(self, pixels: ImageArray) -> Heads:
        batch = _build_input_batch(np.require(pixels, requirements=["C", "W"]))
        return tuple(self._select_session(*pixels.shape[:2]).compute_outputs(batch))

    def _select_session(self, height: int, width: int) -> OnnxSession:
        if max(height, width) > MAX_ARENA_SIDE:
            return self._large_session
        thread_count = min(IDLE_CORE_COUNT.get(), MAX_THREAD_COUNT)
        if thread_count > 1 and height * width >= MIN_PARALLEL_AREA:
            return _get_parallel_session(self._graph, thread_count)
        return self._arena_session


@cache
def _get_parallel_session(graph: bytes, thread_count: int) -> OnnxSession:
    """One for the process, since only one caller at a time has idle cores."""
    return OnnxSession(graph, use_memory_arena=True, thread_count=thread_count)


def decode_detections(
    heads: Heads, min_score: float, max_count: int | None = None
) -> list[RawDetection]:
    """Return the detections that remain after non-maximum suppression, highest score first."""
    rows = _decode_heads(heads, min_score)
    if not len(rows):
        return []
    if max_count:  # suppression takes quadratic time, and a texture can give thousands of boxes
        rows = rows[np.argsort(-rows[:, 0])[: MAX_BOXES_PER_DETECTION * max_count]]
    boxes = [(x - w / 2, y - h / 2, w, h) for x, y, w, h in rows[:, 1:5].tolist()]
    kept_indices = cv2.dnn.NMSBoxes(boxes, rows[:, 0].tolist(), min_score, MAX_IOU)
    return [
        RawDetection(
            float(rows[index, 0]),
            rows[index, 1:3],
            max(boxes[index][2:]),
            rows[index, 5:].reshape(5, 2),
        )
        for index in kept_indices[:max_count]
    ]


class YuNetBackbone:
    def __init__(self, model_path: Path) -> None:
        model = load_dequantized_graph(model_path)
        names = [node.output[0] for node in model.graph.node if node.op_type == "Relu"]
        weights = {tensor.name: tensor for tensor in model.graph.initializer}
        output_names = [names[index] for index in BACKBONE_RELU_INDICES]
        backbone = _build_submodel(model, list(model.graph.node), weights, output_names)
        self._session = OnnxSession(backbone.SerializeToString())

    def __call__(self, gray: FloatArray) -> list[FloatArray]:
        """Return one (64, rows, columns) feature map per stride, for 2-D `gray` in [0, 255]."""
        batch = np.tile(gray.astype(np.float32), (1, 3, 1, 1))
        return [output[0] for output in self._session.compute_outputs(batch)]


@compile_kernel()
def _build_input_batch(pixels: ImageArray) -> FloatArray:
    """Return (1, 3, rows, columns) float32, zero-padded to a multiple of the largest stride."""
    height, width, step = pixels.shape[0], pixels.shape[1], STRIDES[-1]
    batch = np.zeros((1, 3, height + -height % step, width + -width % step), np.float32)
    for y in range(height):
        row = pixels[y].ravel()
        blue, green, red = batch[0, 0, y], batch[0, 1, y], batch[0, 2, y]
        for x in range(width):
            blue[x], green[x], red[x] = row[3 * x], row[3 * x + 1], row[3 * x + 2]
    return batch


@compile_kernel()
def _decode_heads(heads: Heads, min_score: float) -> FloatArray:
    """Decode one (1, 16, rows, columns) head per stride to (n, 15): score, box and landmarks."""
    rows, count = np.empty((2 * heads[0][0, 0].size, 15)), 0
    min_logit = np.log(min_score**2 / (1 - min_score**2))  # a lower logit cannot reach the score
    for level in range(len(heads)):
        maps, stride = heads[level][0], STRIDES[level]
        for y, x in np.ndindex(maps.shape[1:]):
            if min(maps[0, y, x], maps[1, y, x]) < min_logit:
                continue
            row = rows[count]
            row[0] = ((1 + np.exp(-maps[0, y, x])) * (1 + np.exp(-maps[1, y, x]))) ** -0.5
            for index in range(1, 15):
                value = maps[index + 1, y, x]
                cells = np.exp(value) if index in (3, 4) else value + (x if index % 2 else y)
                row[index] = stride * cells
            count += row[0] >= min_score
    return rows[:count]


def join_heads(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return `model` with a dynamic input size, and one 16-channel head per stride.

    Each head is a pointwise then a depthwise convolution, so the weights of the four concatenate.
    ONNX Runtime would otherwise pad each narrow head to the SIMD width.
    """
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    producers = {node.output[0]: node for node in graph.node}

    def find_producing_convolution(name: str) -> onnx.NodeProto:
        node: onnx.NodeProto = producers[name]
        return node if node.op_type == "Conv" else find_producing_convolution(node.input[0])

    def stack_weights(nodes: list[onnx.NodeProto], name: str) -> list[str]:
        for index in (1, 2):
            parts = [numpy_helper.to_array(weights[node.input[index]]) for node in nodes]
            weights[f"{name}{index}"] = numpy_helper.from_array(
                np.concatenate(parts), f"{name}{index}"
            )
        return [f"{name}1", f"{name}2"]

    joined_nodes, output_names = [], []
    for stride in STRIDES:
        depthwise_nodes = [find_producing_convolution(f"{head}_{stride}") for head in HEADS]
        pointwise_nodes = [find_producing_convolution(node.input[0]) for node in depthwise_nodes]
        pointwise, heads = f"pointwise_{stride}", f"heads_{stride}"
        joined_nodes += [
            helper.make_node(
                "Conv",
                [pointwise_nodes[0].input[0], *stack_weights(pointwise_nodes, pointwise)],
                [pointwise],
            ),
            helper.make_node(
                "Conv",
                [pointwise, *stack_weights(depthwise_nodes, heads)],
                [heads],
                group=16,
                pads=[1] * 4,
            ),
        ]
        output_names.append(heads)
    return _build_submodel(model, [*graph.node, *joined_nodes], weights, output_names)


def _build_submodel(
    model: onnx.ModelProto,
    all_nodes: list[onnx.NodeProto],
    weights: dict[str, onnx.TensorProto],
    output_names: list[str],
) -> onnx.ModelProto:
    """Return a model with a dynamic input size and only the nodes that `output_names` need."""
    outputs = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in output_names
    ]
    required_names = set(output_names)
    nodes: list[onnx.NodeProto] = []
    for node in reversed(all_nodes):
        if node.output[0] in required_names:
            nodes.insert(0, node)
            required_names.update(node.input)
    input_info = helper.make_tensor_value_info(
        "input", onnx.TensorProto.FLOAT, [1, 3, "rows", "columns"]
    )
    initializers = [tensor for name, tensor in weights.items() if name in required_names]
    return helper.make_model(
        helper.make_graph(nodes, "yunet", [input_info], outputs, initializers),
        opset_imports=model.opset_import,
        ir_version=model.ir_version,
    )
