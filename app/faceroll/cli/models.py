"""The `faceroll models` commands."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from faceroll.cli.failure import ExitCode, exit_with_error
from faceroll.cli.output import print_json, print_table
from faceroll.cli.server import DataDirectoryOption, read_settings, report_storage_errors
from faceroll_core.embedder_spec import MIN_CALIBRATION_PEOPLE
from faceroll_core.model_registry import (
    CALIBRATED_EMBEDDERS,
    DEFAULT_PROFILE,
    EMBEDDER_FILES,
    LIVENESS_MODEL_FILES,
    YUNET,
)

models_app = typer.Typer(help="List, fetch and calibrate models.", no_args_is_help=True)

ModelsDirectoryOption = Annotated[
    Path | None, Option("--models-dir", help="[default: FACEROLL_MODELS_DIR]")
]


@models_app.command("list")
def list_models(
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    data_dir: DataDirectoryOption = None,
    models_dir: ModelsDirectoryOption = None,
) -> None:
    """List the registered models, with their sizes and licences."""
    settings = read_settings(data_dir=data_dir, models_dir=models_dir)
    entries = [
        *((name, "embedder", file) for name, file in EMBEDDER_FILES.items()),
        ("yunet", "detector", YUNET),
        *((Path(file.name).stem, "liveness", file) for file in LIVENESS_MODEL_FILES),
    ]
    models = [
        {
            "name": name,
            "role": role,
            "bytes": file.byte_count,
            "license": file.license,
            "file": file.name,
            "sha256": file.sha256,
            "present": (settings.get_models_directory() / file.name).is_file(),
            "selected": role != "embedder" or name == settings.embedder,
        }
        for name, role, file in entries
    ]
    if as_json:
        print_json(models)
        return
    rows = [
        (
            name,
            f"{role} (selected)" if name == settings.embedder else role,
            f"{file.byte_count / 1e6:.1f} MB",
            file.license,
            "yes" if model["present"] else "no",
        )
        for (name, role, file), model in zip(entries, models, strict=True)
    ]
    print_table(["Name", "Role", "Size", "Licence", "Present"], rows)


@models_app.command("fetch")
def fetch_models(
    embedder: Annotated[
        str | None,
        Argument(metavar="[EMBEDDER]", help="Also this model. [default: FACEROLL_EMBEDDER]"),
    ] = None,
    output_directory: Annotated[
        Path | None, Option("--to", help="[default: models in the data directory]")
    ] = None,
    data_dir: DataDirectoryOption = None,
) -> None:
    """Download the recognition and liveness models, 14 MB, and verify their SHA-256."""
    from faceroll import data_directory
    from faceroll.runtime import model_store

    settings = read_settings(data_dir=data_dir, embedder=embedder)
    directory, get_models = (
        output_directory or settings.get_models_directory(),
        model_store.fetch_models,
    )
    if settings.models_dir and not output_directory:  # never written to
        get_models = model_store.find_models
    elif not output_directory:
        with report_storage_errors():
            data_directory.create_directory(settings.data_dir)
            data_directory.require_writable(settings.data_dir)
    advice = (
        "On a machine that reaches the hub, run `faceroll models fetch --to DIR`, "
        "copy that directory here, and set FACEROLL_MODELS_DIR to it."
    )
    files = list(DEFAULT_PROFILE.model_files)
    if (file := EMBEDDER_FILES.get(settings.embedder)) and file not in files:
        typer.echo(f"The licence of {file.name}: {file.license}.", err=True)
        files.append(file)
    try:
        paths = get_models(directory, files)
    except model_store.ModelsMissingError as error:
        exit_with_error(f"{error}. {advice}")
    try:
        paths += get_models(directory, LIVENESS_MODEL_FILES)
    except model_store.ModelsMissingError as error:  # recognition works without them
        typer.echo(f"warning: liveness is unavailable: {error}. {advice}", err=True)
    typer.echo("\n".join(map(str, paths)))


@models_app.command(
    "calibrate",
    help="Fit an embedder's false-match statistics to the photos in DIR/PERSON/PHOTO.\n\n"
    f"It needs at least {MIN_CALIBRATION_PEOPLE} people. 200, with two photos each, are better.",
)
def calibrate_embedder(
    directory: Annotated[Path, Argument(metavar="DIR", exists=True, file_okay=False)],
    embedder: Annotated[
        str | None, Option("--embedder", help="A name or manifest. [default: FACEROLL_EMBEDDER]")
    ] = None,
    data_dir: DataDirectoryOption = None,
    models_dir: ModelsDirectoryOption = None,
) -> None:
    settings = read_settings(embedder=embedder, data_dir=data_dir, models_dir=models_dir)
    if settings.embedder in CALIBRATED_EMBEDDERS:
        exit_with_error(
            f"{settings.embedder} ships with its statistics and needs no calibration. "
            "Set FACEROLL_EMBEDDER, or pass --embedder, to calibrate another model.",
            ExitCode.USAGE,
        )
    from faceroll.cli.embedder_calibration import calibrate_from_directory

    with report_storage_errors():
        calibrate_from_directory(directory, settings)
