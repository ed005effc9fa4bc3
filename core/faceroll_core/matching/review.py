"""Gallery audit: mislabeled samples, duplicate identities, conflicting samples and outliers.

A class is the set of samples that share a label.
"""

from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

import numpy as np

from faceroll_core.arrays import BoolArray, FloatArray, IntArray, l2_normalize
from faceroll_core.matching.calibration import compute_threshold
from faceroll_core.matching.labeled_embeddings import LabeledEmbeddings
from faceroll_core.matching.scoring import sum_by_label
from faceroll_core.subspace.fuzzy import compute_interval_memberships

# In the order of the review list.
FindingKind = Literal["mislabelled", "same_person", "no_face", "conflict", "outlier", "poor_photo"]

# The FPIRs that set the two cosine thresholds. The first is looser, because no finding depends on
# it alone.
MATCH_FPIR = 0.02
STRICT_MATCH_FPIR = 0.0005
# Lowers STRICT_MATCH_FPIR in a large gallery, where every class is a search of its own.
MAX_EXPECTED_FALSE_MATCHES = 0.1
MIN_MEMBERSHIP_GAP = 0.15
MIN_MATED_SIMILARITY = 2.0  # in impostor standard deviations; below it, a sample is a mismatch
MAX_MISMATCH_FRACTION = 0.25  # of the sample pairs between two classes of one identity
MAX_COMPARED_SAMPLES = 1000  # per class; bounds the matrix of those pairs
# Per class. Keeps the list linear in the class count when one person has very many names.
MAX_DUPLICATE_CANDIDATES = 5
ROW_BATCH_SIZE = 512


class Finding(NamedTuple):
    kind: FindingKind
    sample_id: int
    label: int  # the sample's current label
    strength: float  # in [0, 1]; comparable only within one kind
    suggested_label: int | None = None  # mislabelled and same_person: the class that matches
    other_sample_id: int | None = None  # conflict: the sample that contradicts `sample_id`


class _Thresholds(NamedTuple):
    """Cosine thresholds, in ascending order."""

    mismatch: float
    match: float
    strict_match: float


class _Classes:
    """Samples grouped by label. A class index is a position in `labels`."""

    def __init__(self, samples: LabeledEmbeddings) -> None:
        self.samples = samples
        self.labels, self.indices, self.sizes = np.unique(
            samples.labels, return_inverse=True, return_counts=True
        )
        self._sorted_rows = np.argsort(self.indices, kind="stable")
        self._ends = np.cumsum(self.sizes)
        sums = sum_by_label(samples.embeddings, samples.labels)
        self.centroids = l2_normalize(sums)
        # The cosine to the leave-one-out centroid; NaN in a singleton class.
        self.mated_cosines = np.full(len(samples), np.nan)
        rows = np.flatnonzero(self.sizes[self.indices] > 1)
        embeddings = samples.embeddings[rows]
        other_centroids = l2_normalize(sums[self.indices[rows]] - embeddings)
        self.mated_cosines[rows] = np.einsum("nd,nd->n", embeddings, other_centroids)

    def get_rows(self, class_index: int) -> IntArray:
        end = self._ends[class_index]
        return self._sorted_rows[end - self.sizes[class_index] : end]

    def exclude_findings(self, findings: list[Finding]) -> _Classes:
        """Return the classes without the samples of `findings`, which bias their centroids."""
        is_excluded = np.isin(self.samples.ids, [finding.sample_id for finding in findings])
        return _Classes(self.samples[~is_excluded]) if findings else self


