"""The options of `faceroll evaluate`, and their validation."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from faceroll.cli.common import JsonOption
from faceroll.cli.failure import ExitCode, exit_with_error
from faceroll.cli.output import print_json
from faceroll.cli.server import read_settings
from faceroll_core.model_registry import PROFILES

PLOT_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
# Listed by hand, because importing the method table would load NumPy for --help.
METHOD_HELP = (
    "iknda, giltsa, it2flda or f2dlda, or a baseline: knda, nda, kfd, gltsa, flda, lda, "
    "fisherface, 2dlda, pca, none. [default: iknda]"
)
PROFILE_HELP = f"With --open-set: auto, {', '.join(PROFILES)}. [default: auto]"


def evaluate_directory(
    directory: Annotated[Path, Argument(help="Photos in the layout PERSON/PHOTO.")],
    method: Annotated[str | None, Option("--method", help=METHOD_HELP)] = None,
    features: Annotated[
        str | None, Option("--features", help="pixels or gom, of the whole image. [default: gom]")
    ] = None,
    train_count: Annotated[int, Option("--train", min=1, help="Training photos per person.")] = 5,
    split_count: Annotated[int, Option("--repeats", min=1, help="Number of random splits.")] = 20,
    seed: Annotated[int, Option("--seed", min=0, help="Random seed of the splits.")] = 0,
    open_set: Annotated[
        bool, Option("--open-set", help="Run the service's pipeline, with impostor probes.")
    ] = False,
    profile: Annotated[str | None, Option("--profile", help=PROFILE_HELP)] = None,
    models_directory: Annotated[
        Path | None, Option("--models-dir", help="With --open-set: the model files' directory.")
    ] = None,
    target_fpir: Annotated[
        float | None,
        Option(
            "--false-match-rate",
            help="With --open-set: the target FPIR. [default: as in a new collection]",
        ),
    ] = None,
    as_json: JsonOption = False,
    plot_path: Annotated[
        Path | None, Option("--plot", help="Plot each split's metrics to this file.")
    ] = None,
) -> None:
    """Measure accuracy on a directory of photos. Needs no server, and stores nothing."""
    if open_set and (method or features):
        exit_with_error(
            "--open-set runs the service's pipeline, so it takes no --method or --features",
            ExitCode.USAGE,
        )
    if not open_set and (profile or models_directory or target_fpir is not None):
        exit_with_error(
            "--profile, --models-dir and --false-match-rate require --open-set", ExitCode.USAGE
        )
    if target_fpir is not None and not 0 < target_fpir < 1:
        exit_with_error(
            f"--false-match-rate must be between 0 and 1, exclusive; got {target_fpir}",
            ExitCode.USAGE,
        )
    if plot_path:
        _validate_plot_path(plot_path)

    from threadpoolctl import threadpool_limits

    from faceroll.cli.evaluate import protocols

    threadpool_limits(1)  # on matrices this small, BLAS threads cost more than they save
    options = protocols.SplitOptions(train_count, split_count, seed)
    if open_set:
        settings = read_settings(profile=profile, models_dir=models_directory)
        report = protocols.evaluate_open_set(directory, options, settings, target_fpir)
    else:
        report = protocols.evaluate_closed_set(
            directory, options, method or "iknda", features or "gom"
        )
    if as_json:
        print_json(report.to_json())
    else:
        report.print_table()
    if plot_path:
        report.save_plot(plot_path)


def _validate_plot_path(path: Path) -> None:
    """Fail before the evaluation, which can take minutes."""
    if not find_spec("matplotlib"):
        exit_with_error(
            "--plot requires matplotlib. Install the plot extra: 'faceroll[plot]'", ExitCode.USAGE
        )
    if path.suffix.lower() not in PLOT_SUFFIXES:
        exit_with_error(
            f"--plot must end in one of {', '.join(PLOT_SUFFIXES)}; got {path.name!r}",
            ExitCode.USAGE,
        )
    if not path.parent.is_dir():
        exit_with_error(
            f"--plot: the directory {str(path.parent)!r} does not exist", ExitCode.USAGE
        )
