"""Command-line options, timers and table output that every benchmark shares."""

import argparse
import csv
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from faceroll.runtime import model_store
from faceroll.settings import Settings
from faceroll_core.model_registry import DEFAULT_PROFILE, PROFILES
from faceroll_core.pipeline import FacePipeline
from scripts.lfw_split import is_background

# The people of lfw/ that no bundled statistic was fitted on.
LFW_HELD_OUT = "lfw-held-out"

Dataset = dict[str, list[Path]]  # person name -> photos; both sorted


@dataclass(frozen=True)
class Resources:
    """The data sets and model files of one run."""

    data_directory: Path
    requested_models_directory: Path | None = None

    @cached_property
    def models_directory(self) -> Path:
        """`--models-dir`, or the product's directory after downloading what it lacks."""
        if self.requested_models_directory:
            return self.requested_models_directory
        directory = Settings().get_models_directory()
        model_store.fetch_models(directory, DEFAULT_PROFILE.model_files)
        return directory

    def require_path(self, name: str) -> Path:
        """Return the path of `name` in the data directory, or exit if it does not exist."""
        path = self.data_directory / name
        if not path.exists():
            raise SystemExit(f"{path} does not exist. docs/benchmarks.md describes --data-dir.")
        return path

    def load_dataset(self, name: str) -> Dataset:
        """List a PERSON/PHOTO directory, skipping hidden files."""
        if name == LFW_HELD_OUT:
            lfw = self.load_dataset("lfw")
            return {person: photos for person, photos in lfw.items() if not is_background(person)}
        return {
            directory.name: sorted(directory.glob("[!.]*"))
            for directory in sorted(self.require_path(name).glob("[!.]*/"))
        }

    def read_gender_labels(self) -> dict[str, str]:
        """Return LFW's published label of each file name."""
        with self.require_path("lfw-gender.csv").open() as file:
            return {row["image"]: row["label"] for row in csv.DictReader(file)}

    def create_pipeline(self, profile_name: str) -> FacePipeline:
        spec = PROFILES[profile_name]
        return FacePipeline(
            spec.load(*(self.models_directory / file.name for file in spec.model_files))
        )


def create_parser(description: str, *, requires_data: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--data-dir",
        type=Path,
        required=requires_data,
        help="directory of SET/PERSON/PHOTO files" if requires_data else "unused by this command",
    )
    parser.add_argument(
        "--models-dir", type=Path, help="directory of ONNX files (default: faceroll's download)"
    )
    return parser


def parse_arguments(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, Resources]:
    arguments = parser.parse_args()
    return arguments, Resources(arguments.data_dir, arguments.models_dir)


def measure_wall_ms(function: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return 1e3 * (time.perf_counter() - start)


def measure_cpu_ms(function: Callable[..., object], *arguments: Any) -> float:
    """Return the CPU time of one call on the calling thread."""
    start = time.thread_time()
    function(*arguments)
    return 1e3 * (time.thread_time() - start)


def measure_median_cpu_ms(
    function: Callable[..., object], *arguments: Any, run_count: int = 3
) -> float:
    return statistics.median(measure_cpu_ms(function, *arguments) for _ in range(run_count))


def measure_interleaved_ms(
    functions: Sequence[Callable[[Any], object]],
    inputs: Iterable[Any],
    timer: Callable[..., float] = measure_wall_ms,
) -> list[float]:
    """Return each function's median time over `inputs`.

    Every function processes one input before any gets the next, so drift in the machine's speed
    does not bias the ratios.
    """
    rows = [[timer(function, value) for function in functions] for value in inputs]
    return [round(statistics.median(column), 1) for column in zip(*rows, strict=True)]


def print_row(*cells: Any) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: Any) -> None:
    """Start a Markdown table."""
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells), flush=True)
