"""A fingerprint changes with every file and setting that changes the embeddings."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from faceroll_core.embedding import fused, gabor, gom, gom_extractor, ordinal, pca, sface_int8
from faceroll_core.embedding.extractor import compute_fingerprint
from faceroll_core.embedding.fused import (
    BUNDLED_WHITENING_PATH,
    FusedExtractor,
    compute_fused_fingerprint,
)
from faceroll_core.embedding.gom_extractor import GomExtractor, compute_gom_fingerprint
from faceroll_core.embedding.pca import BUNDLED_PCA_PATH, GomPca
from faceroll_core.imaging import exposure
from faceroll_core.imaging.chip import CHIP_SIDE, REFERENCE_LANDMARKS, Chip

CHIP = Chip(
    np.random.default_rng(0).integers(0, 256, (CHIP_SIDE, CHIP_SIDE, 3), np.uint8),
    REFERENCE_LANDMARKS,
)
# Computed from fingerprinted settings, or imported only to compute them.
DERIVED_CONSTANTS = {
    gom: {"BLOCK_SIDE", "BLOCK_COUNT", "DESCRIPTOR_SHAPE", *vars(gabor), *vars(ordinal)},
    ordinal: {"STRIDE", "SPAN", "FILTER_COUNT", "INNER_TAP", "OUTER_TAP"},
    sface_int8: {"CHIP_MARGIN", "FACE_SIDE"},
}


def list_settings(*modules):
    """List the constants of `modules`, so that a new one fails until it is fingerprinted."""
    return [
        pytest.param(module, name, id=f"{module.__name__.rpartition('.')[2]}.{name}")
        for module in modules
        for name in vars(module)
        if name.isupper()
        and not name.endswith("_PATH")
        and name not in DERIVED_CONSTANTS.get(module, ())
    ]


def perturb_value(value):
    if isinstance(value, tuple):
        return (perturb_value(value[0]), *value[1:])
    if isinstance(value, slice):
        return slice(value.start + 1, value.stop)
    return value + 1


def assert_embeddings_and_fingerprints_differ(first, second):
    assert not np.array_equal(first.extract_embeddings([CHIP]), second.extract_embeddings([CHIP]))
    assert first.fingerprint != second.fingerprint


GOM_SETTINGS = list_settings(gabor, ordinal, gom, pca, gom_extractor)


@pytest.fixture(scope="module")
def fused_extractor(sface_path):
    return FusedExtractor(sface_path)


@pytest.fixture
def modified_pca_path(tmp_path):
    bundled = GomPca.load(BUNDLED_PCA_PATH)
    replace(bundled, mean=bundled.mean + 1).save(tmp_path / "pca.npz")
    return tmp_path / "pca.npz"


@pytest.mark.parametrize(("module", "name"), GOM_SETTINGS)
def test_gom_fingerprint_covers_setting(module, name, monkeypatch):
    original = compute_gom_fingerprint(BUNDLED_PCA_PATH)
    monkeypatch.setattr(module, name, perturb_value(getattr(module, name)))
    assert compute_gom_fingerprint(BUNDLED_PCA_PATH) != original


@pytest.mark.parametrize(
    ("module", "name"), GOM_SETTINGS + list_settings(exposure, sface_int8, fused)
)
def test_fused_fingerprint_covers_setting(module, name, tmp_path, monkeypatch):
    model_path = tmp_path / "sface.onnx"
    model_path.touch()  # hashed, but not loaded
    original = compute_fused_fingerprint(model_path, BUNDLED_WHITENING_PATH)
    monkeypatch.setattr(module, name, perturb_value(getattr(module, name)))
    assert compute_fused_fingerprint(model_path, BUNDLED_WHITENING_PATH) != original


@pytest.mark.parametrize("options", [{"scales": (1, 3)}, {"dimensions": 384}], ids=str)
def test_gom_fingerprint_covers_constructor_options(options):
    assert_embeddings_and_fingerprints_differ(GomExtractor(**options), GomExtractor())


def test_gom_fingerprint_covers_pca_file(modified_pca_path):
    assert_embeddings_and_fingerprints_differ(GomExtractor(modified_pca_path), GomExtractor())


def test_equivalent_gom_options_give_equal_embeddings_and_fingerprints():
    default = GomExtractor()
    explicit = GomExtractor(scales=[4, 3, 2, 1, 0], dimensions=default.dimensions)
    assert explicit.fingerprint == default.fingerprint == compute_gom_fingerprint(BUNDLED_PCA_PATH)
    assert len(default.fingerprint) <= 64
    np.testing.assert_array_equal(
        explicit.extract_embeddings([CHIP]), default.extract_embeddings([CHIP])
    )


def test_fused_fingerprint_is_reproducible(fused_extractor, sface_path):
    expected = compute_fused_fingerprint(sface_path, BUNDLED_WHITENING_PATH)
    assert fused_extractor.fingerprint == expected
    assert len(expected) <= 64


def test_fused_fingerprint_covers_whitening_file(fused_extractor, sface_path, tmp_path):
    with np.load(BUNDLED_WHITENING_PATH) as bundled:
        np.savez(tmp_path / "whitening.npz", mean=bundled["mean"] + 1, axes=bundled["axes"])
    modified = FusedExtractor(sface_path, tmp_path / "whitening.npz")
    assert_embeddings_and_fingerprints_differ(modified, fused_extractor)


def test_fused_fingerprint_covers_model_file(fused_extractor, sface_path, tmp_path):
    model = onnx.load(sface_path)
    norm = next(node for node in model.graph.node if node.op_type == "BatchNormalization")
    next(attribute for attribute in norm.attribute if attribute.name == "epsilon").f = 1.0
    onnx.save(model, tmp_path / "sface.onnx")
    modified = FusedExtractor(tmp_path / "sface.onnx")
    assert_embeddings_and_fingerprints_differ(modified, fused_extractor)


@pytest.mark.parametrize(
    ("module", "name"), [(fused, "BUNDLED_PCA_PATH"), (sface_int8, "BUNDLED_RANGES_PATH")]
)
def test_fused_fingerprint_covers_bundled_file(module, name, tmp_path, monkeypatch):
    model_path, modified_path = tmp_path / "sface.onnx", tmp_path / "modified"
    model_path.touch()
    modified_path.write_bytes(getattr(module, name).read_bytes() + b"\0")
    original = compute_fused_fingerprint(model_path, BUNDLED_WHITENING_PATH)
    monkeypatch.setattr(module, name, modified_path)
    assert compute_fused_fingerprint(model_path, BUNDLED_WHITENING_PATH) != original


def test_only_version_1_values_are_omitted_from_the_hash():
    baseline = compute_fingerprint("gom", 1, [b"file"], {})
    assert compute_fingerprint("gom", 1, [b"file"], {"gom.bin_count": 64}) == baseline
    assert compute_fingerprint("gom", 1, [b"file"], {"gom.bin_count": 32}) != baseline
    assert compute_fingerprint("gom", 1, [b"file"], {"gom.unlisted": None}) != baseline
