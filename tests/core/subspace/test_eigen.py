import numpy as np
from scipy.linalg import block_diag

from faceroll_core.subspace.eigen import compute_smallest_eigenvectors


def test_solver_finds_repeated_eigenvalues_of_a_disconnected_graph():
    incidence = np.diff(np.eye(60), axis=0)
    laplacian = block_diag(*[incidence.T @ incidence] * 4)
    vectors = compute_smallest_eigenvectors(lambda block: laplacian @ block, 4.0, 240, 7)
    expected = np.diag(np.linalg.eigvalsh(laplacian)[1:8])
    np.testing.assert_allclose(vectors.T @ laplacian @ vectors, expected, atol=1e-5)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(7), atol=1e-10)
    np.testing.assert_allclose(vectors.sum(axis=0), 0, atol=1e-8)
