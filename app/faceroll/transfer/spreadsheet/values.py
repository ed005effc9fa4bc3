"""Parses id and date columns. A value that could be misread is an error."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Literal

from dateutil import parser as date_parser

from faceroll.names import has_control_characters
from faceroll.transfer.spreadsheet.table import Cell

DateOrder = Literal["dmy", "mdy"]

MAX_ID_LENGTH = 200
MIN_YEAR = 1970
EXCEL_ERROR_PATTERN = re.compile(r"#(N/A|NV|NAME\?|[A-Z/0]+!)|#{3,}")
SCIENTIFIC_PATTERN = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
GROUPED_DIGITS_PATTERN = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.0+)?")
DECIMAL_PATTERN = re.compile(r"(\d+)[.,](\d+)")
YEAR_LAST_PATTERN = re.compile(r"(\d\d?) ?([-/. ]) ?(\d\d?) ?\2 ?(\d{4}|\d\d)(?!\d)")


def parse_ids(cells: Mapping[int, Cell]) -> tuple[dict[int, str], dict[int, str]]:
    """Return the ids and the problems, both by row number."""
    ids, problems = {}, {}
    # 1042.0 is the id 1042, unless the column also has ids such as 1042.1.
    decimals = [match for cell in cells.values() if (match := DECIMAL_PATTERN.fullmatch(cell.text))]
    integers = {} if any(m[2].strip("0") for m in decimals) else {m[0]: m[1] for m in decimals}
    for number, (text, is_date) in cells.items():
        if is_date or SCIENTIFIC_PATTERN.fullmatch(text) or GROUPED_DIGITS_PATTERN.fullmatch(text):
            problems[number] = (
                f"was reformatted as a {'date' if is_date else 'number'}, which can change an id. "
                "Format the column as Text, and enter the id again"
            )
        elif re.fullmatch(r"\d+\.000", text):
            problems[number] = "has either a thousands separator or decimals. Format it as Text"
        elif len(text) > MAX_ID_LENGTH or has_control_characters(text):
            problems[number] = f"has a control character, or more than {MAX_ID_LENGTH} characters"
        else:
            ids[number] = integers.get(text, re.sub(r"^'(?=\d+$)", "", text))
    return ids, problems


def parse_dates(
    cells: Mapping[int, Cell], order: DateOrder | None
) -> tuple[dict[int, datetime], dict[int, str]]:
    """Return the times and the problems, both by row number. A time without a zone is UTC."""
    fields = {
        number: (int(match[1]), int(match[3]))
        for number, cell in cells.items()
        if (match := YEAR_LAST_PATTERN.match(cell.text))
    }
    if order is None:
        day_first = [n for n, (first, second) in fields.items() if second <= 12 < first <= 31]
        month_first = [n for n, (first, second) in fields.items() if first <= 12 < second <= 31]
        ambiguous = [n for n, pair in fields.items() if max(pair) <= 12 and pair[0] != pair[1]]
        if day_first and month_first:
            return {}, {month_first[0]: f"has the month first, but row {day_first[0]} the day"}
        if ambiguous and not (day_first or month_first):
            return {}, {ambiguous[0]: "is ambiguous. Pass --date-order dmy or --date-order mdy"}
        if fields and not ambiguous and (swapped_number := _find_swapped_date(cells)):
            return {}, {
                swapped_number: f"is a date cell, but row {min(fields)} is text, so Excel may have "
                "swapped day and month. Correct the column, or accept it with --date-order"
            }
        order = "mdy" if month_first else "dmy"
    times, problems = {}, {}
    for number, cell in cells.items():
        try:
            times[number] = _parse_time(cell.text, order)
        except ValueError, ArithmeticError:
            problems[number] = (
                "looks like Excel's serial number of a date. Format the column as Date"
                if re.fullmatch(r"\d{5}([.,]\d+)?", cell.text)
                else "is not a date. Write it as 2027-01-31"
            )
    return times, problems


def _find_swapped_date(cells: Mapping[int, Cell]) -> int | None:
    """Excel in the wrong locale converts only the dates whose day is at most 12, and swaps them."""
    dates = {n: datetime.fromisoformat(cell.text) for n, cell in cells.items() if cell.is_date}
    if any(value.day > 12 for value in dates.values()):
        return None
    return next((number for number, value in dates.items() if value.day != value.month), None)


def _parse_time(text: str, order: DateOrder) -> datetime:
    if match := YEAR_LAST_PATTERN.match(text):
        day, month = (match[1], match[3]) if order == "dmy" else (match[3], match[1])
        year = match[4] if len(match[4]) == 4 else f"20{match[4]}"
        text = f"{year}-{month}-{day}{text[match.end() :]}"
    if match := re.match(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", text):
        datetime(int(match[1]), int(match[2]), int(match[3]))  # raises; dateutil would swap fields
    elif not re.search(r"[A-Za-z]{3}|^(19|20)\d{6}(?!\d)", text):
        raise ValueError("neither a month name nor YYYYMMDD")
    # dateutil takes a missing field from `default`.
    first, second = (
        date_parser.parse(text, default=default, tzinfos=_get_utc_offset)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
    )
    if first != second or first.year < MIN_YEAR:
        raise ValueError("incomplete or implausible")
    return first.astimezone(UTC) if first.tzinfo else first.replace(tzinfo=UTC)


def _get_utc_offset(zone_name: str | None, offset_s: int | None) -> int | None:
    if zone_name and offset_s is None:
        raise ValueError("a time zone abbreviation is ambiguous")
    return offset_s
