"""Plain-language statements of what a collection's validation found."""

from faceroll_core.matching.calibration import ImpostorPriors
from faceroll_core.matching.model import MIN_SAMPLES_FOR_RATE, Calibration


def get_gom_weight(calibration: Calibration, priors: ImpostorPriors) -> float | None:
    """Return None if GOM is the primary embedding, so that it has no separate weight."""
    return calibration.weights.auxiliary if priors.auxiliary_dimensions else None


def describe_calibration(calibration: Calibration, priors: ImpostorPriors, method: str) -> str:
    sentences = []
    if (sample_count := len(calibration.mated_scores)) < MIN_SAMPLES_FOR_RATE:
        sentences.append(
            f"Validation could hold out {sample_count} photos, and a rate needs "
            f"{MIN_SAMPLES_FOR_RATE}. Only people with two or more photos can be tested."
        )
    weights = {
        "GOM": get_gom_weight(calibration, priors),
        method.upper(): calibration.weights.rerank,
    }
    for name, weight in weights.items():
        if weight:
            sentences.append(f"{name} improved validation, and is {weight:.0%} of the score.")
        elif weight is not None:
            sentences.append(f"{name} earned no weight in validation, so it changes no result.")
    return " ".join(sentences)
