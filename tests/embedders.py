"""Tiny generated embedding models, and their manifests."""

import json

import numpy as np
import onnx
from onnx.helper import make_node, make_tensor_value_info

SIDE, POOL_SIDE = 64, 4
MANIFEST = {"input_size": SIDE, "channel_order": "RGB", "mean": 127.5, "std": 127.5}


def build_model(dimensions=96, seed=0, last_op="Identity", is_channels_last=False):
    """Return a random projection of the local contrast, which saturates on unscaled pixels."""
    input_count = 3 * (SIDE // POOL_SIDE) ** 2
    weights = np.random.default_rng(seed).normal(size=(input_count, dimensions)).astype(np.float32)
    nodes = [
        make_node(
            "Transpose", ["input"], ["a"], perm=[0, 3, 1, 2] if is_channels_last else range(4)
        ),
        make_node("Tanh", ["a"], ["b"]),
        make_node(
            "AveragePool", ["b"], ["c"], kernel_shape=[POOL_SIDE] * 2, strides=[POOL_SIDE] * 2
        ),
        make_node("GlobalAveragePool", ["c"], ["d"]),
        make_node("Sub", ["c", "d"], ["e"]),
        make_node("Flatten", ["e"], ["f"]),
        make_node("MatMul", ["f", "weights"], ["g"]),
        make_node(last_op, ["g"], ["output"]),
    ]
    shape = ["n", SIDE, SIDE, 3] if is_channels_last else ["n", 3, SIDE, SIDE]
    graph = onnx.helper.make_graph(
        nodes,
        "tiny",
        [make_tensor_value_info("input", onnx.TensorProto.FLOAT, shape)],
        [make_tensor_value_info("output", onnx.TensorProto.FLOAT, ["n", dimensions])],
        [onnx.numpy_helper.from_array(weights, "weights")],
    )
    opsets = [onnx.helper.make_opsetid("", 21)]
    return onnx.helper.make_model(graph, ir_version=10, opset_imports=opsets)


def write_manifest(directory, name="tiny", model=None, **keys):
    """Write NAME.toml, and NAME.onnx unless `file` is given. A key that is None is omitted."""
    directory.mkdir(parents=True, exist_ok=True)
    if "file" not in keys:
        onnx.save(model or build_model(), directory / f"{name}.onnx")
    values = {"file": f"{name}.onnx", **MANIFEST, **keys}
    lines = [f"{key} = {json.dumps(value)}\n" for key, value in values.items() if value is not None]
    path = directory / f"{name}.toml"
    path.write_text("".join(lines))
    return path
