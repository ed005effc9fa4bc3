"""Compare GILTSA's eigensolver with SciPy's, on the operator that `Giltsa.fit` builds.

    python -m benchmarks.eigensolver [SAMPLE_COUNT ...]

Times are medians of CPU time on one thread. Embeddings are synthetic, with 400 dimensions. The
gallery map uses 2 coordinates and the reranker 40. With 5 samples per person the neighbor graph
is connected; with 20 it has one component per person. The Swiss roll is unlabeled, so its operator
has no PCA term and tiny eigenvalue gaps; the service fits only labeled samples. In parentheses is
the largest eigenvalue error against the dense solver, relative to the largest eigenvalue requested.
"""

import statistics
import sys
import time
import warnings
from itertools import product
from unittest.mock import patch

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh, lobpcg
from sklearn.datasets import make_swiss_roll
from threadpoolctl import threadpool_limits

from faceroll_core.arrays import l2_normalize
from faceroll_core.subspace import giltsa
from faceroll_core.subspace.eigen import OVERSAMPLING, compute_smallest_eigenvectors

EMBEDDING_DIMENSIONS = 400
RUN_COUNT = 3
MAX_ITERATIONS = 500


def generate_embeddings(sample_count, samples_per_person):
    """Return labels, and unit vectors whose variance decays along the axes as after PCA."""
    rng = np.random.default_rng(0)
    labels = rng.permutation(sample_count) // samples_per_person
    embeddings = rng.normal(size=(sample_count, EMBEDDING_DIMENSIONS))[labels]
    embeddings += rng.normal(size=embeddings.shape)
    return labels, l2_normalize(embeddings / np.sqrt(np.arange(EMBEDDING_DIMENSIONS) + 10))


def capture_problem(labels, vectors, **options):
    """Return the arguments that `Giltsa.fit` passes to the eigensolver."""
    with patch.object(
        giltsa, "compute_smallest_eigenvectors", wraps=compute_smallest_eigenvectors
    ) as solver:
        giltsa.Giltsa.fit(np.arange(len(vectors)), labels, vectors, **options)
    return solver.call_args.args


def deflate_constant(operator, upper_bound, size):
    """Return `operator` with the eigenvalue of the constant vector moved above all others."""

    def multiply(block):
        return operator(block) + upper_bound * block.mean(axis=0)

    return LinearOperator((size, size), matvec=multiply, matmat=multiply, dtype=np.float64)


def solve_with_eigsh(operator, upper_bound, size, count):
    deflated = deflate_constant(operator, upper_bound, size)
    return eigsh(deflated, count, which="SA", tol=1e-8, maxiter=MAX_ITERATIONS, rng=0)[1]


def solve_with_lobpcg(operator, upper_bound, size, count):
    deflated = deflate_constant(operator, upper_bound, size)
    block = np.random.default_rng(0).standard_normal((size, count + OVERSAMPLING))
    with warnings.catch_warnings(action="ignore"):  # the reported error shows non-convergence
        values, vectors = lobpcg(deflated, block, largest=False, tol=1e-4, maxiter=MAX_ITERATIONS)
    return vectors[:, np.argsort(values)[:count]]


def solve_with_eigh(operator, upper_bound, size, count):
    matrix = deflate_constant(operator, upper_bound, size) @ np.eye(size)
    return eigh(matrix, subset_by_index=(0, count - 1))[1]


SOLVERS = {
    "faceroll": compute_smallest_eigenvectors,
    "eigsh": solve_with_eigsh,
    "lobpcg": solve_with_lobpcg,
    "dense eigh": solve_with_eigh,
}


def measure_solver(solve, problem):
    """Return the median CPU time in milliseconds, and the eigenvalues or None on failure."""
    durations = []
    for _ in range(RUN_COUNT):
        start = time.process_time()
        try:
            vectors = solve(*problem)
        except ArpackNoConvergence:
            return 1000 * (time.process_time() - start), None
        durations.append(1000 * (time.process_time() - start))
    operator = problem[0]
    return statistics.median(durations), np.linalg.eigvalsh(vectors.T @ operator(vectors))


def generate_problems(sample_count):
    """Yield a description, the coordinate count and the solver's arguments for each case."""
    for samples_per_person, dimensions in product((5, 20), (2, 40)):
        labels, embeddings = generate_embeddings(sample_count, samples_per_person)
        problem = capture_problem(labels, embeddings, dimensions=dimensions)
        yield f"{samples_per_person} per person", dimensions, problem
    points, _ = make_swiss_roll(sample_count, random_state=0)
    yield "Swiss roll", 2, capture_problem(None, points, tangent_dimensions=2, dimensions=2)


def format_result(milliseconds, eigenvalues, expected):
    if eigenvalues is None:
        return f"{milliseconds:.0f} ms (no convergence)"
    return f"{milliseconds:.0f} ms ({abs(eigenvalues - expected).max() / expected[-1]:.0e})"


def main():
    print("| Samples | Data | Coordinates |", " | ".join(SOLVERS), "|")
    print("|---" * (3 + len(SOLVERS)) + "|")
    for sample_count in map(int, sys.argv[1:] or [200, 1000, 2000]):
        for description, dimensions, problem in generate_problems(sample_count):
            results = {name: measure_solver(solve, problem) for name, solve in SOLVERS.items()}
            _, expected = results["dense eigh"]
            cells = " | ".join(format_result(*result, expected) for result in results.values())
            print(f"| {sample_count} | {description} | {dimensions} | {cells} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
