"""The commands that fill or copy a gallery: `enroll`, `import` and `export`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from faceroll.cli import spreadsheet_options
from faceroll.cli.common import (
    DEFAULT_THREAD_COUNT,
    ArchiveArgument,
    CollectionOption,
    ConsentOption,
    ExpiresOption,
    ExternalIdOption,
    FaceOption,
    ForceOption,
    JobsOption,
    JsonOption,
    PhotosOrVideosArgument,
    StrictOption,
    UrlOption,
    cast_face_choice,
    check_output_file,
    ensure_collection,
    expand_photo_arguments,
    is_video_file,
    open_client,
)
from faceroll.cli.directory_import import ConflictOption, import_directory
from faceroll.cli.failure import ExitCode, exit_with_error
from faceroll.cli.output import (
    escape_control_characters,
    print_escaped,
    print_grouped_warnings,
    print_json,
    print_to_stderr,
    track_progress,
)

if TYPE_CHECKING:
    from faceroll.client.client import Client, FaceChoice
    from faceroll.transfer.directories import PhotoListing
    from faceroll.transfer.outcomes import Outcome
    from faceroll.transfer.spreadsheet.columns import Role

# Sources listed per message. --json lists all of them.
MAX_SKIP_EXAMPLES = 20
MAX_WARNING_EXAMPLES = 3


def enroll_person(
    name: Annotated[str, Argument(help="A new or enrolled name.")],
    photos: PhotosOrVideosArgument,
    external_id: ExternalIdOption = None,
    consent_date: ConsentOption = None,
    expires_at: ExpiresOption = None,
    face: FaceOption = None,
    track_number: Annotated[
        int | None,
        Option("--track", min=1, help="The track to use, if a video shows several people."),
    ] = None,
    collection: CollectionOption = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
    strict: StrictOption = False,
) -> None:
    """Enroll photos of one person, or a few frames of a video."""
    from faceroll.errors import ServiceError
    from faceroll.names import normalize_name
    from faceroll.transfer.directories import NamedPhoto, PhotoListing

    try:
        normalize_name(name)
    except ServiceError as error:
        exit_with_error(error.detail, ExitCode.USAGE)
    videos = [path for path in photos if not path.is_dir() and is_video_file(path)]
    if track_number and len(videos) != 1:
        exit_with_error("--track requires exactly one video", ExitCode.USAGE)
    attributes: dict[str, Any] = {
        "external_id": external_id,
        "consent": {"given_at": consent_date} if consent_date else None,
        "expires_at": expires_at,
    }
    with open_client(url, collection) as client:
        paths, skipped = expand_photo_arguments([path for path in photos if path not in videos])
        outcomes: Iterable[Outcome] = []
        if videos:
            from faceroll.cli.video.enrollment import enroll_videos

            ensure_collection(client)
            outcomes = enroll_videos(client, name, videos, track_number, **attributes)
        if paths or not videos:
            listing = PhotoListing([NamedPhoto(name, path) for path in paths], skipped)
            photo_outcomes = _enroll_listing(
                client, listing, cast_face_choice(face), DEFAULT_THREAD_COUNT, **attributes
            )
            outcomes = chain(outcomes, photo_outcomes)
        _report_outcomes(outcomes, as_json=as_json, strict=strict)


def import_gallery(
    source: Annotated[
        Path | None,
        Argument(
            exists=True,
            help="A directory of PERSON/PHOTO or PERSON.jpg, an archive, or a .csv or .xlsx file.",
        ),
    ] = None,
    compreface_url: Annotated[
        str | None,
        Option("--from-compreface", metavar="URL", help="Copy a CompreFace server's gallery."),
    ] = None,
    compreface_key: Annotated[
        str | None,
        Option(
            "--compreface-key",
            envvar="COMPREFACE_API_KEY",
            help="The recognition service's API key. [default: prompt]",
        ),
    ] = None,
    restore_erased: Annotated[
        bool, Option("--restore-erased", help="Import an archive's people who were erased since.")
    ] = False,
    conflict_action: ConflictOption = None,
    photo_directory: spreadsheet_options.PhotoDirectoryOption = None,
    is_dry_run: spreadsheet_options.DryRunOption = False,
    id_heading: spreadsheet_options.IdColumnOption = None,
    name_headings: spreadsheet_options.NameColumnOption = None,
    photo_heading: spreadsheet_options.PhotoColumnOption = None,
    consent_heading: spreadsheet_options.ConsentColumnOption = None,
    expiry_heading: spreadsheet_options.ExpiryColumnOption = None,
    ignored_headings: spreadsheet_options.IgnoreColumnOption = None,
    sheet_name: spreadsheet_options.SheetOption = None,
    encoding: spreadsheet_options.EncodingOption = None,
    date_order: spreadsheet_options.DateOrderOption = None,
    report_file: spreadsheet_options.ReportOption = None,
    overwrite: Annotated[bool, Option("--force", help="Replace the --report file.")] = False,
    face: FaceOption = None,
    thread_count: JobsOption = DEFAULT_THREAD_COUNT,
    collection: CollectionOption = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
    strict: StrictOption = False,
) -> None:
    """Import a directory of photos, a spreadsheet or an archive. Rerunning adds no duplicates."""
    from faceroll.transfer.directories import list_photos

    if (source is None) == (compreface_url is None):
        exit_with_error(
            "pass exactly one of a directory, a file and --from-compreface URL", ExitCode.USAGE
        )
    face_choice = cast_face_choice(face)
    headings: dict[Role, str | list[str] | None] = {
        "id": id_heading,
        "name": name_headings,
        "photo": photo_heading,
        "consent": consent_heading,
        "expiry": expiry_heading,
        "ignored": ignored_headings,
    }
    if source and spreadsheet_options.is_spreadsheet(source):
        from faceroll.cli.spreadsheet import ImportCommand, import_spreadsheet

        read_options = spreadsheet_options.build_read_options(
            headings, sheet_name, encoding, date_order
        )
        command = ImportCommand(
            file=source,
            photo_directory=photo_directory,
            read_options=read_options,
            is_dry_run=is_dry_run,
            report_file=report_file,
            overwrite=overwrite,
            face=face_choice,
            thread_count=thread_count,
            collection=collection,
            url=url,
            as_json=as_json,
            strict=strict,
        )
        import_spreadsheet(command)
        return
    values = (photo_directory, is_dry_run, sheet_name, encoding, date_order, report_file)
    if any(values) or any(headings.values()):
        exit_with_error(
            "--photos, --dry-run, --report and the column options require a .csv or .xlsx file",
            ExitCode.USAGE,
        )
    with open_client(url, collection) as client:
        outcomes: Iterable[Outcome]
        if source is None:
            api_key = compreface_key or typer.prompt(
                "CompreFace API key", hide_input=True, err=True
            )
            outcomes = _import_compreface(
                client, compreface_url or "", api_key, face_choice, thread_count
            )
        elif source.is_dir():
            listing = list_photos(source)
            _prepare_enrollment(client, listing)
            outcomes = import_directory(
                client, source, listing, face_choice, thread_count, conflict_action
            )
        else:
            outcomes = _import_archive(client, source, restore_erased)
        _report_outcomes(outcomes, as_json=as_json, strict=strict)


def export_gallery(
    file: ArchiveArgument,
    overwrite: ForceOption = False,
    collection: CollectionOption = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Export a collection to a portable archive."""
    from faceroll.transfer.archive import write_archive

    check_output_file(file, overwrite)
    with open_client(url, collection) as client:
        model = client.model()
        samples = track_progress(client.export_samples(), "Exporting", model["samples"])
        manifest = write_archive(file, model, samples, client.people())
    if as_json:
        print_json(manifest)
    else:
        print_escaped(f"Wrote {file}. People: {manifest['people']}. Photos: {manifest['samples']}.")


