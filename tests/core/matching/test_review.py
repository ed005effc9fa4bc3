"""The audit, on synthetic embeddings with the dimensions and cosines of the fused profile."""

import time

import numpy as np
import pytest

from faceroll_core.arrays import l2_normalize
from faceroll_core.matching.labeled_embeddings import LabeledEmbeddings
from faceroll_core.matching.review import MAX_DUPLICATE_CANDIDATES, audit_gallery, find_non_faces

PRIOR_STD = 0.08
MATED_COSINE = 0.62


def create_samples(identities, labels, seed=0, dimensions=512):
    """Draw one embedding of each item of `identities`. A sample's id is its index."""
    rng = np.random.default_rng(seed)
    _, indices = np.unique(identities, return_inverse=True)
    centers = l2_normalize(rng.normal(size=(indices.max() + 1, dimensions)))
    noise = l2_normalize(rng.normal(size=(len(indices), dimensions)))
    embeddings = l2_normalize(
        MATED_COSINE**0.5 * centers[indices] + (1 - MATED_COSINE) ** 0.5 * noise
    )
    return LabeledEmbeddings(np.arange(len(indices)), np.array(labels), embeddings.astype("f"))


def parse_gallery(description, seed=0):
    """Each word of `description` is one label's samples, and each letter is a true identity."""
    words = description.split()
    labels = [label for label, word in enumerate(words) for _ in word]
    return create_samples(list("".join(words)), labels, seed)


def list_findings(samples):
    """Return (kind, the two labels) for a merge, else (kind, sample id, its counterpart)."""
    return sorted(
        (item.kind, item.label, item.suggested_label)
        if item.kind == "same_person"
        else (
            item.kind,
            item.sample_id,
            item.other_sample_id if item.kind == "conflict" else item.suggested_label,
        )
        for item in audit_gallery(samples, PRIOR_STD, PRIOR_STD)
    )


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("a", []),
        ("aaa", []),
        ("a b c", []),
        ("aaa bb c ddddd", []),
        ("a a", [("same_person", 1, 0)]),
        ("aa aaa bbb", [("same_person", 0, 1)]),
        ("aaaaa a", [("same_person", 1, 0)]),
        ("aaa bbba", [("mislabelled", 6, 0)]),
        ("aaa ba", [("mislabelled", 4, 0)]),
        ("a ba", [("mislabelled", 2, 0)]),
        ("aaa aab ccc", [("mislabelled", 3, 0), ("mislabelled", 4, 0)]),
        ("aaa aab bbb", [("mislabelled", 5, 2), ("same_person", 1, 0)]),
        ("ab", [("conflict", 1, 0)]),
        ("ab ccc", [("conflict", 1, 0)]),
        ("abc ddd", [("conflict", 1, 0), ("conflict", 2, 0)]),
        ("aab", [("outlier", 2, None)]),
        ("aaab ccc", [("outlier", 3, None)]),
    ],
)
def test_gallery_has_exactly_the_expected_findings(description, expected, seed):
    assert list_findings(parse_gallery(description, seed)) == expected


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("description", ["ab ab", "a abb", "aaaa aabb", "aaabbb aaa", "aabb aabb"])
def test_no_merge_is_proposed_for_a_label_with_two_identities(description, seed):
    kinds = {kind for kind, *_ in list_findings(parse_gallery(description, seed))}
    assert "same_person" not in kinds


def test_every_pair_of_names_is_listed_for_eight_people_under_four_names_each():
    samples = create_samples(np.arange(32) // 4, np.arange(32))
    assert list_findings(samples) == [
        ("same_person", label, other)
        for label in range(32)
        for other in range(label // 4 * 4, label)
    ]


def test_finding_count_is_linear_in_the_names_of_one_person():
    findings = list_findings(create_samples(np.zeros(600), np.arange(600)))
    assert {label for _, label, _ in findings} == set(range(1, 600))
    assert len(findings) <= 600 * MAX_DUPLICATE_CANDIDATES


def test_empty_gallery_has_no_findings():
    samples = LabeledEmbeddings.concatenate([])
    assert list_findings(samples) == find_non_faces(samples, [], PRIOR_STD) == []


def test_undetected_sample_is_a_non_face_unless_it_matches_a_detected_face_of_its_label():
    findings = find_non_faces(parse_gallery("aaax xx"), [2, 3, 4, 5], PRIOR_STD)
    assert [(item.kind, item.sample_id) for item in findings] == [("no_face", i) for i in (3, 4, 5)]


def test_ten_thousand_samples_take_less_than_a_second():
    labels = np.arange(10_000) // 2
    samples = create_samples(labels, labels)
    start_s = time.thread_time()
    assert list_findings(samples) == []
    assert time.thread_time() - start_s < 1
