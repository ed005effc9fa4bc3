"""Reads the sheets of an .xlsx workbook as text."""

import re
import warnings
from collections import defaultdict
from datetime import date, datetime, time
from io import BytesIO
from typing import Any
from zipfile import ZipFile

from openpyxl import Workbook, load_workbook

from faceroll.transfer.spreadsheet.table import (
    MAX_ROW_COUNT,
    Cell,
    SpreadsheetError,
    Table,
    TableRow,
    clean_text,
    collect_rows,
)

MAX_XML_MEGABYTES = 50
EXCEL_DIGIT_COUNT = 15  # Excel rounds every number to this many significant digits
# A token of a number format that pads an integer or adds text, such as 00000 or "E"000-00.
FORMAT_TOKEN_PATTERN = re.compile(r'"[^"]*"|\\.|[0#() /+-]')


def read_xlsx(data: bytes, sheet_name: str | None) -> list[Table]:
    """Return the sheet named `sheet_name`, or every visible sheet."""
    sheets = _load_workbook(data).worksheets
    if sheet_name is None:
        return [_read_sheet(sheet) for sheet in sheets if sheet.sheet_state == "visible"]
    for sheet in sheets:
        if sheet.title.strip().casefold() == sheet_name.strip().casefold():
            return [_read_sheet(sheet)]
    titles = ", ".join(repr(sheet.title) for sheet in sheets)
    raise SpreadsheetError(f"it has no sheet {sheet_name!r}. Its sheets are {titles}")


def _load_workbook(data: bytes) -> Workbook:
    try:
        with ZipFile(BytesIO(data)) as package:
            sizes = {member.filename: member.file_size for member in package.infolist()}
        if "xl/workbook.xml" not in sizes:
            raise SpreadsheetError(
                "it is not an .xlsx workbook; .ods, .xlsb and .numbers files are not supported. "
                "Save it as .xlsx or CSV"
            )
        if sum(sizes[name] for name in sizes if "/media/" not in name) > MAX_XML_MEGABYTES * 2**20:
            raise SpreadsheetError(
                f"it unpacks to more than {MAX_XML_MEGABYTES} MB. Save the sheet as CSV"
            )
        # The read-only mode has neither hidden rows nor merged cells.
        with warnings.catch_warnings(action="ignore"):
            return load_workbook(BytesIO(data), data_only=True, keep_links=False)
    except SpreadsheetError:
        raise
    except Exception as error:  # openpyxl has no exception class for a malformed workbook
        raise SpreadsheetError(f"the workbook is damaged ({type(error).__name__})") from None


def _read_sheet(sheet: Any) -> Table:
    cells_by_row: dict[int, dict[int, Cell]] = defaultdict(dict)
    # iter_rows would create every cell up to the last formatted one, which may be XFD1048576.
    for (row_number, column_number), source in sorted(sheet._cells.items()):
        if source.value is not None and (cell := _convert_cell(source)).text:
            cells_by_row[row_number][column_number - 1] = cell
    # A cell that is merged over several rows applies to each of them.
    for merged in sheet.merged_cells.ranges:
        if first_cell := cells_by_row[merged.min_row].get(merged.min_col - 1):
            for row_number in range(merged.min_row + 1, min(merged.max_row, MAX_ROW_COUNT) + 1):
                if row_cells := cells_by_row.get(row_number):
                    row_cells[merged.min_col - 1] = first_cell
    hidden_numbers = {number for number, row in sheet.row_dimensions.items() if row.hidden}
    rows = (TableRow(n, cells, n in hidden_numbers) for n, cells in sorted(cells_by_row.items()))
    return Table(collect_rows(rows), sheet_name=sheet.title)


def _convert_cell(source: Any) -> Cell:
    match source.value:
        case bool(value):
            return Cell(str(value).upper())
        case datetime() as value if value.time() == time():
            return Cell(value.date().isoformat(), is_date=True)
        case date() as value:
            return Cell(value.isoformat(), is_date=True)
        case int(value) | float(value):
            return Cell(_format_number(value, source.number_format))
        case value:
            return Cell(clean_text(str(value).replace("_x000D_", "")))


def _format_number(value: float, number_format: str) -> str:
    """Apply a format that pads an integer or adds text. Ignore rounding, grouping and currency."""
    text = f"{value:.{EXCEL_DIGIT_COUNT}G}"
    section = re.sub(r"^\[\$-\w+\]", "", number_format.partition(";")[0])
    tokens = FORMAT_TOKEN_PATTERN.findall(section)
    if not text.isdigit() or "".join(tokens) != section or "0" not in tokens:
        return text
    indexes = [index for index, token in enumerate(tokens) if token in ("0", "#")]
    digits = text.zfill(tokens.count("0"))
    parts = [token[1:] if token[0] == "\\" else token.strip('"') for token in tokens]
    for index in reversed(indexes[1:]):
        parts[index], digits = digits[-1:], digits[:-1]
    parts[indexes[0]] = digits
    return "".join(parts).strip()