def _prepare_enrollment(client: Client, listing: PhotoListing) -> None:
    if not listing.photos:
        print_grouped_warnings("Skipped", listing.skipped, MAX_SKIP_EXAMPLES)
        exit_with_error("found no photos. The expected layout is PERSON/PHOTO or PERSON.jpg.")
    ensure_collection(client)


def _enroll_listing(
    client: Client, listing: PhotoListing, face: FaceChoice, thread_count: int, **attributes: Any
) -> Iterable[Outcome]:
    from faceroll.transfer.outcomes import Outcome, enroll_photo, map_concurrently

    _prepare_enrollment(client, listing)
    outcomes = map_concurrently(
        lambda photo: enroll_photo(
            client, photo.name, str(photo.path), photo.path, face, **attributes
        ),
        listing.photos,
        thread_count,
    )
    return chain(
        (Outcome.from_skip(path, reason) for path, reason in listing.skipped),
        track_progress(outcomes, "Enrolling", len(listing.photos)),
    )


def _import_archive(client: Client, path: Path, restore_erased: bool) -> Iterator[Outcome]:
    from faceroll.transfer import archive

    try:
        with archive.open_archive(path) as reader:
            ensure_collection(client)
            if fields := archive.list_unsupported_fields(client, reader):
                exit_with_error(
                    f"the server is too old for this archive: it would discard {', '.join(fields)}"
                    ", and merge people who share a name. Upgrade it first."
                )
            if not archive.restore_settings(client, reader):
                print_to_stderr(
                    "The archive's false_match_rate and method were not applied: "
                    "that requires an admin key."
                )
            outcomes = archive.restore_gallery(client, reader, restore_erased)
            yield from track_progress(outcomes, "Importing", reader.sample_count)
    except archive.InvalidArchiveError as error:
        exit_with_error(
            f"cannot import {str(path)!r}: {error}. To import photos, pass a directory."
        )


