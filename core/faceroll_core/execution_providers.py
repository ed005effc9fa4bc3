"""The ONNX Runtime execution providers that can run the embedding model.

Importing this module loads no numeric library, so settings and the command line can use it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class ExecutionProvider:
    name: str  # the value of FACEROLL_EXECUTION_PROVIDER, and the name of its install extra
    runtime_name: str
    requirements: str = ""  # what it needs besides its extra
    plugin_module: str | None = None  # None for a provider that is built into ONNX Runtime
    options: Mapping[str, str] = field(default_factory=dict)
    max_batch_size: int = 1


class ExecutionProviderError(Exception):
    """The selected provider is unavailable, or cannot run a model."""

    def __init__(self, provider: ExecutionProvider, cause: str) -> None:
        # Unlike `cause`, it quotes no library's message, so any caller may see it.
        self.summary = (
            f"the {provider.name} execution provider cannot run them: check the `{provider.name}` "
            "extra and the log"
        )
        super().__init__(
            f"the {provider.name} execution provider {cause}. It needs the `{provider.name}` extra "
            f'(`uv sync --extra {provider.name}` or `pip install ".[{provider.name}]"`) and '
            f"{provider.requirements}. To run without it, set FACEROLL_EXECUTION_PROVIDER=cpu"
        )


# A batch's feature maps would not fit in the CPU cache.
CPU = ExecutionProvider("cpu", "CPUExecutionProvider")
CUDA = ExecutionProvider(
    "cuda",
    "CUDAExecutionProvider",
    "an NVIDIA driver for CUDA 13. `onnxruntime` and `onnxruntime-gpu` share a directory, so add "
    "`--no-install-package onnxruntime --reinstall-package onnxruntime-gpu` to `uv sync`, or run "
    "`pip install --force-reinstall --no-deps onnxruntime-gpu` afterwards",
    # The default, exhaustive search would stall the first request of each batch size.
    options={"cudnn_conv_algo_search": "HEURISTIC"},
    max_batch_size=32,
)
# OpenVINO and Core ML compile a graph for its shapes, so they get the fixed batch size 1.
OPENVINO = ExecutionProvider(
    "openvino",
    "OpenVINOExecutionProvider",
    "an Intel CPU or GPU, on x86-64 Linux or Windows",
    plugin_module="onnxruntime_ep_openvino",
)
COREML = ExecutionProvider(
    "coreml", "CoreMLExecutionProvider", "macOS", options={"ModelFormat": "MLProgram"}
)
WEBGPU = ExecutionProvider(
    "webgpu",
    "WebGpuExecutionProvider",
    "a GPU with a Vulkan, Direct3D 12 or Metal driver",
    plugin_module="onnxruntime_ep_webgpu",
    max_batch_size=16,
)
EXECUTION_PROVIDERS = {
    provider.name: provider for provider in (CPU, CUDA, OPENVINO, COREML, WEBGPU)
}
