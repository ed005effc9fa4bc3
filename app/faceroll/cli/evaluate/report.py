"""Renders the results of `faceroll evaluate` as JSON, a table or a plot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from faceroll.cli.failure import exit_with_error
from faceroll.transfer.directories import SkippedFile
from faceroll_core.evaluation.metrics import summarize_splits

# The keys are public: they appear in the --json output.
METRIC_TITLES = {
    "accuracy": "Accuracy",
    "named_right": "Mated, identified (TPIR)",
    "named_wrong": "Mated, misidentified",
    "not_named": "Mated, rejected",
    "rank1": "Mated, at rank 1",
    "strangers_named": "Impostors accepted (FPIR)",
}


@dataclass(frozen=True)
class EvaluationReport:
    metadata: Mapping[str, object]
    metrics: Mapping[str, Sequence[float]]  # one value per split; the first metric is the primary
    skipped: list[SkippedFile]

    def to_json(self) -> dict[str, Any]:
        return {
            **summarize_splits(next(iter(self.metrics.values()))),
            **self.metadata,
            "figures": {
                name: {**summarize_splits(values), "splits": values}
                for name, values in self.metrics.items()
            },
            "skipped": [{"path": str(path), "reason": reason} for path, reason in self.skipped],
        }

    def print_table(self) -> None:
        statistics = ("mean", "std", "min", "max")
        table = Table("")
        for statistic in statistics:
            table.add_column(statistic.title(), justify="right")
        for name, values in self.metrics.items():
            summary = summarize_splits(values)
            table.add_row(METRIC_TITLES[name], *(f"{summary[key]:.2%}" for key in statistics))
        Console(highlight=False).print(self._format_caption(), table)

    def save_plot(self, path: Path) -> None:
        from matplotlib.figure import Figure
        from matplotlib.ticker import MaxNLocator, PercentFormatter

        figure = Figure(figsize=(8, 4.5), layout="constrained")
        axes = figure.subplots()
        for name, values in self.metrics.items():
            label = f"{METRIC_TITLES[name]}: {summarize_splits(values)['mean']:.2%}"
            axes.plot(range(1, len(values) + 1), values, marker="o", label=label)
        axes.set_xlabel("Random split")
        axes.set_title(self._format_caption(), fontsize="small", wrap=True)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend()
        try:
            figure.savefig(path)
        except OSError as error:
            exit_with_error(f"cannot write {str(path)!r}: {error.strerror}")

    def _format_caption(self) -> str:
        return ", ".join(
            f"{name.replace('_', ' ')}: {value}" for name, value in self.metadata.items()
        )
