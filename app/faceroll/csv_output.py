"""Encodes CSV files in which Excel shows text as it is."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain

# Where the list separator is a semicolon, Excel starts a cell after each one, even inside quotes.
FORMULA_START_PATTERN = re.compile(r'(^|[;\t\r\n])(?=[\s"]*[=+\-@])')
# What Excel may convert to a number, a date or a Boolean, except for the integers that it shows
# unchanged. A formula's string has 255 characters.
CONVERTIBLE_PATTERN = re.compile(
    r"(?![1-9][0-9]{0,10}\Z)(?=[^\";\r\n\t]{1,255}\Z)"
    r"([\s(.,$€£]*\d|(true|false)\Z|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d)",
    re.IGNORECASE,
)


def encode_csv(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """The byte order mark makes Excel read UTF-8."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(
        [escape_cell(cell) if isinstance(cell, str) else cell for cell in row]
        for row in chain([headings], rows)
    )
    return buffer.getvalue().encode("utf-8-sig", errors="replace")


def escape_cell(text: str) -> str:
    if CONVERTIBLE_PATTERN.match(text):
        return f'="{text}"'
    return FORMULA_START_PATTERN.sub(r"\1'", text)
