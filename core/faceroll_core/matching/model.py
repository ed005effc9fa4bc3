"""The trained state of a matcher, which the trainer publishes as a checkpoint."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from faceroll_core.arrays import ArrayDict, FloatArray
from faceroll_core.matching.reranker import Reranker
from faceroll_core.matching.scoring import FusionWeights

MIN_SAMPLES_FOR_RATE = 20  # an error rate from fewer held-out samples is not reported


@dataclass(frozen=True)
class Calibration:
    impostor_std: float
    weights: FusionWeights = field(default_factory=FusionWeights)
    # One score per held-out mated sample, sorted; 0 where a non-mated candidate ranked first.
    mated_scores: FloatArray = field(default_factory=lambda: np.empty(0))

    def compute_tpir(self, threshold: float) -> float | None:
        """Return the fraction of held-out samples that match, or None if there are too few."""
        if len(self.mated_scores) < MIN_SAMPLES_FOR_RATE:
            return None
        return round(float(((self.mated_scores >= threshold) & (self.mated_scores > 0)).mean()), 4)


@dataclass(frozen=True)
class MatcherModel:
    reranker: Reranker | None
    calibration: Calibration

    def to_state(self) -> ArrayDict:
        # The keys are the stored checkpoint format.
        state = {
            "impostor_std": np.asarray(self.calibration.impostor_std),
            "fusion_weights": np.asarray(self.calibration.weights),
            "mated_scores": self.calibration.mated_scores,
        }
        return {**state, **(self.reranker.to_state() if self.reranker else {})}

    @classmethod
    def from_state(cls, state: ArrayDict) -> Self:
        weights = FusionWeights(*state["fusion_weights"].tolist())
        calibration = Calibration(float(state["impostor_std"]), weights, state["mated_scores"])
        return cls(Reranker.from_state(state) if "method" in state else None, calibration)
