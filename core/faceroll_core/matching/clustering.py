"""Agglomerative clustering of unlabeled faces, on the normalized scores that matching uses.

Two clusters merge if their similarity, less the mean of their penalties, reaches the threshold of
a search among that many clusters. `cluster_faces` applies this rule until no pair satisfies it,
and `assign_face` applies it to one new face.
"""

import heapq
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from faceroll_core.arrays import FloatArray, IntArray
from faceroll_core.matching.calibration import ImpostorPriors, compute_threshold
from faceroll_core.matching.scoring import (
    COHORT_SIZE,
    compute_cohort_excess,
    convert_excess_to_penalty,
    sum_by_label,
)

NO_CLUSTER = -1
MERGE_FPIR = 0.003
# A centroid is divided by this power of its norm. 0 is average linkage, which splits on pose. 1 is
# the centroids' cosine, which mixes similar people once averaging has removed their noise.
CENTROID_NORM_EXPONENT = 0.5
# Smaller clusters are often poor views of a frequent person, who would penalize their own faces.
MIN_COHORT_CLUSTER_SIZE = 3
NEIGHBOR_COUNT = 8  # merge candidates per cluster and pass
MAX_BLOCK_ELEMENTS = 2**21  # similarities in memory at a time


@dataclass(frozen=True)
class Clusters:
    """Sufficient statistics of C clusters. Each is a sum over faces, so a merge adds two rows."""

    embedding_sums: FloatArray  # (C, d), of normalized embeddings
    quality_penalty_sums: FloatArray  # (C,)
    sizes: IntArray  # (C,)

    @classmethod
    def from_faces(
        cls, embeddings: FloatArray, quality_penalties: FloatArray, priors: ImpostorPriors
    ) -> Self:
        """Return one cluster for each of the (n, D) `embeddings`."""
        normalized = priors.normalize(embeddings).astype(np.float32)
        penalties = priors.add_population_penalties(embeddings, quality_penalties)
        return cls(normalized, penalties, np.ones(len(embeddings), np.int64))

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, rows: IntArray | list[int] | slice) -> Clusters:
        return Clusters(
            self.embedding_sums[rows], self.quality_penalty_sums[rows], self.sizes[rows]
        )

    def merge_by_label(self, labels: IntArray) -> Clusters:
        """Return one cluster for each distinct value of (C,) `labels`, in ascending order."""
        _, indices = np.unique(labels, return_inverse=True)
        return Clusters(
            sum_by_label(self.embedding_sums, indices),
            np.bincount(indices, self.quality_penalty_sums).astype(np.float32),
            np.bincount(indices, self.sizes).astype(np.int64),
        )


class _Cohort:
    """The people whom a cluster's resemblance to others is measured against."""

    def __init__(self, clusters: Clusters, priors: ImpostorPriors) -> None:
        members = clusters[np.flatnonzero(clusters.sizes >= MIN_COHORT_CLUSTER_SIZE)]
        self._centroids = _compute_centroids(members.embedding_sums, members.sizes)
        self._person_count = len(clusters)
        self._std = priors.std

    def compute_penalties(self, clusters: Clusters) -> FloatArray:
        """Return the (C,) sums of the quality penalty and the cohort penalty."""
        penalties = self._std * clusters.quality_penalty_sums / clusters.sizes
        if len(self._centroids) < 2:
            return penalties
        centroids = _compute_centroids(clusters.embedding_sums, clusters.sizes)
        for rows, table in _iter_similarity_blocks(centroids, self._centroids):
            _, nearest = _select_top_k(table, COHORT_SIZE + 1)
            excess = compute_cohort_excess(nearest, self._person_count, self._std)
            penalties[rows] += convert_excess_to_penalty(excess, self._person_count, self._std)
        return penalties


def cluster_faces(faces: Clusters, photo_ids: IntArray, priors: ImpostorPriors) -> IntArray:
    """Return the (n,) cluster index of each face, or NO_CLUSTER for a face that joins no other.

    `faces` comes from `Clusters.from_faces`. Faces with equal `photo_ids` never share a cluster.
    Indices are ordered by descending cluster size, then by first face.
    """
    # The cohort penalty needs people, not faces, so a run without it estimates them.
    _, preliminary_clusters = _agglomerate_faces(faces, photo_ids, _Cohort(faces, priors), priors)
    cohort = _Cohort(preliminary_clusters, priors)
    labels, clusters = _agglomerate_faces(faces, photo_ids, cohort, priors)
    ranks = np.argsort(np.argsort(-clusters.sizes, kind="stable"))
    return np.where(clusters.sizes > 1, ranks, NO_CLUSTER)[labels]


def assign_face(
    face: Clusters,
    clusters: Clusters,
    priors: ImpostorPriors,
    excluded_indices: Collection[int] = (),
) -> int | None:
    """Return the index of the cluster that the single `face` joins, or None.

    `clusters` includes the earlier faces that joined none, as clusters of one. `excluded_indices`
    are the clusters of the other faces in the same photo.
    """
    if len(face) != 1:
        raise ValueError(f"face must have exactly one row, got {len(face)}")
    if not len(clusters):
        return None
    # Scaling the products, not the sums, avoids a copy of every cluster.
    table = _compute_centroids(face.embedding_sums, face.sizes) @ clusters.embedding_sums.T
    table *= _compute_centroid_scales(clusters.embedding_sums, clusters.sizes)
    table[:, list(excluded_indices)] = -np.inf
    [indices], [similarities] = _select_top_k(table, NEIGHBOR_COUNT)
    cohort = _Cohort(clusters, priors)
    penalties = cohort.compute_penalties(face) + cohort.compute_penalties(clusters[indices])
    scores = similarities - penalties / 2
    is_match = scores.max() >= _compute_merge_threshold(len(clusters), priors)
    return int(indices[scores.argmax()]) if is_match else None


