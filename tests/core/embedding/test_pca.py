import numpy as np
import pytest
from scipy.linalg import block_diag

from faceroll_core.embedding.pca import BUNDLED_PCA_PATH, GomPca


@pytest.mark.parametrize("seed", range(3))
def test_saved_reduction_matches_dense_product(seed, tmp_path):
    rng, block_count = np.random.default_rng(seed), 4
    bases = [rng.standard_normal((12, rank), np.float32) for rank in (5, 1, 3)]
    mean, axes = rng.standard_normal(36, np.float32), rng.standard_normal((7, 36), np.float32)
    axes *= rng.uniform(0.1, 10, (7, 1))
    descriptor = rng.random(3 * block_count * 12, np.float32)
    GomPca.from_float_axes(bases, mean, axes).save(tmp_path / "pca.npz")

    expected = axes @ (
        descriptor @ block_diag(*[basis for basis in bases for _ in range(block_count)]) - mean
    )
    reduced = GomPca.load(tmp_path / "pca.npz")(descriptor)
    np.testing.assert_allclose(reduced, expected / np.linalg.norm(expected), atol=0.02)


def test_bundled_file_is_at_most_5_mb():
    assert BUNDLED_PCA_PATH.stat().st_size <= 5_000_000
