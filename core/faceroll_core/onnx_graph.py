"""Graph rewrites: dequantization of the OpenCV Zoo models, and faster activations."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper


def load_dequantized_graph(path: Path) -> onnx.ModelProto:
    """Load an OpenCV Zoo model with float32 weights, one input and dynamic shapes."""
    model = onnx.load(path)
    graph = model.graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = []
    for node in graph.node:
        constant_inputs = [constants[name] for name in node.input if name in constants]
        if node.op_type == "DequantizeLinear":
            quantized, scales, zero_points = constant_inputs
            blocks = quantized.reshape(scales.size, -1).astype(np.float32)
            blocks -= zero_points.reshape(-1, 1)
            blocks *= scales.reshape(-1, 1)
            constants[node.output[0]] = blocks.reshape(quantized.shape)
        elif node.op_type == "Reshape" and len(constant_inputs) == len(node.input):
            constants[node.output[0]] = constant_inputs[0].reshape(constant_inputs[1])
        else:
            nodes.append(node)
    used_names = sorted({name for node in nodes for name in node.input} & constants.keys())
    weights = [numpy_helper.from_array(constants[name], name) for name in used_names]
    inputs, outputs = (
        [_make_shape_dynamic(graph.input[0])],
        [_make_shape_dynamic(output) for output in graph.output],
    )
    return onnx.helper.make_model(
        onnx.helper.make_graph(nodes, graph.name, inputs, outputs, weights),
        ir_version=model.ir_version,
        opset_imports=model.opset_import,
    )


def replace_prelu_nodes(graph: onnx.GraphProto) -> None:
    """Compute PRelu as max(x, slope * x), which is faster, wherever no slope exceeds 1."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    nodes = []
    for node in graph.node:
        if node.op_type == "PRelu" and numpy_helper.to_array(constants[node.input[1]]).max() <= 1:
            product = f"{node.output[0]}/product"
            nodes.append(onnx.helper.make_node("Mul", node.input, [product]))
            nodes.append(onnx.helper.make_node("Max", [node.input[0], product], node.output))
        else:
            nodes.append(node)
    graph.ClearField("node")
    graph.node.extend(nodes)


def _make_shape_dynamic(value: onnx.ValueInfoProto) -> onnx.ValueInfoProto:
    tensor = value.type.tensor_type
    return onnx.helper.make_tensor_value_info(
        value.name, tensor.elem_type, [None] * len(tensor.shape.dim)
    )
