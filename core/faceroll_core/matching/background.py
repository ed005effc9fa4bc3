"""A mixture model of the population structure that an embedding space has.

Some populations, children above all, occupy a small region of the space, so that two different
people in it have a high cosine. Subtracting the local mean removes that shared component.
scripts/fit_background.py fits the bundled means.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from scipy.special import softmax

from faceroll_core.arrays import FloatArray, l2_normalize

# Inverse variance of each component. Raising it makes the assignment to components harder.
COMPONENT_PRECISION = 30


def get_bundled_path(name: str, part: str = "background") -> Path:
    """`name` is that of a profile, or of an embedder other than the default."""
    return Path(__file__).with_name(f"{name}_{part}.npy")


@dataclass(frozen=True, eq=False)
class Background:
    means: FloatArray  # (K, D); each is an average over many people
    precision: float = COMPONENT_PRECISION
    # (K,) in units of the prior std, for components whose impostor scores have a wider spread.
    penalties: FloatArray | None = None

    @classmethod
    def load(cls, name: str, precision: float = COMPONENT_PRECISION) -> Self:
        path = get_bundled_path(name, "penalties")
        penalties = np.load(path) if path.exists() else None
        return cls(np.load(get_bundled_path(name)), precision, penalties)

    def normalize(self, embeddings: FloatArray) -> FloatArray:
        """Subtract the posterior mean from (n, D) unit `embeddings`, and restore unit length."""
        return l2_normalize(embeddings - self.compute_posteriors(embeddings) @ self.means)

    def compute_posteriors(self, embeddings: FloatArray) -> FloatArray:
        """Return the (n, K) probabilities of the components."""
        log_likelihoods = embeddings @ self.means.T - (self.means**2).sum(axis=1) / 2
        posteriors: FloatArray = softmax(self.precision * log_likelihoods, axis=1)
        return posteriors