def audit_gallery(
    samples: LabeledEmbeddings, impostor_std: float, prior_std: float
) -> list[Finding]:
    """Return mislabeled samples, duplicate identities, conflicts, then outliers.

    Each kind is sorted by descending strength. `samples` holds unit vectors whose impostor cosines
    have mean 0. `prior_std` is the lower bound of `impostor_std`.
    """
    if len(samples) < 2:
        return []
    classes = _Classes(samples)
    std = max(impostor_std, prior_std)
    class_count = len(classes.labels)
    strict_fpir = min(STRICT_MATCH_FPIR, MAX_EXPECTED_FALSE_MATCHES / class_count)
    thresholds = _Thresholds(
        MIN_MATED_SIMILARITY * std,
        compute_threshold(std, MATCH_FPIR, class_count),
        compute_threshold(std, strict_fpir, class_count),
    )
    mismatched_ids = set(samples.ids[classes.mated_cosines < thresholds.mismatch].tolist())
    mislabeled = _find_mislabeled_samples(classes, thresholds)
    # A sample that mismatches its class is no evidence of that class's identity.
    duplicates = _find_duplicate_identities(
        classes.exclude_findings([item for item in mislabeled if item.sample_id in mismatched_ids]),
        thresholds,
    )
    duplicate_pairs = {frozenset((item.label, item.suggested_label)) for item in duplicates}
    mislabeled = [
        item
        for item in mislabeled
        if frozenset((item.label, item.suggested_label)) not in duplicate_pairs
    ]
    conflicts, outliers = _find_mismatched_samples(
        classes.exclude_findings(mislabeled), thresholds.mismatch
    )
    return [
        finding
        for findings in (mislabeled, duplicates, conflicts, outliers)
        for finding in sorted(findings, key=lambda finding: -finding.strength)
    ]


def find_non_faces(
    samples: LabeledEmbeddings, undetected_ids: Collection[int], impostor_std: float
) -> list[Finding]:
    """Return the samples of `undetected_ids` that match no detected face of their own class.

    Such a match identifies a real face that the detector missed, as in harsh lighting.
    """
    is_undetected = np.isin(samples.ids, list(undetected_ids))
    threshold = compute_threshold(impostor_std, MATCH_FPIR, 1)
    findings = []
    for row in np.flatnonzero(is_undetected):
        sample_id, label = int(samples.ids[row]), int(samples.labels[row])
        faces = samples.embeddings[(samples.labels == label) & ~is_undetected]
        cosine = float((faces @ samples.embeddings[row]).max(initial=0))
        if cosine < threshold:
            findings.append(Finding("no_face", sample_id, label, round(1 - cosine, 3)))
    return findings


def _find_mislabeled_samples(classes: _Classes, thresholds: _Thresholds) -> list[Finding]:
    """Find the samples that match another class, and belong to it more than to their own."""
    if len(classes.labels) < 2:
        return []
    # A class whose samples all match each other is one identity, so it needs no search.
    suspect_classes = classes.indices[classes.mated_cosines < thresholds.strict_match]
    suspect_rows = np.flatnonzero(np.isin(classes.indices, suspect_classes))
    findings = []
    for start in range(0, len(suspect_rows), ROW_BATCH_SIZE):
        rows = suspect_rows[start : start + ROW_BATCH_SIZE]
        cosines = classes.samples.embeddings[rows] @ classes.centroids.T
        cosines[np.arange(len(rows)), classes.indices[rows]] = -np.inf
        nearest_labels, top_cosines = classes.labels[cosines.argmax(axis=1)], cosines.max(axis=1)
        # IT2FCM's memberships, without the supervised swap that would hide a wrong label.
        distances = (2 - 2 * np.column_stack([classes.mated_cosines[rows], top_cosines])).clip(0)
        memberships = np.mean(compute_interval_memberships(distances), axis=0)
        gaps = memberships[:, 1] - memberships[:, 0]
        is_mislabeled = (gaps > MIN_MEMBERSHIP_GAP) & (top_cosines >= thresholds.match)
        findings += [
            _build_finding("mislabelled", classes, rows[index], gaps[index])._replace(
                suggested_label=int(nearest_labels[index])
            )
            for index in np.flatnonzero(is_mislabeled)
        ]
    return findings


