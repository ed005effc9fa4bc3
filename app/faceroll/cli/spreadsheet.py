"""`faceroll import FILE --photos DIR` and `faceroll people delete --from FILE`."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import typer

from faceroll.cli.common import check_output_file, ensure_collection, open_client
from faceroll.cli.failure import ExitCode, exit_with_error
from faceroll.cli.output import (
    escape_control_characters,
    print_escaped,
    print_grouped_warnings,
    print_json,
    print_table,
    print_to_stderr,
    track_progress,
)
from faceroll.cli.spreadsheet_options import exit_on_spreadsheet_error
from faceroll.client.client import FaceChoice
from faceroll.csv_output import encode_csv
from faceroll.transfer.archive import write_atomically
from faceroll.transfer.directories import SkippedFile
from faceroll.transfer.spreadsheet.columns import UNCLEAR_EXPIRY_KEYS, Column, build_heading_key
from faceroll.transfer.spreadsheet.deletion import select_people
from faceroll.transfer.spreadsheet.importer import (
    RowOutcome,
    RowState,
    SpreadsheetImporter,
    check_row,
)
from faceroll.transfer.spreadsheet.photos import match_photos
from faceroll.transfer.spreadsheet.reader import (
    PersonRow,
    ReadOptions,
    Spreadsheet,
    read_spreadsheet,
)
from faceroll.transfer.spreadsheet.table import SpreadsheetError

# Sources listed per message. --json and --report list all of them.
MAX_EXAMPLES = 20
ROLE_LABELS = {"id": "external id", "consent": "consent date", "expiry": "time of erasure"}


@dataclass(frozen=True, kw_only=True)
class ImportCommand:
    file: Path
    photo_directory: Path | None
    read_options: ReadOptions
    is_dry_run: bool
    report_file: Path | None
    overwrite: bool
    face: FaceChoice
    thread_count: int
    collection: str | None
    url: str | None
    as_json: bool
    strict: bool


def import_spreadsheet(command: ImportCommand) -> None:
    if command.report_file:
        if command.report_file.exists() and command.report_file.samefile(command.file):
            exit_with_error("--report must not be the spreadsheet itself", ExitCode.USAGE)
        check_output_file(command.report_file, command.overwrite)
    with exit_on_spreadsheet_error(command.file):
        spreadsheet = read_spreadsheet(command.file, command.read_options)
        if not spreadsheet.list_headings("name"):
            raise SpreadsheetError("no column has the full name. Pass --name-column HEADING")
        if command.photo_directory is None:
            exit_with_error("pass --photos DIR, the directory of the photos", ExitCode.USAGE)
        _print_reading_notes(spreadsheet)
        run = _preview_rows if command.is_dry_run else _import_rows
        outcomes, unused = run(command, spreadsheet, command.photo_directory)
        # The spreadsheet may be in the directory of the photos.
        unused = [entry for entry in unused if entry.path.resolve() != command.file.resolve()]
        if command.as_json:
            print_json(_build_summary(spreadsheet, outcomes, unused))
        else:
            _print_summary(spreadsheet, outcomes, unused, command.is_dry_run)
        if command.report_file:
            _write_report(command.report_file, outcomes, unused)
    if command.strict and any(outcome.problem for outcome in outcomes):
        raise typer.Exit(ExitCode.STRICT)


def delete_listed_people(
    file: Path,
    read_options: ReadOptions,
    collection: str | None,
    url: str | None,
    *,
    confirmed: bool,
    is_dry_run: bool,
    ignore_missing: bool,
) -> None:
    with exit_on_spreadsheet_error(file):
        spreadsheet = read_spreadsheet(file, read_options)
        if not spreadsheet.list_headings("id") and not spreadsheet.list_headings("name"):
            raise SpreadsheetError("no column has the id or the full name. Pass --id-column")
        with open_client(url, collection) as client:
            people, missing_rows = select_people(
                spreadsheet, client.people(), ignore_missing=ignore_missing
            )
            skips = [(_format_row(row), "not enrolled") for row in missing_rows]
            print_grouped_warnings("Skipped", skips, MAX_EXAMPLES)
            if people:
                rows = [(person["name"], person["external_id"] or "") for person in people]
                print_table(("Name", "External id"), rows)
            count_text = "1 person" if len(people) == 1 else f"{len(people)} people"
            if people and not is_dry_run:
                if not confirmed:
                    typer.confirm(f"Permanently erase {count_text}?", abort=True)
                client.delete_people(ids=[person["id"] for person in people])
    typer.echo(f"{'Would erase' if is_dry_run else 'Erased'} {count_text}.")


def _preview_rows(
    command: ImportCommand, spreadsheet: Spreadsheet, photo_directory: Path
) -> tuple[list[RowOutcome], list[SkippedFile]]:
    photos = match_photos(spreadsheet.rows, photo_directory)
    outcomes = []
    for row in spreadsheet.rows:
        problem = check_row(spreadsheet, row) or photos.problems.get(row.number)
        state: RowState = "skipped" if problem else "ready"
        outcomes.append(RowOutcome(row, state, photos.paths.get(row.number), problem))
    return outcomes, photos.unused


def _import_rows(
    command: ImportCommand, spreadsheet: Spreadsheet, photo_directory: Path
) -> tuple[list[RowOutcome], list[SkippedFile]]:
    outcomes: list[RowOutcome] = []
    with open_client(command.url, command.collection) as client:
        ensure_collection(client)
        importer = SpreadsheetImporter(client, spreadsheet, photo_directory, command.face)
        pending = importer.import_rows(command.thread_count)
        try:
            outcomes.extend(track_progress(pending, "Importing", len(spreadsheet.rows)))
        except BaseException:
            if outcomes:
                print_to_stderr(f"Stopped after {len(outcomes)} rows. Rerun the command to resume.")
            raise
    return sorted(outcomes, key=lambda outcome: outcome.row.number), importer.photos.unused


def _print_reading_notes(spreadsheet: Spreadsheet) -> None:
    notes = [
        f"{heading!r} is stored as metadata. --expiry-column would erase people on that date."
        for heading in spreadsheet.list_headings("metadata")
        if build_heading_key(heading) in UNCLEAR_EXPIRY_KEYS
    ]
    notes += [
        f"column {column.letter} has no heading, and is ignored."
        for column in spreadsheet.columns
        if not column.heading
    ]
    if not spreadsheet.list_headings("id"):
        notes.append("there is no id column, so people are matched by name. See --id-column.")
    if hidden_count := sum(row.is_hidden for row in spreadsheet.rows):
        notes.append(f"hidden and filtered rows are included ({hidden_count}).")
    # No detector can tell the legacy encodings apart on a few names.
    encoding = spreadsheet.table.encoding or "utf"
    texts = (text for row in spreadsheet.rows for text in (row.name, *row.metadata.values()))
    if not encoding.lower().startswith("utf") and (
        example := next((text for text in texts if not text.isascii()), None)
    ):
        notes.append(f"read as {encoding}. If {example[:60]!r} is misspelled, pass --encoding.")
    for note in notes:
        print_to_stderr(f"Note: {escape_control_characters(note)}")


def _print_summary(
    spreadsheet: Spreadsheet,
    outcomes: list[RowOutcome],
    unused: list[SkippedFile],
    is_dry_run: bool,
) -> None:
    if is_dry_run:
        if spreadsheet.table.sheet_name:
            print_escaped(f"Sheet: {spreadsheet.table.sheet_name}")
        print_table(
            ("Column", "Heading", "Read as", "Example"),
            (
                (c.letter, c.heading, ROLE_LABELS.get(c.role, c.role), _get_example(spreadsheet, c))
                for c in spreadsheet.columns
            ),
        )
    warnings = [(_format_row(o.row), warning) for o in outcomes for warning in o.warnings]
    print_grouped_warnings("Check", warnings, MAX_EXAMPLES)
    for label, is_skipped in (("Skipped", True), ("Photo left out", False)):
        problems = [
            (_format_row(outcome.row), outcome.problem)
            for outcome in outcomes
            if outcome.problem and (outcome.state == "skipped") == is_skipped
        ]
        print_grouped_warnings(label, problems, MAX_EXAMPLES)
    print_grouped_warnings("Unused", unused, MAX_EXAMPLES)
    counts = Counter(outcome.state for outcome in outcomes)
    states: list[RowState] = ["ready"] if is_dry_run else ["added", "updated", "unchanged"]
    totals = ", ".join(f"{state}: {counts[state]}" for state in states).capitalize()
    typer.echo(
        f"Rows: {len(outcomes)}. {totals}, skipped: {counts['skipped']}. "
        f"Unused files: {len(unused)}.{' Nothing was stored.' if is_dry_run else ''}"
    )


def _get_example(spreadsheet: Spreadsheet, column: Column) -> str:
    """Return the column's first value, as it would be stored."""
    for row in spreadsheet.rows:
        values = {
            "id": row.external_id,
            "name": row.name,
            "photo": row.photo,
            "consent": row.consent_time and f"{row.consent_time:%d %B %Y}",
            "expiry": row.expires_at and f"{row.expires_at:%d %B %Y, %H:%M} UTC",
            "metadata": row.metadata.get(column.heading),
        }
        if value := values.get(column.role):
            return value[:60]
    return ""


