"""The WebGPU tests need the `webgpu` extra, and a GPU or the software driver of .ci/run."""

import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx.helper import make_node, make_tensor_value_info

from faceroll_core import inference
from faceroll_core.embedding.fused import FusedExtractor
from faceroll_core.execution_providers import CPU, WEBGPU, ExecutionProviderError
from faceroll_core.imaging.decoding import decode_image
from faceroll_core.inference import OnnxSession, get_execution_provider, select_execution_provider
from faceroll_core.model_registry import DEFAULT_PROFILE, SFACE
from faceroll_core.pipeline import FacePipeline
from tests.models import require_models_directory
from tests.photos import read_orl_image

pytestmark = pytest.mark.xdist_group("inference")  # one process compiles the shaders

INPUTS = np.random.default_rng(0).random((20, 1, 4), np.float32)
WEIGHTS = np.arange(12, dtype=np.float32).reshape(4, 3)


def build_model(batch_size="n", node=None):
    """Return a matrix product that declares a batch size of 1, as InsightFace's models do."""
    product = make_node("MatMul", ["input", "weights"], ["product"])
    graph = onnx.helper.make_graph(
        [node] if node else [product, make_node("Neg", ["product"], ["output"])],
        "test",
        [make_tensor_value_info("input", onnx.TensorProto.FLOAT, [batch_size, 4])],
        [make_tensor_value_info("output", onnx.TensorProto.FLOAT, [1, None])],
        [] if node else [onnx.numpy_helper.from_array(-WEIGHTS, "weights")],
        value_info=[make_tensor_value_info("product", onnx.TensorProto.FLOAT, [1, 3])],
    )
    opsets = [onnx.helper.make_opsetid("", 21)]
    return onnx.helper.make_model(graph, ir_version=10, opset_imports=opsets).SerializeToString()


@pytest.fixture(autouse=True)
def restore_cpu_provider():
    yield
    select_execution_provider(CPU.name)


@pytest.fixture
def webgpu():
    pytest.importorskip(WEBGPU.plugin_module, reason="needs the webgpu extra")
    select_execution_provider(WEBGPU.name)


@pytest.mark.parametrize("name", ["cuda", "coreml", "openvino"])
def test_missing_provider_is_an_error_that_names_its_extra(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime_ep_openvino", None)
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: [CPU.runtime_name])
    with pytest.raises(ExecutionProviderError, match=f"is not .*--extra {name}"):
        select_execution_provider(name)
    assert get_execution_provider() is CPU


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.skipif(sys.platform == "darwin", reason="Core ML starts on macOS")
def test_listed_provider_that_does_not_start_is_an_error(monkeypatch):
    """ONNX Runtime creates a CPU session here, as it does for CUDA without its libraries."""
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CoreMLExecutionProvider"])
    with pytest.raises(ExecutionProviderError, match=r"failed to initialize.*--extra coreml"):
        select_execution_provider("coreml")


@pytest.mark.usefixtures("webgpu")
def test_webgpu_embeddings_match_the_cpu():
    directory = require_models_directory()
    actual_extractor = FusedExtractor(directory / SFACE.name)
    select_execution_provider(CPU.name)
    profile = DEFAULT_PROFILE.load(*(directory / file.name for file in DEFAULT_PROFILE.model_files))
    pipeline = FacePipeline(profile)
    images = [decode_image(read_orl_image(person, 1), 10**6) for person in (1, 2)]
    faces = [pipeline.extract_features(image, pipeline.detect_faces(image))[0] for image in images]

    actual = actual_extractor.extract_embeddings([face.chip for face in faces])
    expected = np.array([face.embedding for face in faces])
    assert actual_extractor.fingerprint == profile.extractor.fingerprint
    assert (actual * expected).sum(axis=1).min() > 0.99
    assert actual[0] @ expected[1] < 0.5
    assert not np.array_equal(actual, expected)  # the CPU's int8 network would be bit-identical


@pytest.mark.usefixtures("webgpu")
@pytest.mark.parametrize(
    ("batch_size", "max_batch_size", "use_provider", "expected_sizes"),
    [
        ("n", 16, True, [16, 4]),
        (1, 16, True, [1] * 20),
        ("n", 1, True, [1] * 20),
        ("n", 16, False, [1] * 20),
    ],
)
def test_batch_size_suits_the_model_and_the_provider(
    batch_size, max_batch_size, use_provider, expected_sizes, monkeypatch, capfd
):
    def record_batch(batch):
        sizes.append(len(batch))
        return compute_outputs(batch)

    provider = replace(WEBGPU, max_batch_size=max_batch_size)
    monkeypatch.setattr(inference, "_selected_provider", provider)
    session = OnnxSession(build_model(batch_size), use_provider=use_provider)
    sizes, compute_outputs = [], session.compute_outputs
    monkeypatch.setattr(session, "compute_outputs", record_batch)
    np.testing.assert_allclose(list(session.iter_outputs(INPUTS)), INPUTS[:, 0] @ WEIGHTS, 1e-4)
    assert sizes == expected_sizes
    assert "does not match actual shape" not in capfd.readouterr().err


@pytest.mark.usefixtures("webgpu")
def test_model_without_a_declared_input_shape_runs():
    model = onnx.load_from_string(build_model())
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.ClearField("shape")
    session = OnnxSession(model.SerializeToString(), use_provider=True)
    np.testing.assert_allclose(list(session.iter_outputs(INPUTS)), INPUTS[:, 0] @ WEIGHTS, 1e-4)


@pytest.mark.usefixtures("webgpu")
def test_webgpu_sessions_run_concurrently():
    sessions = [OnnxSession(build_model(), use_provider=True) for _ in range(2)]
    inputs = np.tile(INPUTS, (10, 1, 1))
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda session, batch: session(batch), sessions * 100, inputs))
    np.testing.assert_allclose(outputs, inputs @ WEIGHTS, 1e-4)


@pytest.mark.usefixtures("webgpu")
@pytest.mark.parametrize(
    ("op_type", "message"),
    [("Hardmax", "left 1 of 1 graph nodes to the CPU"), ("Undefined", "failed to load")],
)
def test_model_that_the_provider_cannot_run_is_an_error(op_type, message):
    with pytest.raises(ExecutionProviderError, match=f"{message}.*--extra webgpu"):
        OnnxSession(build_model(node=make_node(op_type, ["input"], ["output"])), use_provider=True)


@pytest.mark.usefixtures("webgpu")
@pytest.mark.parametrize("factor", [-1, np.nan])
def test_output_that_differs_from_the_cpu_is_an_error(factor, monkeypatch):
    reference = onnx.load_from_string(build_model())
    reference.graph.initializer[0].raw_data = (-WEIGHTS * np.float32(factor)).tobytes()
    reference_session = inference._create_cpu_session(reference.SerializeToString())
    monkeypatch.setattr(inference, "_create_cpu_session", lambda _: reference_session)
    with pytest.raises(ExecutionProviderError, match=r"cosine (-1\.000|nan) to the CPU"):
        OnnxSession(build_model(), use_provider=True)
