"""Reads a spreadsheet into one validated `PersonRow` per person."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from faceroll.errors import ServiceError
from faceroll.names import build_match_key, normalize_name
from faceroll.transfer.spreadsheet.columns import Column, ColumnMapper, Role, format_row
from faceroll.transfer.spreadsheet.csv_reader import read_csv
from faceroll.transfer.spreadsheet.table import (
    MAX_FILE_MEGABYTES,
    Cell,
    SpreadsheetError,
    Table,
    TableRow,
)
from faceroll.transfer.spreadsheet.values import (
    EXCEL_ERROR_PATTERN,
    DateOrder,
    parse_dates,
    parse_ids,
)
from faceroll.transfer.spreadsheet.xlsx_reader import read_xlsx

ZIP_SIGNATURE = b"PK\x03\x04"
OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
MARKUP_SIGNATURES = (b"<?xml", b"<html", b"<!doctype", b"<table")


@dataclass(frozen=True)
class ReadOptions:
    mapper: ColumnMapper = field(default_factory=ColumnMapper)
    sheet_name: str | None = None
    encoding: str | None = None
    date_order: DateOrder | None = None


@dataclass(frozen=True)
class PersonRow:
    number: int
    name: str  # empty if its cells are
    external_id: str | None
    photo: str
    consent_time: datetime | None
    expires_at: datetime | None
    metadata: dict[str, str]  # the non-empty cells
    is_hidden: bool


@dataclass(frozen=True)
class Spreadsheet:
    table: Table
    columns: list[Column]
    rows: list[PersonRow]

    def list_headings(self, role: Role) -> list[str]:
        return [column.heading for column in self.columns if column.role == role]


def read_spreadsheet(path: Path, options: ReadOptions) -> Spreadsheet:
    """Raise SpreadsheetError if any value is invalid or ambiguous."""
    table, header = _select_table(_read_tables(path, options), options.mapper)
    rows = [row for row in table.rows if row.number > header.number and row.cells != header.cells]
    if not rows:
        raise SpreadsheetError(f"it has no rows below the header ({format_row(header)})")
    if table.delimiter:
        _check_row_widths(header, rows, table.delimiter)
    columns = options.mapper.map_columns(header, rows)
    return Spreadsheet(table, columns, _parse_rows(rows, columns, options.date_order))


def _read_tables(path: Path, options: ReadOptions) -> list[Table]:
    with path.open("rb") as file:
        data = file.read(MAX_FILE_MEGABYTES * 2**20 + 1)
    if len(data) > MAX_FILE_MEGABYTES * 2**20:
        raise SpreadsheetError(f"it is larger than {MAX_FILE_MEGABYTES} MB")
    if data.startswith(ZIP_SIGNATURE):
        return read_xlsx(data, options.sheet_name)
    if data.startswith(OLE_SIGNATURE):
        raise SpreadsheetError(
            "it is an Excel 97-2003 (.xls) or password-protected workbook. "
            "Save it as .xlsx or CSV, without a password"
        )
    if data[:100].lstrip(b"\xef\xbb\xbf \r\n").lower().startswith(MARKUP_SIGNATURES):
        raise SpreadsheetError("it is HTML or XML. Open it in Excel, and save it as .xlsx or CSV")
    return [read_csv(data, options.encoding, options.mapper.score_header)]


def _select_table(tables: list[Table], mapper: ColumnMapper) -> tuple[Table, TableRow]:
    if not (tables := [table for table in tables if table.rows]):
        raise SpreadsheetError("it is empty")
    match [(table, header) for table in tables if (header := mapper.find_header(table.rows))]:
        case []:
            raise SpreadsheetError(
                "no row has a heading for the id or the name. Add a header row, or pass "
                f"--id-column and --name-column. It starts with {format_row(tables[0].rows[0])}"
            )
        case [candidate]:
            return candidate
        case candidates:
            names = ", ".join(repr(table.sheet_name) for table, _ in candidates)
            raise SpreadsheetError(f"several sheets list people: {names}. Choose with --sheet NAME")


def _check_row_widths(header: TableRow, rows: list[TableRow], delimiter: str) -> None:
    """An unquoted delimiter, as in `Smith, John`, shifts the rest of its row."""
    if problems := [
        f"row {row.number} has a value beyond the last heading. "
        f"Add a heading, or quote the cell that contains {delimiter!r}"
        for row in rows
        if max(row.cells) > max(header.cells)
    ]:
        raise SpreadsheetError(*problems)


def _parse_rows(
    rows: list[TableRow], columns: list[Column], date_order: DateOrder | None
) -> list[PersonRow]:
    problems: list[tuple[int, str]] = []

    def get_cells(role: Role) -> dict[int, Cell]:
        """Return the role's non-empty cells by row number. The parts of a name are joined."""
        positions = [column.position for column in columns if column.role == role]
        cells = {}
        for row in rows:
            parts = [row.cells[position] for position in positions if position in row.cells]
            if errors := [part.text for part in parts if EXCEL_ERROR_PATTERN.fullmatch(part.text)]:
                problems.append((row.number, f"the {role} is the Excel error {errors[0]}"))
            elif parts:
                cells[row.number] = Cell(" ".join(part.text for part in parts), parts[0].is_date)
        return cells

    def add_problems(label: str, cells: dict[int, Cell], causes: dict[int, str]) -> None:
        problems.extend(
            (number, f"the {label} {cells[number].text[:60]!r} {cause}")
            for number, cause in causes.items()
        )

    id_cells, name_cells = get_cells("id"), get_cells("name")
    ids, causes = parse_ids(id_cells)
    add_problems("id", id_cells, causes)
    add_problems("id", id_cells, _find_repeats(ids, ""))

    names = {}
    for number, cell in name_cells.items():
        try:
            names[number] = normalize_name(" ".join(cell.text.split()))
        except ServiceError as error:
            problems.append((number, error.detail.removesuffix(".")))
    if not any(column.role == "id" for column in columns):
        keys = {number: build_match_key(name) for number, name in names.items()}
        advice = ". To tell people apart, add an id column or pass --id-column"
        add_problems("name", name_cells, _find_repeats(keys, advice))

    consent_cells, expiry_cells = get_cells("consent"), get_cells("expiry")
    consent_times, causes = parse_dates(consent_cells, date_order)
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    causes |= {n: "is in the future" for n, time in consent_times.items() if time > tomorrow}
    add_problems("consent date", consent_cells, causes)
    expiry_times, causes = parse_dates(expiry_cells, date_order)
    add_problems("expiry", expiry_cells, causes)

    photo_cells = get_cells("photo")
    if problems:
        raise SpreadsheetError(*(f"row {number}: {text}" for number, text in sorted(problems)))
    return [
        PersonRow(
            row.number,
            names.get(row.number, ""),
            ids.get(row.number),
            photo_cells.get(row.number, Cell()).text,
            consent_times.get(row.number),
            expiry_times.get(row.number),
            {
                column.heading: row.cells[column.position].text
                for column in columns
                if column.role == "metadata" and column.position in row.cells
            },
            row.is_hidden,
        )
        for row in rows
    ]


def _find_repeats(values: dict[int, str], advice: str) -> dict[int, str]:
    first_numbers: dict[str, int] = {}
    return {
        number: f"is also in row {first_numbers[value]}{advice}"
        for number, value in values.items()
        if first_numbers.setdefault(value, number) != number
    }
