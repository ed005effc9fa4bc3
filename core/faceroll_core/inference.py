"""ONNX Runtime sessions, on one CPU thread or on an execution provider, with telemetry disabled."""

import importlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import batched
from pathlib import Path

# The official builds upload telemetry unless this is set before the import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime

from faceroll_core.arrays import FloatArray, ImageArray, l2_normalize
from faceroll_core.execution_providers import (
    CPU,
    CUDA,
    EXECUTION_PROVIDERS,
    ExecutionProvider,
    ExecutionProviderError,
)

# Between a provider's output and the CPU's. Half precision stays above it, unless it overflows.
MIN_COSINE_TO_CPU = 0.99
DEVICE_TYPES_BY_PREFERENCE = "GPU", "CPU", "NPU"

_selected_provider = CPU
# How many cores the caller may occupy. A network that gains from more than one reads it.
IDLE_CORE_COUNT = ContextVar("idle_core_count", default=1)


def select_execution_provider(name: str) -> None:
    """Set the provider of the sessions that this process creates later with `use_provider`.

    Raises ExecutionProviderError unless the provider can run a minimal network.
    """
    global _selected_provider
    provider = EXECUTION_PROVIDERS[name]
    if provider is not CPU:
        _check_installation(provider)
        with _report_provider_errors(provider, "failed to start"):
            _create_provider_session(_build_minimal_model(), provider)
    _selected_provider = provider


def get_execution_provider() -> ExecutionProvider:
    return _selected_provider


class OnnxSession:
    """A model with one input. Thread-safe; inference releases the GIL.

    `use_memory_arena` reuses buffers between runs. That avoids page faults, which take a third of
    a YuNet scan, but retains the memory of the largest input.

    With a `thread_count` above 1, the extra threads spin during a run, so they need idle cores.

    `use_provider` runs a float32 embedding model on the selected execution provider. If that cannot
    load the model or reproduce the CPU's output, ExecutionProviderError is raised.
    """

    def __init__(
        self,
        model: Path | bytes,
        *,
        use_memory_arena: bool = False,
        use_provider: bool = False,
        thread_count: int = 1,
    ) -> None:
        provider = _selected_provider if use_provider else CPU
        if provider is CPU:
            self._session = _create_cpu_session(model, use_memory_arena, thread_count)
        else:
            graph = onnx.load(model) if isinstance(model, Path) else onnx.load_from_string(model)
            with _report_provider_errors(provider, "failed to load the embedding model"):
                self._session = _create_provider_session(graph, provider)
        model_input = self._session.get_inputs()[0]
        self._input_name = model_input.name
        self._max_batch_size = _get_max_batch_size(model_input, provider)

    def __call__(self, batch: FloatArray | ImageArray) -> FloatArray:
        """Run the model and return its first output."""
        return self.compute_outputs(batch)[0]

    def compute_outputs(self, batch: FloatArray | ImageArray) -> list[FloatArray]:
        """Run the model and return all of its outputs."""
        return self._session.run(None, {self._input_name: batch})

    def iter_outputs(self, inputs: Iterable[FloatArray]) -> Iterator[FloatArray]:
        """Yield the first output's row for each (1, ...) input, batched as suits the provider."""
        for batch in batched(inputs, self._max_batch_size, strict=False):
            yield from self(np.concatenate(batch))


def _create_session_options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # would cache an allocation plan per input shape
    return options


def _create_cpu_session(
    model: Path | bytes, use_memory_arena: bool = False, thread_count: int = 1
) -> onnxruntime.InferenceSession:
    options = _create_session_options()
    options.enable_cpu_mem_arena = use_memory_arena
    options.intra_op_num_threads = thread_count
    options.add_session_config_entry("session.force_spinning_stop", "1")  # when a run ends
    return onnxruntime.InferenceSession(model, options, [CPU.runtime_name])


def _create_provider_session(
    model: onnx.ModelProto, provider: ExecutionProvider
) -> onnxruntime.InferenceSession:
    _set_batch_dimension(model.graph, provider.max_batch_size)
    content = model.SerializeToString()
    options = _create_session_options()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    built_in_providers = None
    if provider.plugin_module:
        options.add_provider_for_devices([_find_plugin_device(provider)], dict(provider.options))
    else:
        built_in_providers = [(provider.runtime_name, dict(provider.options))]
    # With fallback enabled, a failure to load or to run moves the session to the CPU.
    session = onnxruntime.InferenceSession(
        content, options, built_in_providers, enable_fallback=False
    )
    _check_node_assignment(session, provider)
    _compare_with_cpu(session, content, provider)
    return session