def _import_compreface(
    client: Client, url: str, api_key: str, face: FaceChoice, thread_count: int
) -> Iterator[Outcome]:
    from faceroll.transfer import compreface
    from faceroll.transfer.outcomes import Outcome

    with closing(compreface.CompreFaceClient(url, api_key)) as source:
        try:
            subjects = source.list_subjects()
            faces, unlisted_count = source.list_faces()
            if not source.is_storing_images():
                print_to_stderr(
                    "CompreFace has saveImagesToDB disabled. "
                    "Faces without a stored image must be enrolled again."
                )
            ensure_collection(client)
            for _ in range(unlisted_count):
                yield Outcome.from_skip("a face", "counted but never listed by CompreFace")
            outcomes = compreface.copy_faces(source, faces, client, face, thread_count)
            yield from track_progress(outcomes, "Copying", len(faces))
        except compreface.CompreFaceError as error:
            exit_with_error(f"cannot read from CompreFace: {escape_control_characters(error)}.")
        yield from compreface.copy_subjects(subjects, client)


def _report_outcomes(pending: Iterable[Outcome], *, as_json: bool, strict: bool) -> None:
    """Consume `pending`, which runs the import, and print the summary."""
    from faceroll.transfer.directories import IGNORED_FILE_REASON

    outcomes: list[Outcome] = []
    try:
        outcomes.extend(pending)
    except BaseException:
        if enrolled_count := sum(outcome.state != "skipped" for outcome in outcomes):
            print_to_stderr(f"Stopped after {enrolled_count} photos. Rerun the command to resume.")
        raise
    summary = _build_summary(outcomes)
    skips = _list_messages(outcomes, "skipped")
    if as_json:
        print_json(summary)
    else:
        print_grouped_warnings("Check", _list_messages(outcomes, "added"), MAX_WARNING_EXAMPLES)
        print_grouped_warnings("Skipped", skips, MAX_SKIP_EXAMPLES)
        typer.echo(
            f"People: {summary['people']}. Photos added: {summary['added']}, "
            f"duplicates: {summary['duplicate']}, skipped: {summary['skipped']}."
        )
    if strict and any(reason != IGNORED_FILE_REASON for _, reason in skips):
        raise typer.Exit(ExitCode.STRICT)


def _list_messages(outcomes: list[Outcome], state: str) -> list[tuple[str, str]]:
    return [
        (outcome.source, message)
        for outcome in outcomes
        if outcome.state == state
        for message in outcome.messages
    ]


def _build_summary(outcomes: list[Outcome]) -> dict[str, Any]:
    """Build the --json document. Its keys are public."""
    counts = Counter(outcome.state for outcome in outcomes)
    return {
        "added": counts["added"],
        "duplicate": counts["duplicate"],
        "skipped": counts["skipped"],
        "people": len({outcome.person_id or outcome.person_name for outcome in outcomes} - {None}),
        "photos": [
            {
                "source": outcome.source,
                "state": outcome.state,
                "person": outcome.person_name,
                "notes": outcome.messages,
            }
            for outcome in outcomes
        ],
    }
