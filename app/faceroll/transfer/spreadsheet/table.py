"""The types that the CSV and XLSX readers share, and their limits."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

MAX_FILE_MEGABYTES = 20
MAX_ROW_COUNT = 50_000
MAX_COLUMN_COUNT = 200
MAX_LISTED_PROBLEMS = 20


class SpreadsheetError(Exception):
    """The file cannot be used. Each problem names its row and cause."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = list(problems[:MAX_LISTED_PROBLEMS])
        if len(problems) > MAX_LISTED_PROBLEMS:
            self.problems.append(f"and {len(problems) - MAX_LISTED_PROBLEMS} more")


class Cell(NamedTuple):
    text: str = ""
    is_date: bool = False  # an Excel date cell, whose `text` is ISO 8601


class TableRow(NamedTuple):
    number: int  # as Excel shows it
    cells: dict[int, Cell]  # the non-empty ones, by column index
    is_hidden: bool = False

    def get_cell(self, index: int) -> Cell:
        return self.cells.get(index, Cell())


@dataclass(frozen=True)
class Table:
    rows: list[TableRow]  # the non-empty ones
    sheet_name: str | None = None
    encoding: str | None = None
    delimiter: str | None = None


def collect_rows(rows: Iterable[TableRow]) -> list[TableRow]:
    """Drop the empty rows, and apply the limits."""
    collected = []
    for row in rows:
        if row.cells:
            collected.append(row)
        if len(collected) > MAX_ROW_COUNT:
            raise SpreadsheetError(f"it has more than {MAX_ROW_COUNT:,} rows. Split the file")
        if max(row.cells, default=0) >= MAX_COLUMN_COUNT:
            raise SpreadsheetError(f"row {row.number} has more than {MAX_COLUMN_COUNT} columns")
    return collected


def clean_text(text: str) -> str:
    """Trim whitespace, and the zero-width and directional marks that pasting leaves."""
    return text.replace("\r\n", "\n").strip().strip("\ufeff\u200b\u200e\u200f\u202a\u202c").strip()
