"""Two-stage reduction of GOM histograms, which scripts/fit_pca.py fits on background faces."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from faceroll_core.arrays import FloatArray, l2_normalize
from faceroll_core.jit import compile_kernel

BUNDLED_PCA_PATH = Path(__file__).with_name("gom_pca.npz")


def reduce_blocks(histograms: FloatArray, block_bases: list[FloatArray]) -> FloatArray:
    """Apply the first stage. The blocks of one Gabor image share a (length, rank) basis.

    `histograms` is (images × blocks × length,). Return (n,), where n is blocks × the total rank.
    """
    images = histograms.reshape(len(block_bases), -1, len(block_bases[0]))
    pairs = zip(images, block_bases, strict=True)
    return np.concatenate([blocks @ basis for blocks, basis in pairs], axis=None)


@dataclass(frozen=True)
class GomPca:
    block_bases: list[FloatArray]
    mean: FloatArray  # (n,) background mean, after the first stage
    # The second stage: principal axes after within-person whitening, quantized per axis.
    axes: NDArray[np.int8]  # (dimensions, n)
    steps: FloatArray  # (dimensions,) quantization step sizes

    @classmethod
    def from_float_axes(
        cls, block_bases: list[FloatArray], mean: FloatArray, axes: FloatArray
    ) -> GomPca:
        """Quantize (dimensions, n) `axes` to int8, with one step size per axis."""
        steps = np.abs(axes).max(axis=1) / 127
        quantized = np.round(axes / steps[:, None]).astype(np.int8, order="C")
        return cls(block_bases, mean, quantized, steps)

    @classmethod
    def load(cls, path: Path) -> GomPca:
        with np.load(path) as arrays:
            bases = np.hsplit(arrays["block_bases"], np.cumsum(arrays["kept"])[:-1])
            return cls(
                [basis.copy() for basis in bases], arrays["mean"], arrays["axes"], arrays["steps"]
            )

    def select_subset(self, image_indices: Sequence[int], dimensions: int | None) -> GomPca:
        """Keep the given Gabor images and leading axes. Omitted images take their mean value."""
        ranks = np.array([basis.shape[1] for basis in self.block_bases])
        mask = np.repeat(
            np.isin(range(len(ranks)), image_indices), ranks * len(self.mean) // ranks.sum()
        )
        axes = np.ascontiguousarray(self.axes[:dimensions, mask])
        bases = [self.block_bases[index] for index in image_indices]
        return GomPca(bases, self.mean[mask], axes, self.steps[:dimensions])

    def save(self, path: Path) -> None:
        np.savez(
            path,
            block_bases=np.hstack(self.block_bases),
            kept=[basis.shape[1] for basis in self.block_bases],
            mean=self.mean,
            axes=self.axes,
            steps=self.steps,
        )

    def __call__(self, histograms: FloatArray) -> FloatArray:
        """Reduce one GOM descriptor to a (dimensions,) unit vector."""
        centered = reduce_blocks(histograms, self.block_bases) - self.mean
        return l2_normalize(_project_int8(self.axes, centered) * self.steps)


@compile_kernel(fastmath=True)
def _project_int8(axes: NDArray[np.int8], vector: FloatArray) -> FloatArray:
    """Return axes @ vector. It is memory-bound, and reads a quarter of what float32 BLAS would."""
    result = np.empty(len(axes), np.float32)
    for row in range(len(axes)):
        total = np.float32(0)
        for i in range(len(vector)):
            total += np.float32(axes[row, i]) * vector[i]
        result[row] = total
    return result
