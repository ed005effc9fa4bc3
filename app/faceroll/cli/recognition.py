"""The recognition commands: `detect`, `identify` and `verify`."""

import sys
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from typer import Argument, Option

from faceroll.cli.common import (
    DEFAULT_THREAD_COUNT,
    CollectionOption,
    ExternalIdOption,
    FaceOption,
    JobsOption,
    JsonOption,
    LivenessOption,
    PhotosArgument,
    PhotosOrVideosArgument,
    SourceOption,
    StrictOption,
    UrlOption,
    cast_face_choice,
    expand_photo_arguments,
    is_video_file,
    open_client,
    print_notice,
)
from faceroll.cli.failure import ExitCode, exit_with_error
from faceroll.cli.output import (
    format_decision,
    print_escaped,
    print_grouped_warnings,
    print_json,
    track_progress,
)

WholeFaceOption = Annotated[
    str | None, Option("--face", help="whole, if each photo is a face crop.")
]


def detect_faces(
    photos: PhotosArgument,
    include_embeddings: Annotated[
        bool, Option("--embedding", help="Add each face's embedding to the --json output.")
    ] = False,
    face: WholeFaceOption = None,
    thread_count: JobsOption = DEFAULT_THREAD_COUNT,
    collection: CollectionOption = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
    strict: StrictOption = False,
) -> None:
    """Print the box, pose and quality of each face, without identifying it."""
    if include_embeddings and not as_json:
        exit_with_error("--embedding requires --json", ExitCode.USAGE)
    paths, is_complete = _list_input_photos(photos)
    with open_client(url, collection) as client:
        detect = partial(client.detect, face=cast(Any, face), embedding=include_embeddings)
        for path, response in _iter_responses(detect, paths, thread_count, "Detecting"):
            is_complete &= bool(response.get("faces"))
            if as_json:
                print_json({"file": str(path), **response})
            else:
                for description in _describe_faces(response, _format_detected_face):
                    print_escaped(f"{path}: {description}")
    if strict and not is_complete:
        raise typer.Exit(ExitCode.STRICT)


def identify_photos(
    photos: PhotosOrVideosArgument,
    annotation_path: Annotated[
        Path | None,
        Option(
            "--annotate",
            metavar="OUT",
            help="Write annotated copies: to a file for one input, or a directory for several.",
        ),
    ] = None,
    source: SourceOption = None,
    liveness: LivenessOption = None,
    fps: Annotated[
        float | None,
        Option("--fps", min=1, max=30, help="Video frames to analyze each second. [default: 5]"),
    ] = None,
    start_time: Annotated[
        datetime | None,
        Option(
            "--start-time",
            metavar="TIME",
            parser=lambda text: datetime.fromisoformat(text).astimezone(),
            help="When a video began, for its events. [default: so that it ends now]",
        ),
    ] = None,
    face: WholeFaceOption = None,
    thread_count: JobsOption = DEFAULT_THREAD_COUNT,
    collection: CollectionOption = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
    strict: StrictOption = False,
) -> None:
    """Identify the faces in each photo or video."""
    paths, all_matched = _list_input_photos(photos, includes_videos=True)
    notice = None
    with open_client(url, collection, fetches_notice=False) as client:
        if annotation_path:
            from faceroll.cli import annotation

            output_paths = annotation.assign_output_paths(paths, annotation_path)
        identify = partial(client.identify, face=cast(Any, face), source=source, liveness=liveness)

        def identify_video(path: Path) -> Mapping[str, Any]:
            from faceroll.cli.video.identification import identify_video_file

            return identify_video_file(
                client, path, fps=fps, source=source, liveness=liveness, start_time=start_time
            )

        def iter_all_responses() -> Iterator[tuple[Path, dict[str, Any]]]:
            """Videos are sent one at a time, each with its own progress bar."""
            for is_video, group in groupby(paths, is_video_file):
                if is_video:
                    yield from ((path, _get_response(identify_video, path)) for path in group)
                else:
                    yield from _iter_responses(identify, list(group), thread_count, "Identifying")

        for path, response in iter_all_responses():
            notice = notice or print_notice(response)
            faces = response.get("faces") or response.get("tracks", [])
            all_matched &= bool(faces) and all(result["person"] for result in faces)
            if as_json:
                print_json({"file": str(path), **response})
            elif "tracks" in response:
                from faceroll.cli.video.identification import format_track

                for description in list(map(format_track, faces)) or ["no face"]:
                    print_escaped(f"{path}: {description}")
            else:
                labels = _describe_faces(response, _format_identified_face)
                print_escaped(f"{path}: {', '.join(labels)}")
            if annotation_path and "faces" in response:
                annotation.write_annotated_copy(path, faces, output_paths[path])
            elif annotation_path and "tracks" in response:
                from faceroll.cli.video.annotation import write_annotated_video

                write_annotated_video(path, cast(Any, response), output_paths[path])
    if strict and not all_matched:
        raise typer.Exit(ExitCode.STRICT)


