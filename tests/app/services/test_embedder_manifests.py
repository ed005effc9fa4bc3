"""Which manifests load, and the cause that each refusal names."""

import numpy as np
import onnx
import pytest

from faceroll.runtime.embedder_files import load_configured_embedder, save_calibration
from faceroll.settings import Settings
from faceroll_core.arrays import l2_normalize
from faceroll_core.embedder_spec import (
    ARCFACE_INPUT,
    ARCFACE_LANDMARKS,
    EmbedderError,
    EmbedderStatistics,
)
from faceroll_core.embedding.network import OnnxNetwork
from faceroll_core.embedding.onnx_model import read_model
from faceroll_core.embedding.synthetic_faces import draw_faces
from tests.embedders import SIDE, build_model, write_manifest
from tests.photos import require_shared_path

INTEL_KEYS = {
    "input_size": 128,
    "channel_order": "BGR",
    "mean": 0,
    "std": 1,
    "landmarks": [
        [0.3156, 0.4616],
        [0.6826, 0.4616],
        [0.5003, 0.6405],
        [0.3495, 0.8247],
        [0.6534, 0.8247],
    ],
}
LANDMARKS = np.array(ARCFACE_LANDMARKS)


def load_manifest(path):
    return load_configured_embedder(Settings(embedder=str(path), data_dir=path.parent / "data"))


def embed_faces(embedder):
    return embedder.extractor.extract_embeddings(draw_faces(2))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"input_size": 112}, "input_size is 112×112, but the model takes 64×64"),
        ({"channel_order": "GRB"}, "channel_order: "),
        ({"std": 0}, "std: "),
        ({"std": None}, "std: Field required"),
        ({"colour": "RGB"}, "colour: Extra inputs"),
        ({"mean": 0, "std": 1}, "mean and std: with this scaling the model cannot"),
        ({"landmarks": LANDMARKS[:4].tolist()}, "landmarks: "),
        ({"landmarks": LANDMARKS[:, ::-1].tolist()}, "not an upright face"),
        ({"landmarks": LANDMARKS[[1, 0, 2, 4, 3]].tolist()}, "not an upright face"),
        ({"landmarks": (LANDMARKS * 112).tolist()}, "outside the input"),
        ({"landmarks": (LANDMARKS / 4).tolist()}, "eye distance is 0.08"),
        ({"file": "absent.onnx"}, "absent.onnx does not exist"),
        ({"file": "tiny.toml"}, "not a valid ONNX model"),
        ({"model": build_model(dimensions=2)}, "not an embedding: expected a vector"),
        ({"model": build_model(last_op="Softmax")}, "class probabilities"),
        ({"model": build_model(last_op="Log")}, "not finite"),
    ],
)
def test_a_wrong_manifest_is_refused_with_the_cause(tmp_path, keys, cause):
    with pytest.raises(EmbedderError, match=cause):
        load_manifest(write_manifest(tmp_path, **keys))


def test_a_manifest_from_windows_loads_or_names_the_cause(tmp_path):
    expected = load_manifest(write_manifest(tmp_path / "models")).extractor.fingerprint
    path = write_manifest(tmp_path, file="PATH", channel_order="rgb")
    text = path.read_text()
    path.write_text(text.replace('"PATH"', r"'.\models\tiny.onnx'"), "utf-8-sig", newline="\r\n")
    assert load_manifest(path).extractor.fingerprint == expected
    for file, encoding, cause in [
        (r"C:\Users\tiny.onnx", "utf-8", "forward slashes"),
        (r"models\tiny.onnx", "utf-8", "forward slashes"),
        ("models/tiny.onnx", "utf-16", "not UTF-8"),
    ]:
        path.write_text(text.replace("PATH", file), encoding)
        with pytest.raises(EmbedderError, match=cause):
            load_manifest(path)


def test_external_data_loads_only_from_the_directory_of_the_model(tmp_path):
    path = write_manifest(tmp_path / "model")
    expected = embed_faces(load_manifest(path))
    model_path = path.with_suffix(".onnx")
    onnx.save(build_model(), model_path, save_as_external_data=True, location="weights.bin")
    np.testing.assert_array_equal(embed_faces(load_manifest(path)), expected)

    (tmp_path / "model/weights.bin").rename(tmp_path / "weights.bin")
    model = onnx.load(model_path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../weights.bin"
    model_path.write_bytes(model.SerializeToString())
    with pytest.raises(EmbedderError, match="outside the model's directory"):
        load_manifest(path)


def test_the_fingerprint_covers_the_model_and_its_settings_but_not_its_name(tmp_path):
    reference = load_manifest(write_manifest(tmp_path))
    renamed = load_manifest(write_manifest(tmp_path, "renamed"))
    assert renamed.extractor.fingerprint == reference.extractor.fingerprint
    for keys in ({"channel_order": "BGR"}, {"std": 128}, {"model": build_model(seed=1)}):
        other = load_manifest(write_manifest(tmp_path, "other", **keys))
        assert other.extractor.fingerprint != reference.extractor.fingerprint


def test_channels_last_and_landmarks_in_pixels_give_the_same_embeddings(tmp_path):
    model, landmarks = build_model(is_channels_last=True), (LANDMARKS * SIDE).tolist()
    actual = load_manifest(write_manifest(tmp_path, "other", model, landmarks=landmarks))
    expected = load_manifest(write_manifest(tmp_path))
    np.testing.assert_allclose(embed_faces(actual), embed_faces(expected), atol=1e-5)


def test_a_calibration_applies_only_to_the_settings_it_was_fitted_for(tmp_path):
    path = write_manifest(tmp_path)
    settings = Settings(embedder=str(path), data_dir=tmp_path / "data")
    statistics = EmbedderStatistics(0.1, 0.11, 0.12, (0.01,) * 96)
    calibration_path = save_calibration(settings, load_manifest(path), statistics)
    assert load_manifest(path).priors.tail_std == 0.11
    assert not load_manifest(write_manifest(tmp_path, "other", std=128)).is_calibrated
    calibration_path.write_text("{")
    with pytest.raises(EmbedderError, match=r"calibration\.json is damaged"):
        load_manifest(path)


def test_a_real_model_is_accepted_with_its_scaling_and_refused_with_another(tmp_path):
    file = str(require_shared_path("models/face-reidentification-retail-0095.onnx"))
    embedder = load_manifest(write_manifest(tmp_path, file=file, **INTEL_KEYS))
    assert embedder.extractor.deep_dimensions == 256
    with pytest.raises(EmbedderError, match="with mean = 0, std = 1 it can"):
        load_manifest(write_manifest(tmp_path, file=file, **INTEL_KEYS | {"std": 255}))


def test_the_channel_order_of_a_registered_file_is_known(tmp_path):
    file = str(require_shared_path("models/w600k_mbf.onnx"))
    with pytest.raises(EmbedderError, match="channel_order: this model takes RGB"):
        load_manifest(write_manifest(tmp_path, file=file, input_size=112, channel_order="BGR"))


def test_w600k_mbf_in_int8_agrees_with_the_float_model(tmp_path):
    path = require_shared_path("models/w600k_mbf.onnx")
    settings = Settings(embedder="w600k_mbf", models_dir=path.parent, data_dir=tmp_path)
    embedder = load_configured_embedder(settings)
    assert embedder.notice is None
    actual, expected = (
        l2_normalize(network.embed_exposed(draw_faces(3)))
        for network in (
            embedder.extractor.network,
            OnnxNetwork.from_model(read_model(path), ARCFACE_INPUT),
        )
    )
    assert (actual * expected).sum(axis=1).min() > 0.99
