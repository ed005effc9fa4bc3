"""Options, arguments and error handling shared by the commands that call a server."""

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Argument, Context, Option

from faceroll.cli.failure import ExitCode, exit_with_error
from faceroll.cli.output import escape_control_characters, print_to_stderr
from faceroll_core.liveness.decision import LivenessMode

if TYPE_CHECKING:
    from faceroll.client.client import Client, FaceChoice
    from faceroll.transfer.directories import SkippedFile

DEFAULT_THREAD_COUNT = 4
GC_THRESHOLD = 100_000  # allocations; importing the client then triggers no collection

CollectionOption = Annotated[
    str | None,
    Option("--collection", help="The collection. [default: the API key's, or default]"),
]
UrlOption = Annotated[
    str | None, Option("--url", help="The server. [default: FACEROLL_URL, or the local server]")
]
JsonOption = Annotated[bool, Option("--json", help="Print only JSON to stdout.")]
StrictOption = Annotated[
    bool, Option("--strict", help="Exit with code 5 on a skipped photo or an unmatched face.")
]
FaceOption = Annotated[
    str | None, Option("--face", help="The face to use: center, largest, an index, or whole.")
]
JobsOption = Annotated[int, Option("--jobs", min=1, max=64, help="Concurrent requests.")]
ExternalIdOption = Annotated[
    str | None, Option("--external-id", help="Your own id for the person.")
]
ConsentOption = Annotated[
    str | None, Option("--consent", metavar="DATE", help="When consent was given, as 2027-01-31.")
]
ExpiresOption = Annotated[
    str | None,
    Option("--expires", metavar="TIME", help="When to erase the person; a date means 00:00 UTC."),
]
SourceOption = Annotated[
    str | None, Option("--source", help="Record the faces as events of this source.")
]
LivenessOption = Annotated[
    LivenessMode | None,
    Option("--liveness", help="require_live for a door. The strictest setting applies."),
]
ForceOption = Annotated[bool, Option("--force", help="Replace FILE if it exists.")]
ArchiveArgument = Annotated[Path, Argument(dir_okay=False, help="The ZIP file to write.")]
PhotosArgument = Annotated[
    list[Path], Argument(exists=True, metavar="PHOTO...", help="Files or directories.")
]
PhotosOrVideosArgument = Annotated[
    list[Path], Argument(exists=True, metavar="PHOTO...", help="Photos, videos or directories.")
]


@contextmanager
def open_client(
    url: str | None, collection: str | None, *, fetches_notice: bool = True
) -> Iterator[Client]:
    """Print the server's notice and yield a client. Errors become a message and an exit code.

    A command whose responses include the notice passes `fetches_notice=False`, to save a request.
    """
    gc.set_threshold(GC_THRESHOLD)
    from faceroll.client import errors
    from faceroll.client.client import Client

    notice = None
    try:
        with Client(url, collection=collection) as client:
            if fetches_notice:
                notice = print_notice(client.get_key_scope())
            yield client
    except errors.Unreachable as error:
        exit_with_error(
            "the server is not running, or cannot be reached. "
            f"Start it with `faceroll serve`, or set FACEROLL_URL.\n{error}",
            ExitCode.UNREACHABLE,
        )
    except errors.Unauthorized:
        exit_with_error(
            "the server rejected the API key. "
            "Set FACEROLL_KEY; `faceroll admin-key` on the server prints the admin key.",
            ExitCode.DENIED,
        )
    except errors.ModelsMissing as error:
        # The error's detail is the notice, which is printed only once.
        message = "the models of this collection's profile are missing."
        exit_with_error(message if notice else escape_control_characters(error))
    except errors.FacerollError as error:
        exit_with_error(
            escape_control_characters(error),
            ExitCode.DENIED if isinstance(error, errors.Forbidden) else ExitCode.FAILED,
        )
    except BrokenPipeError:
        raise  # Typer exits silently when stdout is closed, as by `head`
    except OSError as error:
        path = escape_control_characters(error.filename)
        exit_with_error(f"cannot access {path}: {error.strerror}")
    except UnicodeEncodeError:
        exit_with_error("an argument is not valid UTF-8", ExitCode.USAGE)


def print_notice(response: Mapping[str, Any]) -> str | None:
    """Print and return the `notice` of `response`. Older servers omit the field."""
    notice: str | None = response.get("notice")
    if notice:
        print_to_stderr(f"Warning: {escape_control_characters(notice)}")
    return notice


def ensure_collection(client: Client) -> None:
    """Create the collection if it is missing. Also fails early on a bad URL or API key."""
    from faceroll.client.errors import CollectionNotFound

    try:
        client.model()
    except CollectionNotFound:
        client.create_collection(client.collection or "")
        print_to_stderr(f"Created the collection {escape_control_characters(client.collection)}.")


def check_output_file(file: Path, overwrite: bool) -> None:
    if not file.parent.is_dir():
        exit_with_error(f"the directory {str(file.parent)!r} does not exist", ExitCode.USAGE)
    if file.exists() and not overwrite:
        exit_with_error(f"{str(file)!r} exists. Pass --force to replace it.", ExitCode.USAGE)


def cast_face_choice(value: str | None) -> FaceChoice:
    """Pass --face through unchanged: the server validates it."""
    return cast("FaceChoice", value)


def forward_options_to_subcommand(context: Context) -> None:
    """Make the group's options the subcommand's defaults: `people --collection X delete NAME`."""
    options = {name: value for name, value in context.params.items() if value}
    context.default_map = {str(context.invoked_subcommand): options}


def expand_photo_arguments(
    arguments: list[Path], *, includes_videos: bool = False
) -> tuple[list[Path], list[SkippedFile]]:
    """Expand directories recursively. A file argument is kept regardless of its suffix."""
    from faceroll.transfer.directories import (
        PHOTO_SUFFIXES,
        VIDEO_SUFFIXES,
        SkippedFile,
        iter_photo_paths,
    )

    suffixes = PHOTO_SUFFIXES | VIDEO_SUFFIXES if includes_videos else PHOTO_SUFFIXES
    entries = [
        entry
        for path in arguments
        for entry in (iter_photo_paths(path, suffixes) if path.is_dir() else [path])
    ]
    skipped = [entry for entry in entries if isinstance(entry, SkippedFile)]
    return [entry for entry in entries if isinstance(entry, Path)], skipped


def is_video_file(path: Path) -> bool:
    from faceroll.transfer.directories import VIDEO_SUFFIXES
    from faceroll_core.video.containers import SIGNATURE_BYTES, detect_container_format

    with suppress(OSError):
        if path.is_file():  # reading from a pipe would consume it
            with path.open("rb") as file:
                if detect_container_format(file.read(SIGNATURE_BYTES)):
                    return True
    return path.suffix.lower() in VIDEO_SUFFIXES
