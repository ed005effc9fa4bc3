"""Classification of candidate scores as match, uncertain or unknown."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from faceroll_core.arrays import FloatArray, IntArray

Decision = Literal["match", "uncertain", "unknown"]

# Both in units of impostor_std.
UNCERTAIN_BAND_WIDTH = 0.6  # below the threshold
MIN_RANK1_MARGIN = 0.5  # between the first and second candidates of a match


@dataclass(frozen=True)
class IdentificationDecision:
    decision: Decision
    labels: list[int]  # by descending score
    scores: list[float]

    def hide_candidates(self) -> IdentificationDecision:
        """Return a copy that keeps the first candidate of a match and no other."""
        count = int(self.decision == "match")
        return IdentificationDecision(self.decision, self.labels[:count], self.scores[:count])


def decide_identities(
    labels: IntArray, scores: FloatArray, threshold: float, impostor_std: float
) -> list[IdentificationDecision]:
    """Decide the P faces of one image from their ranked (P, M) labels and scores.

    A person appears at most once in an image, so only their highest-scoring face can match.
    """
    decisions = [IdentificationDecision("unknown", [], [])] * len(labels)
    matched_labels: set[int] = set()
    for face_index in np.argsort(-scores[:, 0], kind="stable") if labels.size else ():
        face_labels, face_scores = labels[face_index].tolist(), round_scores(scores[face_index])
        decision = classify_score(face_scores[0], threshold, impostor_std)
        is_ambiguous = (
            len(face_scores) > 1
            and face_scores[0] - face_scores[1] < MIN_RANK1_MARGIN * impostor_std
        )
        if decision == "match" and (is_ambiguous or face_labels[0] in matched_labels):
            decision = "uncertain"
        if decision == "match":
            matched_labels.add(face_labels[0])
        decisions[face_index] = IdentificationDecision(decision, face_labels, face_scores)
    return decisions


def classify_score(score: float, threshold: float, impostor_std: float) -> Decision:
    if score >= threshold:
        return "match"
    return "uncertain" if score >= threshold - UNCERTAIN_BAND_WIDTH * impostor_std else "unknown"


def round_scores(scores: FloatArray) -> list[float]:
    """Clip and round scores as they are reported, so that decisions agree with the output."""
    return scores.astype(np.float64).clip(0, 1).round(4).tolist()
