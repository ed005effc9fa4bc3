from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faceroll_core.arrays import l2_normalize
from faceroll_core.matching import search
from faceroll_core.matching.gallery import HASH_TABLE_SIZE, MIN_HASHED_ROWS, Gallery
from faceroll_core.matching.labeled_embeddings import LabeledEmbeddings
from faceroll_core.matching.search import search_top_k

EMBEDDINGS = np.random.default_rng(0).normal(size=(120, 24)).astype(np.float32)
EMBEDDINGS /= np.linalg.norm(EMBEDDINGS, axis=1, keepdims=True)


def make_sample(sample_id):
    return LabeledEmbeddings(
        np.array([sample_id]), np.array([sample_id % 15]), EMBEDDINGS[[sample_id]]
    )


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.integers(0, 99), max_size=300))
def test_top_k_search_equals_brute_force_after_additions_and_removals(toggled_ids):
    gallery, enrolled_ids = Gallery(24), set()
    for sample_id in toggled_ids:
        gallery.remove([sample_id]) if sample_id in enrolled_ids else gallery.add(
            make_sample(sample_id)
        )
        enrolled_ids ^= {sample_id}
    labels, cosines = search_top_k(gallery.get_view(), EMBEDDINGS[100:], 5)
    assert gallery.get_view().person_count == len({sample_id % 15 for sample_id in enrolled_ids})
    for probe, probe_labels, probe_cosines in zip(EMBEDDINGS[100:], labels, cosines, strict=True):
        best_cosines = {}
        for sample_id in enrolled_ids:
            best_cosines[sample_id % 15] = max(
                best_cosines.get(sample_id % 15, -1), EMBEDDINGS[sample_id] @ probe
            )
        np.testing.assert_allclose(
            probe_cosines, sorted(best_cosines.values(), reverse=True)[:5], atol=0.01
        )
        np.testing.assert_allclose(
            probe_cosines, [best_cosines[label] for label in probe_labels], atol=0.01
        )


def test_view_excludes_later_enrollments():
    gallery = Gallery(24)
    gallery.add(make_sample(1))
    view = gallery.get_view()
    for sample_id in range(2, 100):
        gallery.add(make_sample(sample_id))
    assert search_top_k(view, EMBEDDINGS[[2]], 5)[0].tolist() == [[1]]


def test_view_keeps_its_embeddings_when_a_sample_is_removed_or_relabeled():
    gallery = Gallery(24)
    gallery.add(make_sample(1))
    view = gallery.get_view()
    expected = view.get_embeddings(view.get_live_rows())
    gallery.remove([1])
    gallery.add(make_sample(1))
    gallery.compact()
    np.testing.assert_array_equal(view.get_embeddings(view.get_live_rows()), expected)
    assert not view.codes.flags.writeable


def test_compaction_releases_removed_codes():
    gallery = Gallery(24)
    gallery.add(make_sample(1))
    gallery.remove([1])
    assert gallery.compact()
    assert not gallery.get_view().codes.base.any()
    assert not gallery.get_view().signs.base.any()
    assert not gallery.compact()


@pytest.fixture
def low_prefilter_limits(monkeypatch):
    monkeypatch.setattr(search, "MAX_EXHAUSTIVE_ROWS", 1000)
    monkeypatch.setattr(search, "MIN_RESCORED_ROWS", 500)


def create_random_gallery(labels, dimensions):
    """Return a gallery with 8 auxiliary dimensions, and noisy probes of its first 50 rows."""
    generator = np.random.default_rng(0)
    embeddings = generator.standard_normal((len(labels), dimensions + 8), np.float32)
    gallery = Gallery(dimensions + 8, 8)
    gallery.add(LabeledEmbeddings(np.arange(len(labels)), labels, l2_normalize(embeddings)))
    noise = generator.standard_normal((50, dimensions), np.float32)
    return gallery, l2_normalize(embeddings[:50, :dimensions] + 1.5 * noise)


def search_exhaustively(view, probes, k):
    return search_top_k(replace(view, sign_dimensions=0), probes, k)


@pytest.mark.usefixtures("low_prefilter_limits")
@pytest.mark.parametrize("dimensions", [100, 128, 200, 512])
def test_prefiltered_search_finds_the_best_match_of_mated_and_impostor_probes(dimensions):
    gallery, probes = create_random_gallery(np.arange(3000), dimensions)
    view, probes = gallery.get_view(), np.vstack([probes, -probes])
    for actual, expected in zip(
        search_top_k(view, probes, 1), search_exhaustively(view, probes, 1), strict=True
    ):
        np.testing.assert_array_equal(actual, expected)
    assert len(search._prefilter_rows(view, probes[0])) < 600


@pytest.mark.usefixtures("low_prefilter_limits")
def test_prefiltered_search_is_exact_when_most_rows_are_removed():
    gallery, probes = create_random_gallery(np.arange(3000), 128)
    gallery.remove(range(2900))
    view = gallery.get_view()
    np.testing.assert_array_equal(
        search_top_k(view, probes, 12)[0], search_exhaustively(view, probes, 12)[0]
    )


@pytest.mark.usefixtures("low_prefilter_limits")
def test_prefiltered_search_returns_k_labels_when_one_person_has_most_rows():
    gallery, probes = create_random_gallery(np.minimum(np.arange(3000), 11), 128)
    labels, _ = search_top_k(gallery.get_view(), probes, 12)
    assert (np.sort(labels) == np.arange(12)).all()


def test_row_lookup_in_a_large_gallery_ignores_hash_collisions_and_removed_rows():
    labels = np.arange(MIN_HASHED_ROWS) % 3 * HASH_TABLE_SIZE + np.arange(MIN_HASHED_ROWS) // 6
    gallery, _ = create_random_gallery(labels, 8)
    gallery.remove([6, HASH_TABLE_SIZE + 7])
    view = gallery.get_view()
    assert view.find_rows_by_label([1, HASH_TABLE_SIZE]).tolist() == [1, 4, 9]
    assert view.find_rows_by_id([8, 7, 6]).tolist() == [7, 8]
    assert view.find_rows_by_id([]).tolist() == []
