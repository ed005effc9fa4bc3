"""The four subspace methods and their baselines by name, each with fixed hyperparameters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial.distance import pdist

from faceroll_core.arrays import FloatArray, IntArray
from faceroll_core.subspace.distances import compute_squared_norms
from faceroll_core.subspace.f2dlda import fit_f2dlda
from faceroll_core.subspace.fuzzy import (
    compute_crisp_partition,
    compute_knn_partition,
    encode_labels,
    solve_fisher_directions,
)
from faceroll_core.subspace.giltsa import Giltsa
from faceroll_core.subspace.iknda import Iknda, IkndaSettings
from faceroll_core.subspace.iknda.neighborhoods import WorkingSet
from faceroll_core.subspace.iknda.scatter import NeighborGraph
from faceroll_core.subspace.it2flda import fit_it2flda
from faceroll_core.subspace.kernel import KernelProjection, select_landmarks
from faceroll_core.subspace.linear import (
    LinearProjection,
    fit_pca,
    solve_discriminants,
    subtract_class_means,
)
from faceroll_core.subspace.projection import Projection

FitFunction = Callable[[IntArray, FloatArray], Projection]  # takes labels and samples
Transform = Callable[[FloatArray], FloatArray]  # (n, H, W) -> (n, d)
Method = Callable[[IntArray, FloatArray], Transform]  # fits to labels and (n, H, W) matrices

MAX_COMPONENTS = 512
EIGENFACE_COUNT = 50
REGULARIZATION = 0.03  # β of the nonparametric methods, as a fraction of the mean diagonal of S_W


def build_pca_method(fit: FitFunction) -> Method:
    """Wrap `fit` so that it runs on the training samples' principal components."""

    def fit_method(labels: IntArray, matrices: FloatArray) -> Transform:
        pca = fit_pca(_flatten_matrices(matrices), MAX_COMPONENTS)
        projection = fit(labels, pca.transform(_flatten_matrices(matrices)))
        return lambda probes: projection.transform(pca.transform(_flatten_matrices(probes)))

    return fit_method


def build_kernel_method(fit: FitFunction) -> Method:
    """Wrap `fit` so that it runs on the principal components and the norm of the PCA residual.

    Without that norm, a probe's distance to every training sample would be underestimated.
    """

    def fit_method(labels: IntArray, matrices: FloatArray) -> Transform:
        pca = fit_pca(_flatten_matrices(matrices), MAX_COMPONENTS)

        def reduce_dimensions(samples: FloatArray) -> FloatArray:
            vectors = _flatten_matrices(samples)
            scores = pca.transform(vectors)
            residuals = compute_squared_norms(vectors - pca.mean) - compute_squared_norms(scores)
            return np.column_stack([scores, np.sqrt(np.maximum(residuals, 0))])

        projection = fit(labels, reduce_dimensions(matrices))
        return lambda probes: projection.transform(reduce_dimensions(probes))

    return fit_method


def build_matrix_method(fit: FitFunction) -> Method:
    """Wrap a two-dimensional `fit`, which takes the (n, H, W) matrices unchanged."""

    def fit_method(labels: IntArray, matrices: FloatArray) -> Transform:
        projection = fit(labels, matrices)
        return lambda probes: projection.transform(_flatten_matrices(probes))

    return fit_method


def remove_regularization(fit: Callable[..., LinearProjection]) -> FitFunction:
    """Configure a Fisher method as in its paper: N − C components, and no ridge on S_W.

    The directions get unit norm, since unit within-class variance would amplify the noisiest.
    """

    def fit_unregularized(labels: IntArray, vectors: FloatArray) -> Projection:
        components = max(len(labels) - len(np.unique(labels)), 1)
        projection = fit(labels, vectors, components=components, regularization=0)
        norms = np.linalg.norm(projection.weights, axis=0)
        return LinearProjection(projection.mean, projection.weights / np.where(norms > 0, norms, 1))

    return fit_unregularized


def fit_giltsa(
    labels: IntArray,
    vectors: FloatArray,
    neighbor_count: int = 10,
    tangent_dimensions: int = 3,
    dimensions: int = 40,
    center_on_mean: bool = False,
) -> Projection:
    """Fit GILTSA to (n, D) vectors. The defaults are the paper's for ORL."""
    ids = np.arange(len(labels))
    return Giltsa.fit(
        ids, labels, vectors, neighbor_count, tangent_dimensions, dimensions, center_on_mean
    )


