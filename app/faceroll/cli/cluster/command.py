"""The options and the output of `faceroll cluster`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from faceroll.cli.failure import ExitCode, exit_with_error
from faceroll.cli.output import (
    print_grouped_warnings,
    print_json,
    print_table,
    print_to_stderr,
)
from faceroll.cli.server import read_settings
from faceroll_core.model_registry import PROFILES

if TYPE_CHECKING:
    from faceroll.cli.cluster.scanning import DetectedFace

MAX_SKIP_EXAMPLES = 20  # per reason; --json lists all


def cluster_directory(
    directory: Annotated[
        Path, Argument(exists=True, file_okay=False, help="Photos, at any depth.")
    ],
    output_directory: Annotated[
        Path | None,
        Option(
            "--output",
            metavar="DIR",
            help="A new or empty directory, to fill with one directory per person for `import`.",
        ),
    ] = None,
    profile: Annotated[
        str | None, Option("--profile", help=f"auto, {', '.join(PROFILES)}. [default: auto]")
    ] = None,
    models_directory: Annotated[
        Path | None, Option("--models-dir", help="The model files' directory.")
    ] = None,
    thread_count: Annotated[
        int | None, Option("--jobs", min=1, max=64, help="Threads. [default: one per core]")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON line per face.")] = False,
    strict: Annotated[
        bool, Option("--strict", help="Exit with code 5 on a skipped photo or face.")
    ] = False,
) -> None:
    """Group unlabeled photos by person. Needs no server, and enrolls no one."""
    from faceroll.cli.cluster.importable_directory import create_empty_directory, write_clusters
    from faceroll.cli.cluster.scanning import PhotoScanner
    from faceroll.cli.local_profile import load_local_profile
    from faceroll.runtime.worker_pool import configure_threading
    from faceroll.transfer.directories import IGNORED_FILE_REASON

    settings = read_settings(profile=profile, models_dir=models_directory, workers=thread_count)
    configure_threading()
    scanner = PhotoScanner(load_local_profile(settings, "Clustering with"), settings)
    if output_directory:
        create_empty_directory(output_directory)  # before the scan, which can take minutes
    faces, skipped = scanner.scan_directory(directory)
    clusters = scanner.group_faces(faces)
    if output_directory:
        skipped += write_clusters(clusters, output_directory, scanner)
    print_grouped_warnings("Skipped", skipped, len(skipped) if as_json else MAX_SKIP_EXAMPLES)
    if not faces:
        exit_with_error(f"found no faces in {str(directory)!r}")
    if as_json:
        _print_faces_as_json(faces, clusters)
    else:
        _print_summary(faces, clusters, len(skipped))
    if output_directory and clusters:
        print_to_stderr(
            f"Check the directories in {str(output_directory)!r}, rename each to its person's "
            "name, and pass that directory to `faceroll import`."
        )
    if strict and any(reason != IGNORED_FILE_REASON for _, reason in skipped):
        raise typer.Exit(ExitCode.STRICT)


def _print_faces_as_json(faces: list[DetectedFace], clusters: list[list[DetectedFace]]) -> None:
    numbers = {face: number for number, members in enumerate(clusters, 1) for face in members}
    for face in faces:
        print_json(
            {"file": str(face.path), "box": face.box._asdict(), "cluster": numbers.get(face)}
        )


def _print_summary(
    faces: list[DetectedFace], clusters: list[list[DetectedFace]], skipped_count: int
) -> None:
    if clusters:
        print_table(
            ("Cluster", "Faces", "First photo"),
            ((number, len(members), members[0].path) for number, members in enumerate(clusters, 1)),
        )
    typer.echo(
        f"Clusters: {len(clusters)}. Faces: {len(faces)}, "
        f"in no cluster: {len(faces) - sum(map(len, clusters))}. Skipped: {skipped_count}."
    )