def _check_installation(provider: ExecutionProvider) -> None:
    if provider.plugin_module:
        with _report_provider_errors(provider, "is not installed"):
            _register_plugin(provider.plugin_module)
    elif provider.runtime_name not in onnxruntime.get_available_providers():
        raise ExecutionProviderError(provider, "is not in the installed build of ONNX Runtime")
    elif provider is CUDA:
        onnxruntime.preload_dlls()  # NVIDIA's wheels are not on the library search path


@cache
def _register_plugin(module_name: str) -> None:
    library_path = importlib.import_module(module_name).get_library_path()
    onnxruntime.register_execution_provider_library(module_name, library_path)


def _find_plugin_device(provider: ExecutionProvider) -> onnxruntime.OrtEpDevice:
    devices = [d for d in onnxruntime.get_ep_devices() if d.ep_name == provider.runtime_name]
    if not devices:
        raise ExecutionProviderError(provider, "found no supported device")
    return min(devices, key=lambda d: DEVICE_TYPES_BY_PREFERENCE.index(d.device.type.name))


def _set_batch_dimension(graph: onnx.GraphProto, max_batch_size: int) -> None:
    """Fix a dynamic batch size for a provider that does not batch, and declare it on the outputs.

    InsightFace's models declare a batch size of 1 for every tensor but their dynamic input.
    """
    graph.ClearField("value_info")
    constant_names = {tensor.name for tensor in graph.initializer}
    model_input = next(value for value in graph.input if value.name not in constant_names)
    if not (dimensions := model_input.type.tensor_type.shape.dim):  # no shape is declared
        return
    batch_dimension = dimensions[0]
    if max_batch_size == 1 and batch_dimension.dim_value <= 0:
        batch_dimension.dim_value = 1
    for output in graph.output:
        for dimension in output.type.tensor_type.shape.dim[:1]:
            dimension.CopyFrom(batch_dimension)


def _get_max_batch_size(model_input: onnxruntime.NodeArg, provider: ExecutionProvider) -> int:
    return 1 if model_input.shape[:1] == [1] else provider.max_batch_size


def _check_node_assignment(
    session: onnxruntime.InferenceSession, provider: ExecutionProvider
) -> None:
    """Even without fallback, the CPU takes over from a provider that fails to initialize.

    It also gets each node that the provider does not support.
    """
    if provider.runtime_name not in session.get_providers():
        raise ExecutionProviderError(provider, "failed to initialize (see ONNX Runtime's log)")
    node_counts: Counter[str] = Counter()
    for subgraph in session.get_provider_graph_assignment_info():
        node_counts[subgraph.ep_name] += len(subgraph.get_nodes())
    if node_counts[provider.runtime_name] <= node_counts[CPU.runtime_name]:
        counts = f"{node_counts[CPU.runtime_name]} of {node_counts.total()}"
        raise ExecutionProviderError(provider, f"left {counts} graph nodes to the CPU")


def _compare_with_cpu(
    session: onnxruntime.InferenceSession, model: bytes, provider: ExecutionProvider
) -> None:
    """Run once on noise, which also compiles the provider's kernels before the first request."""
    model_input = session.get_inputs()[0]
    sample_shape = model_input.shape[1:]
    if not sample_shape or not all(isinstance(size, int) for size in sample_shape):
        return
    noise = np.random.default_rng(0).random([1, *sample_shape], np.float32)
    actual, expected = (
        l2_normalize(candidate.run(None, {model_input.name: noise})[0].ravel())
        for candidate in (session, _create_cpu_session(model))
    )
    if not (cosine := float(actual @ expected)) >= MIN_COSINE_TO_CPU:  # also true for NaN
        cause = f"computed an output with cosine {cosine:.3f} to the CPU's"
        raise ExecutionProviderError(provider, f"{cause} (minimum {MIN_COSINE_TO_CPU})")


def _build_minimal_model() -> onnx.ModelProto:
    """Return one convolution, which needs the provider's driver and libraries."""
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Conv", ["input", "weights"], ["output"])],
        "minimal",
        [onnx.helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, [1, 1, 4, 4])],
        [onnx.helper.make_tensor_value_info("output", onnx.TensorProto.FLOAT, [1, 1, 2, 2])],
        [onnx.numpy_helper.from_array(np.ones((1, 1, 3, 3), np.float32), "weights")],
    )
    opsets = [onnx.helper.make_opsetid("", 21)]
    return onnx.helper.make_model(graph, ir_version=10, opset_imports=opsets)


@contextmanager
def _report_provider_errors(provider: ExecutionProvider, action: str) -> Iterator[None]:
    try:
        yield
    except ExecutionProviderError:
        raise
    except Exception as error:  # ONNX Runtime's exceptions share no narrower base class
        detail = " ".join(str(error).split())
        raise ExecutionProviderError(provider, f"{action} ({detail})") from error
