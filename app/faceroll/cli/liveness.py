"""`faceroll liveness`, which requires an admin key."""

import time
from collections.abc import Sequence
from enum import StrEnum
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from faceroll.cli.cameras import find_camera_id
from faceroll.cli.common import (
    CollectionOption,
    JsonOption,
    UrlOption,
    expand_photo_arguments,
    forward_options_to_subcommand,
    open_client,
)
from faceroll.cli.failure import ExitCode, exit_with_error
from faceroll.cli.output import (
    escape_control_characters,
    print_json,
    print_table,
    print_to_stderr,
    track_progress,
)

if TYPE_CHECKING:
    from faceroll.client import results
    from faceroll.client.client import Client

BATCH_SIZE = 25  # photos per request
CAPTURE_INTERVAL_S = 0.5

SourceArgument = Annotated[
    str, Argument(metavar="SOURCE", help="A camera's name, or the `source` of requests.")
]


class ExampleKind(StrEnum):
    LIVE = "live"
    ATTACK = "attack"


liveness_app = typer.Typer(help="Calibrate liveness for a source.")


@liveness_app.callback(invoke_without_command=True)
@liveness_app.command("list")
def list_calibrations(
    context: typer.Context,
    collection: CollectionOption = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the sources that have examples, with their error rates."""
    if context.invoked_subcommand:
        forward_options_to_subcommand(context)
        return
    with open_client(url, collection) as client:
        calibrations = list(client.list_liveness_calibrations())
    if as_json:
        print_json(calibrations)
    else:
        _print_calibrations(calibrations)


@liveness_app.command("calibrate")
def calibrate_source(
    source: SourceArgument,
    live: Annotated[
        list[Path] | None,
        Option(exists=True, help="A photo of a person, or a directory of them. Repeatable."),
    ] = None,
    attack: Annotated[
        list[Path] | None,
        Option(exists=True, help="A photo of a print or screen, or a directory. Repeatable."),
    ] = None,
    capture: Annotated[
        ExampleKind | None, Option(help="Take examples of this kind from the camera SOURCE now.")
    ] = None,
    frame_count: Annotated[
        int, Option("--frames", min=1, max=100, help="Frames to capture, two per second.")
    ] = 20,
    collection: CollectionOption = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add examples to those that a source has, and refit it. No photo is stored."""
    examples: list[tuple[ExampleKind, str, Path | bytes]] = [
        (kind, str(path), path)
        for kind, arguments in ((ExampleKind.LIVE, live), (ExampleKind.ATTACK, attack))
        for path in expand_photo_arguments(arguments or [])[0]
    ]
    if not (examples or capture):
        exit_with_error("no photos: give --live, --attack or --capture.", ExitCode.USAGE)
    with open_client(url, collection) as client:
        if capture:
            camera = client.get_camera(find_camera_id(client, source))
            source = camera["name"]
            for index in track_progress(range(frame_count), "Capturing", frame_count):
                time.sleep(CAPTURE_INTERVAL_S if index else 0)
                frame = client.get_camera_snapshot(camera["id"])
                examples.append((capture, f"frame {index + 1}", frame))
        result = _send_examples(client, source, examples)
    if as_json:
        print_json(result)
    else:
        _print_calibrations([result])
        typer.echo(result["detail"])


@liveness_app.command("delete")
def delete_calibration(
    source: SourceArgument, collection: CollectionOption = None, url: UrlOption = None
) -> None:
    """Erase a source's examples, so that the default applies again."""
    with open_client(url, collection) as client:
        client.delete_liveness_calibration(source)
    typer.echo("Deleted.")


def _send_examples(
    client: Client, source: str, examples: Sequence[tuple[ExampleKind, str, Path | bytes]]
) -> results.LivenessCalibrationResult:
    """Send (kind, name, photo) in batches. The result's `skipped` covers all of them."""
    skipped: list[results.SkippedPhoto] = []
    for kind in ExampleKind:
        photos = [(name, photo) for example_kind, name, photo in examples if example_kind == kind]
        for batch_index, batch in enumerate(batched(photos, BATCH_SIZE, strict=False)):
            result = client.calibrate_liveness(source, **{kind: [photo for _, photo in batch]})
            for item in result["skipped"]:
                name = escape_control_characters(batch[item["index"]][0])
                print_to_stderr(f"Skipped {name}: {item['reason']}")
                item["index"] += batch_index * BATCH_SIZE
            skipped += result["skipped"]
    result["skipped"] = skipped
    return result


def _print_calibrations(calibrations: Sequence[results.LivenessCalibration]) -> None:
    rows = [
        (
            item["source"],
            item["method"] if item["kept"] else "default",
            item["live_count"],
            item["attack_count"],
            *(
                "" if rate is None else f"{rate:.1%}"
                for rate in (
                    item["apcer"],
                    item["bpcer"],
                    item["default_apcer"],
                    item["default_bpcer"],
                )
            ),
        )
        for item in calibrations
    ]
    headings = "Source", "In use", "Live", "Attack", "APCER", "BPCER"
    print_table((*headings, "Default APCER", "Default BPCER"), rows)
