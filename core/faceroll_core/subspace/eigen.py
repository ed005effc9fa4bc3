"""The smallest eigenvectors of a symmetric operator, by Chebyshev-filtered subspace iteration.

It needs only operator products and always returns within a bounded number of them. SciPy's eigsh
is as fast on labeled samples, but fails to converge on the tiny eigenvalue gaps of an unlabeled
manifold. `benchmarks/eigensolver.py` compares the solvers.
"""

from collections.abc import Callable

import numpy as np

from faceroll_core.arrays import FloatArray

Operator = Callable[[FloatArray], FloatArray]

OVERSAMPLING = 10  # extra vectors in the block, which speed up convergence
MAX_ITERATIONS = 14
MAX_DEGREE = 400
TOLERANCE = 0.01  # on residual norms, relative to the largest Ritz value in the block


def compute_smallest_eigenvectors(
    operator: Operator, upper_bound: float, size: int, count: int
) -> FloatArray:
    """Return (size, count) orthonormal zero-mean eigenvectors, by ascending eigenvalue.

    `operator` must have its eigenvalues in [0, upper_bound] and the constant vector as an
    eigenvector. `count` must be less than `size`.
    """
    block_width = min(count + OVERSAMPLING, size - 1)
    block: FloatArray = np.random.default_rng(0).standard_normal((size, block_width))
    for _ in range(MAX_ITERATIONS):
        basis = np.linalg.qr(block - block.mean(axis=0)).Q
        product = operator(basis)
        ritz_values, rotation = np.linalg.eigh(basis.T @ product)
        ritz_vectors = basis @ rotation
        residuals = np.linalg.norm(product @ rotation - ritz_vectors * ritz_values, axis=0)
        cutoff = float(np.clip(ritz_values[-1], upper_bound / MAX_DEGREE**2, 0.9 * upper_bound))
        if residuals[:count].max() <= TOLERANCE * cutoff:
            break
        block = _apply_chebyshev_filter(operator, ritz_vectors, cutoff, upper_bound)
    return ritz_vectors[:, :count]


def _apply_chebyshev_filter(
    operator: Operator, block: FloatArray, cutoff: float, upper_bound: float
) -> FloatArray:
    """Apply a polynomial that is within ±1 on [cutoff, upper_bound] and grows rapidly below it."""
    center, radius = (upper_bound + cutoff) / 2, (upper_bound - cutoff) / 2
    degree = min(int(2.5 * np.sqrt(upper_bound / cutoff)), MAX_DEGREE)
    previous = block
    current: FloatArray = (operator(block) - center * block) / radius
    for _ in range(degree - 1):
        next_term = operator(current)
        next_term -= center * current
        next_term *= 2 / radius
        next_term -= previous
        previous, current = current, next_term
    return current
