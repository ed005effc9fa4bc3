import cv2
import numpy as np
import pytest

from faceroll_core.inference import OnnxSession
from faceroll_core.model_registry import SFACE, YUNET
from faceroll_core.onnx_graph import load_dequantized_graph
from tests.photos import require_shared_path


@pytest.mark.parametrize(("model_file", "side"), [(YUNET, 640), (SFACE, 112)])
def test_dequantized_graph_matches_opencv(model_file, side):
    path = require_shared_path(f"models/{model_file.name}")
    batch = np.random.default_rng(0).uniform(0, 255, (1, 3, side, side)).astype(np.float32)
    model, oracle = load_dequantized_graph(path), cv2.dnn.readNet(str(path))
    oracle.setInput(batch, model.graph.input[0].name)
    expected = oracle.forward([output.name for output in model.graph.output])
    for actual_output, expected_output in zip(
        OnnxSession(model.SerializeToString()).compute_outputs(batch), expected, strict=True
    ):
        np.testing.assert_allclose(actual_output, expected_output, atol=1e-3)


def test_session_accepts_any_input_size():
    session = OnnxSession(
        load_dequantized_graph(require_shared_path(f"models/{YUNET.name}")).SerializeToString()
    )
    for height, width in ((64, 96), (256, 32)):
        scores = session(np.zeros((1, 3, height, width), np.float32))
        assert scores.shape == (1, height * width // 64, 1)