def verify_photo(
    photo: Annotated[Path, Argument(exists=True, dir_okay=False)],
    reference: Annotated[
        Path | None, Argument(exists=True, dir_okay=False, help="The photo to compare with.")
    ] = None,
    person: Annotated[
        str | None, Option("--person", help="An enrolled name, instead of REFERENCE.")
    ] = None,
    external_id: ExternalIdOption = None,
    liveness: LivenessOption = None,
    face: FaceOption = None,
    reference_face: Annotated[
        str | None, Option("--reference-face", help="As --face, for REFERENCE.")
    ] = None,
    collection: CollectionOption = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
    strict: StrictOption = False,
) -> None:
    """Verify a photo against a reference photo or an enrolled person."""
    if (reference is None) == (person is None and external_id is None):
        exit_with_error(
            "pass exactly one of REFERENCE and a person (--person or --external-id)", ExitCode.USAGE
        )
    with open_client(url, collection, fetches_notice=False) as client:
        result = client.verify(
            photo,
            person=person,
            external_id=external_id,
            liveness=liveness,
            reference=reference,
            face=cast_face_choice(face),
            reference_face=cast_face_choice(reference_face),
        )
    print_notice(result)
    if as_json:
        print_json(result)
    else:
        typer.echo(
            f"{format_decision(result)} (score {result['score']}, threshold {result['threshold']})"
        )
    if strict and result["decision"] != "match":
        raise typer.Exit(ExitCode.STRICT)


def _list_input_photos(
    arguments: list[Path], *, includes_videos: bool = False
) -> tuple[list[Path], bool]:
    """Return the photos, and whether only hidden and system files were skipped."""
    from faceroll.transfer.directories import IGNORED_FILE_REASON

    paths, skipped = expand_photo_arguments(arguments, includes_videos=includes_videos)
    print_grouped_warnings("Skipped", skipped, max_examples=3)
    if not paths:
        exit_with_error("found no photos.")
    return paths, all(reason == IGNORED_FILE_REASON for _, reason in skipped)


def _iter_responses(
    send_photo: Callable[[Path], Mapping[str, Any]],
    paths: list[Path],
    thread_count: int,
    progress_label: str,
) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield each response, or the error of a rejected photo, so that each photo gets a line."""
    from faceroll.transfer.outcomes import map_concurrently

    responses = map_concurrently(partial(_get_response, send_photo), paths, thread_count)
    # If stdout is a terminal, the result lines already show the progress.
    progress_total = 0 if sys.stdout.isatty() else len(paths)
    return zip(paths, track_progress(responses, progress_label, progress_total), strict=True)


def _get_response(send_file: Callable[[Path], Mapping[str, Any]], path: Path) -> dict[str, Any]:
    from faceroll.client.errors import BadPhoto

    try:
        return dict(send_file(path))
    except BadPhoto as error:
        return error.problem
    except OSError as error:
        return {"code": "unreadable_image", "detail": f"Cannot read the file: {error.strerror}."}


def _describe_faces(
    response: dict[str, Any], format_face: Callable[[dict[str, Any]], str]
) -> list[str]:
    if "faces" not in response:
        return [f"skipped. {response['detail']}"]
    return [format_face(face) for face in response["faces"]] or ["no face"]


def _format_detected_face(face: dict[str, Any]) -> str:
    box = "{width}x{height}+{x}+{y}".format_map(face["box"])
    pose = ", ".join(f"{name} {round(angle)}" for name, angle in face["pose"].items())
    quality = f"{face['quality']['score']:.2f}{_format_advice(face)}"
    return f"{box}, confidence {face['confidence']:.2f}, {pose}, quality {quality}"


def _format_identified_face(face: dict[str, Any]) -> str:
    if face["person"]:
        return f"{face['person']['name']} ({face['candidates'][0]['score']:.2f})"
    return f"{format_decision(face)}{_format_advice(face)}"


def _format_advice(face: dict[str, Any]) -> str:
    advice = face["quality"]["advice"]
    return f" ({', '.join(advice)})" if advice else ""