@dataclass(frozen=True)
class Nonparametric:
    """IKNDA and its ablations. Each fits at most C − 1 discriminants to (n, D) vectors."""

    relative_sigma: float = 2.0  # σ, in units of the median squared distance
    neighbor_count: int = 3  # κ
    max_landmarks: int = 512

    def fit_iknda(self, labels: IntArray, vectors: FloatArray) -> Projection:
        """Fit incrementally, one sample at a time."""
        model = Iknda(self.build_settings(labels, vectors), vectors.shape[1])
        # The first samples become the landmarks, so shuffle to cover all classes.
        for row in np.random.default_rng(0).permutation(len(labels)).tolist():
            model.add(row, int(labels[row]), vectors[row])
        return _solve_projection(model)

    def fit_knda(self, labels: IntArray, vectors: FloatArray) -> Projection:
        """Fit in one batch."""
        settings = self.build_settings(labels, vectors)
        return _solve_projection(Iknda.fit(settings, np.arange(len(labels)), labels, vectors))

    def fit_nda(self, labels: IntArray, vectors: FloatArray) -> Projection:
        """Apply KNDA's scatter terms to the vectors instead of their kernel values."""
        vectors = vectors.astype(np.float64)
        samples = WorkingSet(np.arange(len(labels)), labels, vectors)
        terms = NeighborGraph(self.build_settings(labels, vectors), samples).compute_terms()
        between = vectors.T @ terms.apply_laplacian(vectors) / len(labels)
        centered = subtract_class_means(vectors, labels)
        weights = solve_discriminants(
            between, centered.T @ centered, REGULARIZATION, _count_discriminants(labels)
        )
        if weights is None:
            return _make_zero_projection(vectors.shape[1])
        return LinearProjection(vectors.mean(axis=0), weights)

    def fit_kfd(self, labels: IntArray, vectors: FloatArray) -> Projection:
        """Fit the kernel Fisher discriminant: LDA on KNDA's kernel values."""
        class_indices = encode_labels(labels, vectors)
        landmarks = self._select_landmarks(labels, vectors)
        sigma = self.build_settings(labels, vectors).sigma
        kernel_map = KernelProjection(
            landmarks, sigma, np.zeros(len(landmarks)), np.eye(len(landmarks))
        )
        kernel = kernel_map.transform(vectors).astype(np.float64)
        partition = compute_crisp_partition(class_indices, kernel)
        weights = solve_fisher_directions(
            class_indices, kernel, partition, REGULARIZATION, _count_discriminants(labels)
        )
        return KernelProjection(landmarks, sigma, kernel.mean(axis=0), weights)

    def build_settings(self, labels: IntArray, vectors: FloatArray) -> IkndaSettings:
        """Scale σ by the median nonzero squared distance between landmarks."""
        distances = pdist(self._select_landmarks(labels, vectors), "sqeuclidean")
        median = float(np.median(distances[distances > 0])) if distances.any() else 1.0
        return IkndaSettings(
            self.relative_sigma * median, self.neighbor_count, max_landmarks=self.max_landmarks
        )

    def _select_landmarks(self, labels: IntArray, vectors: FloatArray) -> FloatArray:
        return vectors[select_landmarks(np.arange(len(labels)), labels, self.max_landmarks)]


def _solve_projection(model: Iknda) -> Projection:
    projection = model.solve(REGULARIZATION, _count_discriminants(model.labels))
    return projection or _make_zero_projection(model.dimensions)


def _count_discriminants(labels: IntArray) -> int:
    return len(np.unique(labels)) - 1


def _make_zero_projection(dimensions: int) -> Projection:
    """Return the fallback for samples that have no discriminant."""
    return LinearProjection(np.zeros(dimensions), np.zeros((dimensions, 1)))


def _flatten_matrices(matrices: FloatArray) -> FloatArray:
    return matrices.reshape(len(matrices), -1)


fit_lda = partial(fit_it2flda, partition=compute_crisp_partition)
fit_flda = partial(fit_it2flda, partition=compute_knn_partition)

METHODS: dict[str, Method] = {
    "iknda": build_kernel_method(Nonparametric().fit_iknda),
    "knda": build_kernel_method(Nonparametric().fit_knda),
    "nda": build_pca_method(Nonparametric().fit_nda),
    "kfd": build_kernel_method(Nonparametric().fit_kfd),
    "giltsa": build_pca_method(fit_giltsa),
    "gltsa": build_pca_method(partial(fit_giltsa, center_on_mean=True)),
    "it2flda": build_pca_method(fit_it2flda),
    "flda": build_pca_method(fit_flda),
    "lda": build_pca_method(fit_lda),
    "fisherface": build_pca_method(remove_regularization(fit_lda)),
    "f2dlda": build_matrix_method(fit_f2dlda),
    "2dlda": build_matrix_method(partial(fit_f2dlda, partition=compute_crisp_partition)),
    "pca": build_pca_method(lambda _, vectors: fit_pca(vectors, EIGENFACE_COUNT)),
    "none": lambda _labels, _matrices: _flatten_matrices,
}
