"""The four source papers' experiments. docs/papers.md holds the results."""

from collections.abc import Sequence

from faceroll_core.evaluation.metrics import summarize_splits

SPLIT_COUNT = 20


def format_percentage(fractions: Sequence[float]) -> str:
    """Format the mean and standard deviation over the splits."""
    summary = summarize_splits(fractions)
    return f"{100 * summary['mean']:.2f} ± {100 * summary['std']:.2f}"
