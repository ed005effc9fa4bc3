"""Reads an ONNX file that the operator supplied, and checks its input against an InputFormat."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, Message  # type: ignore[import-untyped]
from onnx import external_data_helper

from faceroll_core.embedder_spec import EmbedderError, InputFormat

MAX_MODEL_BYTES = 2000 * 2**20  # a protocol buffer holds under 2 GiB


@dataclass(frozen=True)
class OnnxModel:
    proto: onnx.ModelProto  # with its external data loaded
    sha256: str  # of the file, followed by any external data


def read_model(path: Path) -> OnnxModel:
    try:
        if not path.is_file():
            raise EmbedderError(f"file: {path.name} does not exist")
        _check_size(path.stat().st_size)
        content = path.read_bytes()
        proto, digest = onnx.load_model_from_string(content), hashlib.sha256(content)
        tensors = list(filter(external_data_helper.uses_external_data, _iter_tensors(proto)))
        locations = {external_data_helper.ExternalDataInfo(t).location for t in tensors}
        _check_size(len(content) + sum(_measure_data_file(path, name) for name in locations))
        for tensor in tensors:
            external_data_helper.load_external_data_for_tensor(tensor, str(path.parent))
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
            digest.update(tensor.raw_data)
    except OSError as error:
        raise EmbedderError(f"file: {path.name} cannot be read ({error.strerror})") from error
    except (DecodeError, ValueError, onnx.checker.ValidationError) as error:
        raise EmbedderError(f"file: {path.name} is not a valid ONNX model ({error})") from error
    return OnnxModel(proto, digest.hexdigest())


def check_input(graph: onnx.GraphProto, input_format: InputFormat) -> bool:
    """Return whether the channels are the input's last axis. Raise if the input does not fit."""
    constants = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in constants]
    if len(inputs) != 1 or not graph.output:
        raise EmbedderError(
            f"file: expected a model with one input and an output, but it has {len(inputs)} "
            f"inputs and {len(graph.output)} outputs"
        )
    tensor = inputs[0].type.tensor_type
    if tensor.elem_type != onnx.TensorProto.FLOAT:
        type_name = onnx.TensorProto.DataType.Name(tensor.elem_type)
        raise EmbedderError(f"file: expected a FLOAT input, but the model takes {type_name}")
    shape = [max(dim.dim_value, 0) for dim in tensor.shape.dim] or [0] * 4  # 0 is dynamic
    if len(shape) != 4 or shape[0] > 1 or (shape[1] not in (0, 3) and shape[3] != 3):
        raise EmbedderError(f"file: expected a 1×3×H×W or 1×H×W×3 input, but its shape is {shape}")
    is_channels_last = shape[3] == 3
    height, width = shape[1:3] if is_channels_last else shape[2:]
    if width not in (0, input_format.width) or height not in (0, input_format.height):
        raise EmbedderError(
            f"input_size is {input_format.width}×{input_format.height}, "
            f"but the model takes {width}×{height}"
        )
    return is_channels_last


def _check_size(byte_count: int) -> None:
    if byte_count > MAX_MODEL_BYTES:
        raise EmbedderError(f"file: the model exceeds {MAX_MODEL_BYTES // 2**20} MB")


def _measure_data_file(model_path: Path, location: str) -> int:
    data_path = (model_path.parent / location).resolve()
    if not data_path.is_relative_to(model_path.parent.resolve()):
        raise EmbedderError(
            f"file: the external data {location!r} is outside the model's directory"
        )
    if not data_path.is_file():
        raise EmbedderError(f"file: the external data {location!r} does not exist")
    return data_path.stat().st_size


def _iter_tensors(message: Message) -> Iterator[onnx.TensorProto]:
    """Yield every tensor, including those in attributes, subgraphs and functions."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for child in [value] if isinstance(value, Message) else value:
                yield from _iter_tensors(child)
