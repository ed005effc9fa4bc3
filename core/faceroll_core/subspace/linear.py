"""Linear projections: principal components and the discriminant eigenproblem."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from faceroll_core.arrays import ArrayDict, FloatArray, IntArray
from faceroll_core.subspace.projection import normalize_signs

RANK_TOLERANCE = 1e-10  # relative to the largest eigenvalue; smaller ones are rounding error
# Kernel values lie in [0, 1], so scatter below this is rounding error from incremental updates.
SCATTER_TOLERANCE = 1e-12
# Lower bounds on the ridge β: relative to the mean diagonal of S_B, and absolute.
MIN_RELATIVE_RIDGE = 1e-4
MIN_RIDGE = 1e-10


@dataclass(frozen=True, eq=False)
class LinearProjection:
    """y = (x − mean) W."""

    mean: FloatArray  # (D,)
    weights: FloatArray  # (D, d)

    def transform(self, vectors: FloatArray) -> FloatArray:
        """Map (n, D) vectors to (n, d) float32 coordinates."""
        return ((vectors - self.mean) @ self.weights).astype(np.float32)

    def compose_with(self, weights: FloatArray) -> LinearProjection:
        """Return the float32 projection that applies this one and then the (d, e) `weights`."""
        product = self.weights @ weights
        return LinearProjection(self.mean.astype(np.float32), product.astype(np.float32))

    def to_state(self) -> ArrayDict:
        return {"mean": self.mean, "weights": self.weights}

    @classmethod
    def from_state(cls, state: ArrayDict) -> Self:
        return cls(state["mean"], state["weights"])


def fit_pca(vectors: FloatArray, components: int) -> LinearProjection:
    """Fit up to `components` orthonormal axes to (n, D) vectors, by descending variance.

    Constant data gives a single zero axis.
    """
    mean = vectors.mean(axis=0, dtype=np.float64)
    centered = vectors - mean
    use_gram = len(centered) < len(mean)  # the (n, n) eigenproblem is then the smaller one
    variances, axes = np.linalg.eigh(centered @ centered.T if use_gram else centered.T @ centered)
    columns = np.flatnonzero(variances > RANK_TOLERANCE * variances[-1])[::-1][:components]
    if not len(columns):
        return LinearProjection(mean, np.zeros((len(mean), 1)))
    axes = axes[:, columns]
    if use_gram:
        axes = centered.T @ (axes / np.sqrt(variances[columns]))
    return LinearProjection(mean, normalize_signs(axes))


def subtract_class_means(vectors: FloatArray, labels: IntArray) -> FloatArray:
    """Center each of the (n, D) `vectors` on the mean of its class."""
    _, class_indices, class_sizes = np.unique(labels, return_inverse=True, return_counts=True)
    averaging = sparse.csr_array(
        (1 / class_sizes[class_indices], (class_indices, np.arange(len(labels)))),
        shape=(len(class_sizes), len(labels)),
    )
    return vectors - (averaging @ vectors)[class_indices]


def solve_discriminants(
    between: FloatArray,
    within: FloatArray,
    regularization: float,
    count: int,
    clamp_ridge: bool = True,
) -> FloatArray | None:
    """Solve S_B w = λ (S_W + βI) w, with wᵀ(S_W + βI)w = 1 (IKNDA's Eq. 7).

    Return the (m, d ≤ count) leading solutions for (m, m) matrices, or None if every λ is 0.
    β is `regularization` times the mean diagonal of S_W. `clamp_ridge` applies its lower bounds;
    without them, S_W must have full rank.
    """
    if not between.size or between.diagonal().max() <= SCATTER_TOLERANCE:
        return None
    min_ridge = max(MIN_RELATIVE_RIDGE * between.diagonal().mean(), MIN_RIDGE) if clamp_ridge else 0
    ridge = max(regularization * within.diagonal().mean(), min_ridge)
    # Unlike a Cholesky factorization, this tolerates an S_W that rounding has made indefinite.
    variances, axes = np.linalg.eigh(within)
    whitening = axes / np.sqrt(np.maximum(variances, 0) + ridge)
    eigenvalues, directions = np.linalg.eigh(whitening.T @ between @ whitening)
    columns = np.flatnonzero(eigenvalues > 1e-9 * abs(eigenvalues[-1]))[::-1][:count]
    return normalize_signs(whitening @ directions[:, columns]) if len(columns) else None