def _find_duplicate_identities(classes: _Classes, thresholds: _Thresholds) -> list[Finding]:
    """Find the pairs of classes in which most samples of each class match the other class."""
    findings = []
    for pair in _iter_similar_pairs(classes.centroids, thresholds.strict_match):
        # The default merge source is the class with fewer samples or, on a tie, the newer one.
        source, target = sorted(pair, key=lambda index: (classes.sizes[index], -index))
        source_rows, target_rows = classes.get_rows(source), classes.get_rows(target)
        source_cosines = classes.samples.embeddings[source_rows] @ classes.centroids[target]
        target_cosines = classes.samples.embeddings[target_rows] @ classes.centroids[source]
        # Averaging raises the centroid cosine of similar people, so samples must match strictly.
        has_strict_match = any(
            _has_majority(cosines >= thresholds.strict_match)
            for cosines in (source_cosines, target_cosines)
        )
        is_mutual = all(
            _has_majority(cosines >= thresholds.match)
            for cosines in (source_cosines, target_cosines)
        )
        if has_strict_match and is_mutual and _is_one_identity(classes, pair, thresholds.mismatch):
            row = source_rows[source_cosines.argmax()]
            finding = _build_finding("same_person", classes, row, source_cosines.max())
            findings.append(finding._replace(suggested_label=int(classes.labels[target])))
    return findings


def _has_majority(mask: BoolArray) -> bool:
    return 2 * int(np.count_nonzero(mask)) > len(mask)


def _is_one_identity(classes: _Classes, pair: tuple[int, int], threshold: float) -> bool:
    """Compare sample with sample, since a centroid matches every identity that its class mixes."""
    first, second = (
        classes.samples.embeddings[classes.get_rows(index)[-MAX_COMPARED_SAMPLES:]]
        for index in pair
    )
    return bool(np.mean(first @ second.T < threshold) <= MAX_MISMATCH_FRACTION)


def _iter_similar_pairs(centroids: FloatArray, threshold: float) -> Iterator[tuple[int, int]]:
    """Pair each centroid with its nearest earlier ones whose cosine reaches `threshold`."""
    for start in range(0, len(centroids), ROW_BATCH_SIZE):
        end = start + ROW_BATCH_SIZE
        cosines = centroids[start:end] @ centroids[:end].T
        cosines[:, start:][np.triu_indices(len(cosines))] = -np.inf
        for row in np.flatnonzero(cosines.max(axis=1) >= threshold):
            columns = np.flatnonzero(cosines[row] >= threshold)
            for column in columns[np.argsort(-cosines[row, columns])[:MAX_DUPLICATE_CANDIDATES]]:
                yield start + int(row), int(column)


def _find_mismatched_samples(
    classes: _Classes, threshold: float
) -> tuple[list[Finding], list[Finding]]:
    """Return the conflicts and the outliers among samples that mismatch their own class."""
    conflicts, outliers = [], []
    is_mismatch = classes.mated_cosines < threshold
    for class_index in np.unique(classes.indices[is_mismatch]):
        rows = classes.get_rows(class_index)
        if not is_mismatch[rows].all():
            outliers += [
                _build_finding("outlier", classes, row, 1 - classes.mated_cosines[row])
                for row in rows[is_mismatch[rows]]
            ]
            continue
        # No sample is corroborated, so any could be the person: pair each with the oldest.
        oldest_id = int(classes.samples.ids[rows].min())
        conflicts += [
            _build_finding("conflict", classes, row, 1 - classes.mated_cosines[row])._replace(
                other_sample_id=oldest_id
            )
            for row in rows[classes.samples.ids[rows] != oldest_id]
        ]
    return conflicts, outliers


def _build_finding(kind: FindingKind, classes: _Classes, row: int, strength: float) -> Finding:
    sample_id, label = int(classes.samples.ids[row]), int(classes.samples.labels[row])
    return Finding(kind, sample_id, label, round(min(float(strength), 1), 3))