def _format_row(row: PersonRow) -> str:
    return f"row {row.number}: {' '.join(filter(None, (row.external_id, row.name)))}"


def _build_summary(
    spreadsheet: Spreadsheet, outcomes: list[RowOutcome], unused: list[SkippedFile]
) -> dict[str, Any]:
    """Build the --json document. Its keys are public."""
    counts = Counter(outcome.state for outcome in outcomes)
    return {
        **{state: counts[state] for state in get_args(RowState)},
        "columns": [
            {"column": column.letter, "heading": column.heading, "role": column.role}
            for column in spreadsheet.columns
        ],
        "rows": [
            {
                "row": outcome.row.number,
                "state": outcome.state,
                "external_id": outcome.row.external_id,
                "name": outcome.row.name,
                "consent": outcome.row.consent_time and outcome.row.consent_time.isoformat(),
                "expires_at": outcome.row.expires_at and outcome.row.expires_at.isoformat(),
                "metadata": outcome.row.metadata,
                "photo": outcome.photo and str(outcome.photo),
                "problem": outcome.problem,
                "notes": outcome.warnings,
            }
            for outcome in outcomes
        ],
        "unused_files": [{"file": str(path), "problem": reason} for path, reason in unused],
    }


def _write_report(path: Path, outcomes: list[RowOutcome], unused: list[SkippedFile]) -> None:
    rows = [
        (o.row.number, o.row.external_id or "", o.row.name, str(o.photo or o.row.photo), o.problem)
        for o in outcomes
        if o.problem
    ]
    files = [("", "", "", str(file), reason) for file, reason in unused]
    headings = "Row", "External id", "Name", "Photo", "Problem"
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(encode_csv(headings, [*rows, *files]))