def _agglomerate_faces(
    faces: Clusters, photo_ids: IntArray, cohort: _Cohort, priors: ImpostorPriors
) -> tuple[IntArray, Clusters]:
    """Return the (n,) labels of `faces`, and the cluster of each label."""
    labels: IntArray = np.arange(len(faces))
    clusters = faces
    while len(clusters) > 1:
        cluster_photo_ids: list[set[int]] = [set() for _ in range(len(clusters))]
        for label, photo_id in zip(labels.tolist(), photo_ids.tolist(), strict=True):
            cluster_photo_ids[label].add(photo_id)
        threshold = _compute_merge_threshold(len(clusters) - 1, priors)
        penalties = cohort.compute_penalties(clusters)
        merged_labels = _run_merge_pass(clusters, cluster_photo_ids, penalties, threshold)
        if merged_labels.max() == len(clusters) - 1:
            break
        labels, clusters = merged_labels[labels], clusters.merge_by_label(merged_labels)
    return labels, clusters


def _run_merge_pass(
    clusters: Clusters, photo_ids: list[set[int]], penalties: FloatArray, threshold: float
) -> IntArray:
    """Merge neighbors by descending score, and return (C,) labels in order of first member.

    `photo_ids` and `penalties` are modified.
    """
    heap = sorted(_iter_merge_candidates(clusters, penalties, threshold))
    sums, sizes = clusters.embedding_sums.copy(), clusters.sizes.copy()
    components = DisjointSet(range(len(clusters)))
    while heap:
        _, first, second, scored_size = heapq.heappop(heap)
        first, second = pair = [components[first], components[second]]
        if first == second or not photo_ids[first].isdisjoint(photo_ids[second]):
            continue
        size = int(sizes[first] + sizes[second])
        if size != scored_size:  # one of the two has grown, so the score is stale
            centroids = _compute_centroids(sums[pair], sizes[pair])
            score = float(centroids[0] @ centroids[1] - penalties[pair].mean())
            if score >= threshold:
                heapq.heappush(heap, (-score, first, second, size))
            continue
        components.merge(first, second)
        root, child = pair if components[first] == first else pair[::-1]
        penalties[root] = penalties[pair] @ sizes[pair] / size
        sums[root] += sums[child]
        sizes[root] = size
        photo_ids[root] |= photo_ids[child]
        photo_ids[child].clear()
    labels = np.empty(len(clusters), np.int64)
    for label, members in enumerate(sorted(components.subsets(), key=min)):
        labels[list(members)] = label
    return labels


def _iter_merge_candidates(
    clusters: Clusters, penalties: FloatArray, threshold: float
) -> Iterator[tuple[float, int, int, int]]:
    """Yield (negated score, first index, second index, total size) for neighbors that match."""
    centroids = _compute_centroids(clusters.embedding_sums, clusters.sizes)
    for rows, table in _iter_similarity_blocks(centroids, centroids):
        table[np.arange(len(rows)), rows] = -np.inf
        has_match = table.max(axis=1) >= threshold
        rows = rows[has_match]
        neighbors, similarities = _select_top_k(table[has_match], NEIGHBOR_COUNT)
        scores = similarities - (penalties[rows, None] + penalties[neighbors]) / 2
        is_match = scores >= threshold
        firsts, seconds = rows[is_match.nonzero()[0]], neighbors[is_match]
        columns = -scores[is_match], firsts, seconds, clusters.sizes[[firsts, seconds]].sum(axis=0)
        yield from zip(*(column.tolist() for column in columns), strict=True)


def _iter_similarity_blocks(
    probes: FloatArray, references: FloatArray
) -> Iterator[tuple[IntArray, FloatArray]]:
    """Yield row indices of `probes`, and their products with `references`."""
    block_size = max(1, MAX_BLOCK_ELEMENTS // len(references))
    for start in range(0, len(probes), block_size):
        rows = np.arange(start, min(start + block_size, len(probes)))
        yield rows, probes[rows] @ references.T


def _select_top_k(table: FloatArray, k: int) -> tuple[IntArray, FloatArray]:
    """Return the columns and values of each row's `k` or fewer largest values, unordered."""
    k = min(k, table.shape[1])
    columns = np.argpartition(table, -k, axis=1)[:, -k:]
    return columns, np.take_along_axis(table, columns, axis=1)


def _compute_centroids(embedding_sums: FloatArray, sizes: IntArray) -> FloatArray:
    scales = _compute_centroid_scales(embedding_sums, sizes)
    centroids: FloatArray = np.multiply(embedding_sums, scales[:, None], dtype=np.float32)
    return centroids


def _compute_centroid_scales(embedding_sums: FloatArray, sizes: IntArray) -> FloatArray:
    """Return the (C,) factors that turn `embedding_sums` into centroids."""
    mean_norms = np.sqrt(np.einsum("ij,ij->i", embedding_sums, embedding_sums)) / sizes
    scales: FloatArray = 1 / (sizes * np.maximum(mean_norms, 1e-12) ** CENTROID_NORM_EXPONENT)
    return scales


def _compute_merge_threshold(other_cluster_count: int, priors: ImpostorPriors) -> float:
    return compute_threshold(priors.same_camera_std, MERGE_FPIR, other_cluster_count)
