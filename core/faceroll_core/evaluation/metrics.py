"""Summary statistics of a metric over repeated splits."""

from collections.abc import Sequence
from statistics import fmean, stdev


def summarize_splits(values: Sequence[float]) -> dict[str, float]:
    """Return the mean, sample standard deviation (0 for a single split), minimum and maximum."""
    std = stdev(values) if len(values) > 1 else 0.0
    summary = {"mean": fmean(values), "std": std, "min": min(values), "max": max(values)}
    return {name: round(value, 6) for name, value in summary.items()}
