"""Embeddings and landmarks equal those that their fingerprint stands for.

A change that fails here must raise the extractor's version, so that galleries are re-embedded.
The golden chips are synthetic, so golden_embeddings.npz holds no person's template.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest

from faceroll_core.imaging.alignment import decode_chip
from faceroll_core.imaging.chip import CHIP_SIDE, REFERENCE_LANDMARKS, Chip
from faceroll_core.imaging.decoding import decode_image
from faceroll_core.model_registry import SFACE, YUNET, load_classic_profile, load_fused_profile
from tests.models import require_models_directory
from tests.photos import read_orl_image

GOLDEN_PATH = Path(__file__).with_name("golden_embeddings.npz")
MIN_COSINE = 0.999  # rounding differs between processors
RELEASED_FINGERPRINTS = {"classic": "gom-1-4077fafc8e392450", "fused": "fused-1-821b1ac29f7e88d6"}


def load_profile(name):
    if name == "classic":
        return load_classic_profile()
    return load_fused_profile(
        require_models_directory() / YUNET.name, require_models_directory() / SFACE.name
    )


def create_synthetic_chips():
    """Return smooth random textures at three exposures."""
    rng = np.random.default_rng(0)
    textures = (rng.integers(0, peak, (24, 24, 3), dtype=np.uint8) for peak in (256, 140, 50))
    return [
        Chip(cv2.resize(texture, (CHIP_SIDE, CHIP_SIDE)), REFERENCE_LANDMARKS)
        for texture in textures
    ]


def compute_outputs(profile):
    detector = profile.create_detector()
    faces = [
        detector.detect_faces(decode_image(read_orl_image(person, 1), 2**20))[0]
        for person in (1, 2, 3)
    ]
    return {
        "embeddings": profile.extractor.extract_embeddings(create_synthetic_chips()),
        "landmarks": np.array([face.landmarks for face in faces]),
    }


@pytest.mark.parametrize("name", ["classic", "fused"])
def test_fingerprint_embeddings_and_landmarks_are_unchanged(name):
    profile = load_profile(name)
    outputs, golden = compute_outputs(profile), np.load(GOLDEN_PATH)
    extractors = profile.extractor, *profile.previous_extractors
    assert RELEASED_FINGERPRINTS[name] in [extractor.fingerprint for extractor in extractors]
    assert (outputs["embeddings"] * golden[f"{name}_embeddings"]).sum(axis=1).min() > MIN_COSINE
    np.testing.assert_allclose(outputs["landmarks"], golden[f"{name}_landmarks"], atol=0.2)


def test_released_chips_give_their_stored_embeddings(released_data_directory):
    with closing(sqlite3.connect(released_data_directory / "faceroll.db")) as database:
        query = "SELECT jpeg, landmarks, data FROM chips JOIN vectors USING (sample_key)"
        rows = database.execute(query).fetchall()
    chips = [decode_chip(jpeg, json.loads(landmarks)) for jpeg, landmarks, _ in rows]
    stored = np.array([np.frombuffer(data, "<f4") for _, _, data in rows])
    embeddings = load_profile("fused").previous_extractors[0].extract_templates(chips)
    assert len(rows) == 66
    assert (embeddings * stored).sum(axis=1).min() > MIN_COSINE
