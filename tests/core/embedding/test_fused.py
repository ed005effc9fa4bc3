from dataclasses import replace

import numpy as np
import pytest

from faceroll_core.embedding.fused import GOM_DIMENSIONS, GOM_WEIGHT, FusedExtractor
from faceroll_core.imaging.alignment import decode_chip, encode_chip
from faceroll_core.imaging.chip import CHIP_SIDE, REFERENCE_LANDMARKS, Chip
from faceroll_core.matching.calibration import ImpostorPriors
from faceroll_core.matching.gallery import GalleryView
from faceroll_core.matching.labeled_embeddings import LabeledEmbeddings
from faceroll_core.matching.matcher import Matcher
from faceroll_core.matching.model import Calibration, MatcherModel
from faceroll_core.matching.probes import Probes
from faceroll_core.matching.scoring import FusionWeights


@pytest.fixture(scope="module")
def extractor(sface_path):
    return FusedExtractor(sface_path)


@pytest.fixture(scope="module")
def embeddings(extractor, cfp_chips):
    return extractor.extract_embeddings(cfp_chips)


def test_embeddings_are_float32_unit_vectors_with_sface_first(extractor, cfp_chips, embeddings):
    assert embeddings.shape == (len(cfp_chips), extractor.dimensions)
    assert embeddings.dtype == np.float32
    np.testing.assert_allclose(np.linalg.norm(embeddings, axis=1), 1, rtol=1e-5)
    gom = embeddings[:, extractor.deep_dimensions :]
    np.testing.assert_allclose((gom**2).sum(axis=1), GOM_WEIGHT, rtol=1e-5)


def test_empty_batch_gives_empty_array(extractor):
    assert extractor.extract_embeddings([]).shape == (0, extractor.dimensions)


def test_nearest_neighbor_is_mated_and_impostor_scores_average_zero(embeddings):
    labels = np.arange(len(embeddings)) // 3
    cosines = embeddings @ embeddings.T - 2 * np.eye(len(embeddings))
    np.testing.assert_array_equal(labels[cosines.argmax(axis=1)], labels)
    assert abs(cosines[labels[:, None] != labels].mean()) < 0.05


def test_embedding_is_stable_under_underexposure(extractor, cfp_chips, embeddings):
    dark = [replace(chip, pixels=chip.pixels // 12) for chip in cfp_chips]
    assert (extractor.extract_embeddings(dark) * embeddings).sum(axis=1).mean() > 0.85


def test_embedding_is_stable_under_jpeg_encoding(extractor, cfp_chips, embeddings):
    stored = [decode_chip(encode_chip(chip), chip.landmarks) for chip in cfp_chips]
    assert (extractor.extract_embeddings(stored) * embeddings).sum(axis=1).min() > 0.95


@pytest.mark.parametrize("level", [0, 127, 255])
def test_uniform_chip_is_finite_and_matches_no_face(extractor, embeddings, level):
    flat = extractor.extract_embeddings(
        [Chip(np.full((CHIP_SIDE, CHIP_SIDE, 3), level, np.uint8), REFERENCE_LANDMARKS)]
    )
    assert np.linalg.norm(flat) == pytest.approx(1)
    assert (embeddings @ flat[0]).max() < 0.3


def test_template_is_invariant_to_mirroring_in_its_sface_part(extractor, cfp_chips, embeddings):
    mirrored = [replace(chip, pixels=chip.pixels[:, ::-1].copy()) for chip in cfp_chips]
    templates, mirrored_templates = map(extractor.extract_templates, (cfp_chips, mirrored))
    sface = np.s_[:, : extractor.deep_dimensions]
    np.testing.assert_allclose(templates[sface], mirrored_templates[sface], atol=1e-5)
    assert not np.allclose(templates[sface], embeddings[sface], atol=1e-3)


@pytest.mark.parametrize("auxiliary_weight", [0, 0.1])
def test_primary_embeddings_score_alike_only_if_the_matcher_says_so(
    extractor, cfp_chips, embeddings, auxiliary_weight
):
    ids = np.arange(len(embeddings))
    gallery = GalleryView.from_embeddings(LabeledEmbeddings(ids, ids, embeddings)[::3])
    model = MatcherModel(None, Calibration(0.1, FusionWeights(auxiliary_weight)))
    matcher = Matcher(gallery, model, ImpostorPriors(0.1, 0.1, 0.1, None, GOM_DIMENSIONS))
    full_scores, primary_scores = (
        matcher.rank_candidates(Probes(probes, np.zeros(2)))[1]
        for probes in (embeddings[1:3], extractor.extract_primary_embeddings(cfp_chips[1:3]))
    )
    assert matcher.reads_primary_only == (not auxiliary_weight)
    assert np.allclose(full_scores, primary_scores, atol=1e-5) == matcher.reads_primary_only
