"""Generalized improved local tangent space alignment (GILTSA), with out-of-sample projection.

The paper's coordinates are the smallest eigenvectors of the alignment matrix B. But B does not
constrain the relative positions of disconnected components, and barely those of weakly connected
ones, so on faces each eigenvector isolates one class and collapses the others to a point. Here a
low-rank PCA term P Pᵀ is subtracted from B to prevent that. It is omitted for unlabeled samples
with a connected graph, where it would only distort a manifold that B can unroll.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from faceroll_core.arrays import ArrayDict, FloatArray, IntArray
from faceroll_core.subspace.distances import (
    ROW_BATCH_SIZE,
    center_vectors,
    compute_squared_distances,
    compute_squared_norms,
    find_nearest_neighbors,
)
from faceroll_core.subspace.eigen import compute_smallest_eigenvectors
from faceroll_core.subspace.linear import subtract_class_means
from faceroll_core.subspace.projection import normalize_signs, validate_samples

PCA_TERM_WEIGHT = 4.0  # relative to the alignment error of the two leading principal axes
MIN_PCA_TERM_WEIGHT = 8.0  # absolute; keeps disconnected components from collapsing to points
CLASS_SHRINKAGE = 0.6  # of each sample toward its class mean, before the PCA
RELATIVE_RESOLUTION = 1e-5  # of the samples' RMS norm; smaller lengths are float32 rounding error


@dataclass(frozen=True, eq=False)
class Giltsa:
    """A fitted manifold. Rows are sorted by id, so the fit is independent of the input order."""

    ids: IntArray  # (n,)
    samples: FloatArray  # (n, D)
    neighbors: IntArray  # (n, k) rows
    coordinates: FloatArray  # Y, (n, F_d); each column has mean 0 and variance 1
    tangent_dimensions: int  # d
    resolution: float
    center_on_mean: bool = False  # selects GLTSA, the paper's baseline

    @classmethod
    def fit(
        cls,
        ids: IntArray,
        labels: IntArray | None,
        vectors: FloatArray,
        neighbor_count: int = 10,
        tangent_dimensions: int = 3,
        dimensions: int = 2,
        center_on_mean: bool = False,
    ) -> Self:
        """Fit (n, D) vectors. They span at most n − 1 coordinates; any further ones are zero."""
        ids, vectors = np.asarray(ids, np.int64), np.asarray(vectors, np.float32)
        is_supervised = labels is not None
        labels = np.zeros_like(ids) if labels is None else np.asarray(labels)
        validate_samples(ids, labels, vectors)
        if min(sizes := (len(ids), neighbor_count, tangent_dimensions, dimensions)) < 1:
            raise ValueError(
                "len(ids), neighbor_count, tangent_dimensions and dimensions must be at least 1, "
                f"got {sizes}"
            )
        order = np.argsort(ids)
        ids, labels, samples = ids[order], labels[order], vectors[order]
        centered = samples - samples.mean(axis=0, dtype=np.float64)
        rms_norm = float(np.sqrt(compute_squared_norms(samples).mean()))
        resolution = RELATIVE_RESOLUTION * (rms_norm or 1.0)
        coordinates = np.zeros((len(ids), dimensions), np.float32)
        neighbors: IntArray = np.zeros((len(ids), 1), np.int32)
        if centered.any():
            neighbors = find_nearest_neighbors(centered, labels, min(neighbor_count, len(ids) - 1))
            count = min(dimensions, len(ids) - 1)
            alignment = _build_alignment_matrix(
                centered, neighbors, tangent_dimensions, resolution, center_on_mean
            )
            pca_term: FloatArray = np.zeros((len(ids), 0))
            if is_supervised or _is_underconstrained(neighbors, tangent_dimensions):
                pca_term = _compute_pca_term(alignment, centered, labels, 2 * count)
            coordinates[:, :count] = _solve_coordinates(alignment, pca_term, count)
        return cls(
            ids, samples, neighbors, coordinates, tangent_dimensions, resolution, center_on_mean
        )

    def transform(self, vectors: FloatArray) -> FloatArray:
        """Map (n, D) vectors to (n, F_d) float32 coordinates.

        x maps to y_i + L_i Q_iᵀ (x − x_i), where x_i is its nearest fitted sample.
        """
        vectors = np.asarray(vectors, np.float32)
        coordinates = np.empty((len(vectors), self.coordinates.shape[1]), np.float32)
        for start in range(0, len(vectors), ROW_BATCH_SIZE):
            rows = slice(start, start + ROW_BATCH_SIZE)
            coordinates[rows] = self._transform_batch(vectors[rows])
        return coordinates

    def to_state(self) -> ArrayDict:
        # The keys are the stored checkpoint format.
        return {
            "ids": self.ids,
            "samples": self.samples,
            "neighbours": self.neighbors,
            "coordinates": self.coordinates,
            "tangent": np.asarray(self.tangent_dimensions),
            "resolution": np.asarray(self.resolution),
            "about_mean": np.asarray(self.center_on_mean),
        }

    @classmethod
    def from_state(cls, state: ArrayDict) -> Self:
        return cls(
            ids=state["ids"],
            samples=state["samples"],
            neighbors=state["neighbours"],
            coordinates=state["coordinates"],
            tangent_dimensions=int(state["tangent"]),
            resolution=float(state["resolution"]),
            center_on_mean=bool(state["about_mean"]),
        )

    @cached_property
    def _centered_samples(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        return center_vectors(self.samples)

    def _transform_batch(self, vectors: FloatArray) -> FloatArray:
        origin, samples, squared_norms = self._centered_samples
        nearest = compute_squared_distances(vectors - origin, samples, squared_norms).argmin(axis=1)
        tangents = _estimate_tangent_spaces(
            self.samples,
            nearest,
            self.neighbors,
            self.tangent_dimensions,
            self.resolution,
            self.center_on_mean,
        )
        offsets = (vectors - self.samples[nearest])[:, None]
        local_offsets = offsets @ tangents.bases
        anchors = self.coordinates[nearest, None]
        neighbor_offsets = self.coordinates[self.neighbors[nearest]] - anchors
        global_offsets = local_offsets @ tangents.pseudoinverses @ neighbor_offsets
        return (anchors + global_offsets)[:, 0]


class _TangentSpaces(NamedTuple):
    """The tangent spaces at n samples. A direction that the neighbors do not span is zero."""

    bases: FloatArray  # Q, (n, D, d)
    local_coordinates: FloatArray  # Θ, (n, k, d), of the neighbors
    pseudoinverses: FloatArray  # Θ⁺, (n, d, k)


def _estimate_tangent_spaces(
    vectors: FloatArray,
    rows: IntArray,
    neighbors: IntArray,
    dimensions: int,
    resolution: float,
    center_on_mean: bool,
) -> _TangentSpaces:
    """Find the principal directions of the weighted differences x_j − x_i at each of `rows`.

    The weights are exp(−‖x_j − x_i‖²/t), where t is the neighborhood's mean squared distance.
    Directions shorter than `resolution` are dropped, since Θ⁺ would amplify their noise.
    `center_on_mean` gives LTSA's tangent spaces: unweighted, and centered on the neighbors' mean.
    """
    differences = (vectors[neighbors[rows]] - vectors[rows, None]).astype(np.float64)
    if center_on_mean:
        differences -= differences.mean(axis=1, keepdims=True)
    gram = differences @ differences.mT
    distances = gram.diagonal(axis1=1, axis2=2)
    distance_sums = np.maximum(distances.sum(axis=1), resolution**2)
    weights = np.exp(-distances.shape[1] * distances / distance_sums[:, None])[:, :, None]
    if center_on_mean:
        weights = np.ones_like(weights)
    eigenvalues, eigenvectors = np.linalg.eigh(weights * gram * weights.mT)
    eigenvalues, eigenvectors = eigenvalues[:, None, -dimensions:], eigenvectors[:, :, -dimensions:]
    singular_values = np.sqrt(np.where(eigenvalues > resolution**2, eigenvalues, np.inf))
    coefficients = weights * eigenvectors / singular_values
    local_coordinates = gram @ coefficients
    pseudoinverses = np.linalg.pinv(local_coordinates, rcond=1e-8)
    return _TangentSpaces(differences.mT @ coefficients, local_coordinates, pseudoinverses)


def _build_alignment_matrix(
    vectors: FloatArray,
    neighbors: IntArray,
    tangent_dimensions: int,
    resolution: float,
    center_on_mean: bool,
) -> sparse.csr_array:
    """Return the (n, n) B = Σ E_i (I − Θ_i⁺Θ_i) E_iᵀ, where E_i maps Y to each y_j − y_i."""
    size, neighbor_count = neighbors.shape
    patch_size = neighbor_count + 1
    differencing = np.hstack([-np.ones((neighbor_count, 1)), np.eye(neighbor_count)])
    blocks = np.empty((size, patch_size, patch_size))
    for start in range(0, size, ROW_BATCH_SIZE):
        rows = np.arange(start, min(start + ROW_BATCH_SIZE, size))
        tangents = _estimate_tangent_spaces(
            vectors, rows, neighbors, tangent_dimensions, resolution, center_on_mean
        )
        projectors = np.eye(neighbor_count) - tangents.local_coordinates @ tangents.pseudoinverses
        if center_on_mean:  # the tangent space need not contain y_i, so a common offset is free
            projectors -= 1 / neighbor_count
        blocks[rows] = differencing.T @ projectors @ differencing
    patches = np.column_stack([np.arange(size), neighbors])
    indices = np.repeat(patches, patch_size, axis=1).ravel(), np.tile(patches, patch_size).ravel()
    return sparse.csr_array((blocks.ravel(), indices), shape=(size, size))


def _is_underconstrained(neighbors: IntArray, tangent_dimensions: int) -> bool:
    """Return whether the graph is disconnected, or k ≤ d so that every local fit is exact."""
    size, neighbor_count = neighbors.shape
    edges = np.repeat(np.arange(size), neighbor_count), neighbors.ravel()
    graph = sparse.csr_array((np.ones(neighbors.size), edges), shape=(size, size))
    return neighbor_count <= tangent_dimensions or sparse.csgraph.connected_components(graph)[0] > 1


def _compute_pca_term(
    alignment: sparse.csr_array, centered: FloatArray, labels: IntArray, component_count: int
) -> FloatArray:
    """Return P, the (n, component_count) PCA scores by ascending variance, scaled relative to B."""
    shrunk = centered - CLASS_SHRINKAGE * subtract_class_means(centered, labels)
    variances, axes = np.linalg.eigh(shrunk.T @ shrunk)
    scores = shrunk @ axes[:, -component_count:]
    leading = scores[:, -2:]
    alignment_error = (leading * (alignment @ leading)).sum() / (leading**2).sum()
    weight = max(PCA_TERM_WEIGHT * alignment_error, MIN_PCA_TERM_WEIGHT)
    return scores * np.sqrt(weight / variances[-1])


def _solve_coordinates(alignment: sparse.csr_array, pca_term: FloatArray, count: int) -> FloatArray:
    """Return the (n, count) smallest eigenvectors of B − P Pᵀ, scaled to unit variance."""
    size = len(pca_term)
    shift = compute_squared_norms(pca_term.T).max(initial=0)  # keeps the eigenvalues non-negative
    matrix = alignment + shift * sparse.eye_array(size, format="csr")
    upper_bound = float(abs(matrix).sum(axis=1).max())  # Gershgorin
    eigenvectors = compute_smallest_eigenvectors(
        lambda block: matrix @ block - pca_term @ (pca_term.T @ block), upper_bound, size, count
    )
    return normalize_signs(eigenvectors) * np.sqrt(size)
