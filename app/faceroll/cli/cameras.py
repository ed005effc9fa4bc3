"""`faceroll cameras`, which requires an admin key."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from faceroll.cli.common import (
    CollectionOption,
    ForceOption,
    JsonOption,
    LivenessOption,
    UrlOption,
    check_output_file,
    forward_options_to_subcommand,
    open_client,
)
from faceroll.cli.failure import ExitCode, exit_with_error
from faceroll.cli.output import escape_control_characters, print_json, print_table

if TYPE_CHECKING:
    from faceroll.client.client import Client

STREAM_URL_HELP = "An rtsp, rtsps, http or https URL. - reads it from stdin."
REGION_FIELDS = "x", "y", "width", "height"

CameraArgument = Annotated[str, Argument(metavar="CAMERA", help="Its name or id.")]
FpsOption = Annotated[float | None, Option("--fps", help="Frames analyzed per second.")]
RegionOption = Annotated[
    str | None,
    Option("--region", metavar="X,Y,WIDTH,HEIGHT", help="Fractions of the frame, or `all`."),
]
MinFaceSizeOption = Annotated[
    int | None, Option("--min-face-size", metavar="PIXELS", help="Ignore smaller faces.")
]
EnabledOption = Annotated[bool | None, Option("--enable/--disable", help="Whether to read it.")]
VerifyTlsOption = Annotated[
    bool | None, Option("--verify-tls/--no-verify-tls", help="Whether to check its certificate.")
]

cameras_app = typer.Typer(help="List, add, test and change cameras.")


@cameras_app.callback(invoke_without_command=True)
@cameras_app.command("list")
def list_cameras(
    context: typer.Context,
    collection: CollectionOption = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the cameras, with the state of each."""
    if context.invoked_subcommand:
        forward_options_to_subcommand(context)
        return
    with open_client(url, collection) as client:
        cameras = list(client.list_cameras())
    if as_json:
        print_json(cameras)
        return
    rows = [
        (c["name"], c["id"], c["url"], f"{c['fps']:g}", c["state"], c["error"] or "")
        for c in cameras
    ]
    print_table(("Name", "Id", "URL", "FPS", "State", "Error"), rows)


@cameras_app.command("add")
def add_camera(
    name: Annotated[str, Argument(metavar="NAME", help="The source of its events.")],
    stream_url: Annotated[str, Argument(metavar="STREAM_URL", help=STREAM_URL_HELP)],
    fps: FpsOption = None,
    region: RegionOption = None,
    min_face_size: MinFaceSizeOption = None,
    liveness: LivenessOption = None,
    enabled: EnabledOption = None,
    verify_tls: VerifyTlsOption = None,
    collection: CollectionOption = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add a camera."""
    settings = _build_settings(
        region,
        fps=fps,
        min_face_size=min_face_size,
        liveness=liveness,
        enabled=enabled,
        verify_tls=verify_tls,
    )
    with open_client(url, collection) as client:
        camera = client.create_camera(name, _read_stream_url(stream_url), **settings)
    if as_json:
        print_json(camera)
    else:
        typer.echo(f"Added. `faceroll cameras` shows its state. Id: {camera['id']}.")


@cameras_app.command("test")
def test_camera(
    target: Annotated[
        str, Argument(metavar="CAMERA_OR_STREAM_URL", help="- reads a URL from stdin.")
    ],
    verify_tls: VerifyTlsOption = None,
    collection: CollectionOption = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make the server connect once. The exit code is 1 if it gets no frame."""
    with open_client(url, collection) as client:
        if target == "-" or "://" in target:
            result = client.test_camera(_read_stream_url(target), verify_tls=verify_tls)
        else:
            camera_id = find_camera_id(client, target)
            result = client.test_camera(camera_id=camera_id, verify_tls=verify_tls)
    if as_json:
        print_json(result)
    if not result["connected"]:
        exit_with_error(escape_control_characters(result["error"]))
    if not as_json:
        rate = f"{result['fps']:g} frames per second" if result["fps"] else "snapshots"
        typer.echo(f"Connected: {result['width']}x{result['height']}, {result['codec']}, {rate}.")


@cameras_app.command("update")
def update_camera(
    camera: CameraArgument,
    name: Annotated[str | None, Option("--name", help="Past events keep the old name.")] = None,
    stream_url: Annotated[str | None, Option("--stream-url", help=STREAM_URL_HELP)] = None,
    fps: FpsOption = None,
    region: RegionOption = None,
    min_face_size: MinFaceSizeOption = None,
    liveness: LivenessOption = None,
    enabled: EnabledOption = None,
    verify_tls: VerifyTlsOption = None,
    collection: CollectionOption = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Change a camera's settings."""
    settings = _build_settings(
        region,
        name=name,
        url=stream_url and _read_stream_url(stream_url),
        fps=fps,
        min_face_size=min_face_size,
        liveness=liveness,
        enabled=enabled,
        verify_tls=verify_tls,
    )
    if not settings:
        exit_with_error("pass at least one setting, such as --fps", ExitCode.USAGE)
    with open_client(url, collection) as client:
        updated = client.update_camera(find_camera_id(client, camera), **settings)
    if as_json:
        print_json(updated)
    else:
        typer.echo("Updated.")


@cameras_app.command("delete")
def delete_camera(
    camera: CameraArgument, collection: CollectionOption = None, url: UrlOption = None
) -> None:
    """Delete a camera. Its events stay."""
    with open_client(url, collection) as client:
        client.delete_camera(find_camera_id(client, camera))
    typer.echo("Deleted.")


@cameras_app.command("snapshot")
def save_snapshot(
    camera: CameraArgument,
    file: Annotated[Path, Argument(dir_okay=False, help="The JPEG file to write.")],
    overwrite: ForceOption = False,
    collection: CollectionOption = None,
    url: UrlOption = None,
) -> None:
    """Save a camera's latest frame."""
    check_output_file(file, overwrite)
    with open_client(url, collection) as client:
        file.write_bytes(client.get_camera_snapshot(find_camera_id(client, camera)))


def find_camera_id(client: Client, name_or_id: str) -> str:
    """The error omits `name_or_id`, which may be a mistyped URL with a password."""
    key = name_or_id.casefold()
    ids = [c["id"] for c in client.list_cameras() if key in (c["id"], c["name"].casefold())]
    if not ids:
        exit_with_error("no camera has this name or id. `faceroll cameras` lists them.")
    return ids[0]


def _read_stream_url(argument: str) -> str:
    """Stdin keeps the password out of the shell's history and the process list."""
    return sys.stdin.readline().strip() if argument == "-" else argument


def _build_settings(region: str | None, **options: Any) -> dict[str, Any]:
    settings = {name: value for name, value in options.items() if value is not None}
    if region == "all":
        settings["region"] = None
    elif region is not None:
        try:
            settings["region"] = dict(
                zip(REGION_FIELDS, map(float, region.split(",")), strict=True)
            )
        except ValueError:
            message = "--region must be four fractions, such as 0.25,0,0.5,1, or `all`"
            exit_with_error(message, ExitCode.USAGE)
    return settings
