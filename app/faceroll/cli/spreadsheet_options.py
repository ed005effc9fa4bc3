"""The options that say how to read a spreadsheet, shared by `import` and `people delete`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from faceroll.cli.failure import exit_with_error
from faceroll.cli.output import escape_control_characters

if TYPE_CHECKING:
    from faceroll.transfer.spreadsheet.columns import Role
    from faceroll.transfer.spreadsheet.reader import ReadOptions

# The unsupported formats are here so that the reader names the cause.
SPREADSHEET_SUFFIXES = {
    ".csv",
    ".tsv",
    ".txt",
    ".xlsx",
    ".xlsm",
    ".xls",
    ".xlsb",
    ".ods",
    ".numbers",
}

PhotoDirectoryOption = Annotated[
    Path | None,
    Option("--photos", metavar="DIR", exists=True, file_okay=False, help="A spreadsheet's photos."),
]
IdColumnOption = Annotated[
    str | None, Option("--id-column", metavar="HEADING", help="The external id; '' for none.")
]
NameColumnOption = Annotated[
    list[str] | None,
    Option("--name-column", metavar="HEADING", help="The name. Repeat it to join columns."),
]
PhotoColumnOption = Annotated[
    str | None, Option("--photo-column", metavar="HEADING", help="The photo's path in --photos.")
]
ConsentColumnOption = Annotated[
    str | None, Option("--consent-column", metavar="HEADING", help="The date of consent.")
]
ExpiryColumnOption = Annotated[
    str | None, Option("--expiry-column", metavar="HEADING", help="When to erase the person.")
]
IgnoreColumnOption = Annotated[
    list[str] | None,
    Option("--ignore-column", metavar="HEADING", help="A column not to store. Repeatable."),
]
SheetOption = Annotated[str | None, Option("--sheet", metavar="NAME", help="A workbook's sheet.")]
EncodingOption = Annotated[
    str | None, Option("--encoding", help="A CSV file's encoding. [default: detected]")
]
DateOrderOption = Annotated[
    Literal["dmy", "mdy"] | None,
    Option("--date-order", help="How to read 01/02/2027. [default: as the column's other dates]"),
]
DryRunOption = Annotated[
    bool, Option("--dry-run", help="Show how the spreadsheet is read, and change nothing.")
]
ReportOption = Annotated[
    Path | None,
    Option("--report", dir_okay=False, help="Write the rows and photos left out to a CSV file."),
]


def is_spreadsheet(path: Path) -> bool:
    return path.suffix.lower() in SPREADSHEET_SUFFIXES and not path.is_dir()


def build_read_options(
    headings: dict[Role, str | list[str] | None],
    sheet_name: str | None,
    encoding: str | None,
    date_order: Literal["dmy", "mdy"] | None = None,
) -> ReadOptions:
    """In `headings`, None selects the recognized heading, and "" selects no column."""
    from faceroll.transfer.spreadsheet.columns import ColumnMapper
    from faceroll.transfer.spreadsheet.reader import ReadOptions

    overrides = {
        role: list(filter(None, [value] if isinstance(value, str) else value))
        for role, value in headings.items()
        if value is not None
    }
    return ReadOptions(ColumnMapper(overrides), sheet_name, encoding, date_order)


@contextmanager
def exit_on_spreadsheet_error(file: Path) -> Iterator[None]:
    from faceroll.transfer.spreadsheet.table import SpreadsheetError

    try:
        yield
    except SpreadsheetError as error:
        lines = [f"{escape_control_characters(problem)}." for problem in error.problems]
        exit_with_error("\n  ".join([f"cannot use {str(file)!r}, so nothing was changed:", *lines]))
    except BrokenPipeError:
        raise
    except OSError as error:
        path = escape_control_characters(error.filename)
        exit_with_error(f"cannot access {path}: {error.strerror}")
