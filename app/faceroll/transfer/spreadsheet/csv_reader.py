"""Reads delimited text, in the encodings and with the delimiters that Excel saves."""

import csv
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import StringIO
from itertools import islice

import chardet

from faceroll.transfer.spreadsheet.columns import MAX_HEADER_ROW_COUNT
from faceroll.transfer.spreadsheet.table import (
    Cell,
    SpreadsheetError,
    Table,
    TableRow,
    clean_text,
    collect_rows,
)

DELIMITERS = ",;\t|"
SEPARATOR_LINE_PATTERN = re.compile(r'"?sep=([^\w"\r\n])"?[,;\t ]*(?:\r\n|\r|\n)', re.IGNORECASE)
# Exporters write ="007" so that Excel keeps the zeros.
TEXT_FORMULA_PATTERN = re.compile(r'^="([^"]*)"$')


def read_csv(
    data: bytes, encoding: str | None, score_header: Callable[[TableRow], tuple[int, int]]
) -> Table:
    """Use the delimiter of a `sep=` line, or else the one that gives the best header."""
    encoding = encoding or chardet.detect(data, max_bytes=len(data) + 1)["encoding"]
    if encoding is None:
        raise SpreadsheetError("it is neither CSV text nor an .xlsx workbook")
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise SpreadsheetError(f"--encoding {encoding!r} is not a text encoding") from None
    except UnicodeError:
        raise SpreadsheetError(
            f"it is not valid {encoding}. Pass --encoding, or save it as CSV UTF-8"
        ) from None

    def score_delimiter(delimiter: str) -> tuple[int, int]:
        rows = (row for row in _iter_rows(text, delimiter, strict=False) if row.cells)
        best_score = (0, 0)
        with suppress(SpreadsheetError):
            for row in islice(rows, MAX_HEADER_ROW_COUNT):
                best_score = max(best_score, score_header(row))
        return best_score

    if match := SEPARATOR_LINE_PATTERN.match(text):
        delimiter, text = match[1], text[match.end() :]
    else:
        delimiter = max(DELIMITERS, key=score_delimiter)
    rows = collect_rows(_iter_rows(text, delimiter, strict=True))
    return Table(rows, encoding=encoding, delimiter=delimiter)


def _iter_rows(text: str, delimiter: str, *, strict: bool) -> Iterator[TableRow]:
    """Without `strict`, an unclosed quote would take the rest of the file as one cell."""
    lines = StringIO(text.rstrip("\x1a"), newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    number = 0
    try:
        for number, values in enumerate(reader, 1):
            texts = (clean_text(TEXT_FORMULA_PATTERN.sub(r"\1", value)) for value in values)
            yield TableRow(number, {index: Cell(text) for index, text in enumerate(texts) if text})
    except csv.Error as error:
        raise SpreadsheetError(
            f"row {number + 1} has an unbalanced quotation mark or an oversized cell ({error})"
        ) from None
