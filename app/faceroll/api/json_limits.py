"""Bounds the memory that a JSON body would take once parsed, while its bytes arrive."""

import re

from faceroll.errors import ServiceError
from faceroll.settings import MEGABYTE

# One character above U+00FF makes Python store its whole string at up to 4 bytes per character.
MAX_NON_ASCII_MEGABYTES = 8
WIDE_ESCAPE_PATTERN = re.compile(rb"\\u(?!00)")
WIDE_ESCAPE_PREFIX_LENGTH = len(rb"\u00")


class JsonLimiter:
    """Counts values without building them: `[]` is 2 bytes of JSON and about 60 as a list."""

    def __init__(self, max_values: int) -> None:
        self._max_values = max_values
        self._value_count = 0
        self._non_ascii_bytes = 0  # in the strings that have ended
        self._incomplete_escape = b""
        self._is_in_string = False
        self._string_bytes = 0
        self._is_string_ascii = True

    def check_chunk(self, chunk: bytes) -> None:
        segments = self._mask_escapes(chunk).split(b'"', 2 * (self._max_values + 1))
        for index, segment in enumerate(segments):
            if index:
                self._toggle_string()
            if self._is_in_string:
                self._add_string_segment(segment)
            else:
                self._value_count += sum(map(segment.count, b"[{,"))
            if self._value_count > self._max_values:
                detail = f"A JSON body may have at most {self._max_values} values."
                raise ServiceError("too_large", detail)

    def _mask_escapes(self, chunk: bytes) -> bytes:
        """Replace escaped quotes, and defer an escape that may continue in the next chunk."""
        data, self._incomplete_escape = self._incomplete_escape + chunk, b""
        if b"\\" in data:
            data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
            if (start := data.find(b"\\", 1 - WIDE_ESCAPE_PREFIX_LENGTH)) >= 0:
                data, self._incomplete_escape = data[:start], data[start:]
        return data

    def _toggle_string(self) -> None:
        if not self._is_string_ascii:
            self._non_ascii_bytes += self._string_bytes
        self._value_count += self._is_in_string
        self._is_in_string = not self._is_in_string
        self._string_bytes, self._is_string_ascii = 0, True

    def _add_string_segment(self, segment: bytes) -> None:
        self._string_bytes += len(segment)
        if not segment.isascii() or (b"\\" in segment and WIDE_ESCAPE_PATTERN.search(segment)):
            self._is_string_ascii = False
        byte_count = self._non_ascii_bytes + self._string_bytes
        if not self._is_string_ascii and byte_count > MAX_NON_ASCII_MEGABYTES * MEGABYTE:
            detail = f"A JSON body may have at most {MAX_NON_ASCII_MEGABYTES} MB of non-ASCII text."
            raise ServiceError("too_large", detail)
