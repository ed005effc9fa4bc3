"""Zeroes the stale copies of rows that SQLite leaves in its file, without rewriting the file.

`secure_delete` zeroes deleted cells and freed pages. But when a b-tree page is rebalanced, the old
copies of its cells remain in its unallocated region, between the cell pointers and the cell
content. SQLite never reads that region, so it is safe to overwrite, and only VACUUM would do so.
The layout is specified in https://www.sqlite.org/fileformat2.html#b_tree_pages.
"""

import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

import sqlalchemy as sa

from faceroll.storage.database import Database

INTERIOR_PAGE_TYPES = (2, 5)
LEAF_PAGE_TYPES = (10, 13)
WAL_CHECKPOINT_TIMEOUT_MS = 500
# A removed cell also leaves its two-byte pointer, whose first byte is below this in a 4 kB page.
POINTER_HIGH_BYTE_LIMIT = 16


class DatabaseBusyError(Exception):
    """Another connection kept the write-ahead log in use."""


class PageScrubber:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._page_size = 0

    def scrub(self, *, indexes_only: bool = False) -> None:
        """Scrub the pages and empty the write-ahead log. Only the writes block other writers."""
        if not self._database.file:
            return  # PostgreSQL's files are out of reach
        with self._database.read() as connection:
            connection.detach()  # its timeout and page cache must not return to the pool
            connection.exec_driver_sql(f"PRAGMA busy_timeout={WAL_CHECKPOINT_TIMEOUT_MS}")
            with self._database.write_lock:
                self._begin_with_empty_wal(connection, "DEFERRED")
            # While this read transaction is open, no checkpoint can change the file.
            page_numbers = sorted(self._find_stale_pages(connection, indexes_only))
            connection.exec_driver_sql("COMMIT")
            if page_numbers:
                with self._database.write_lock:
                    self._begin_with_empty_wal(connection, "IMMEDIATE")
                    self._zero_stale_regions(page_numbers)
                    # A commit makes other connections drop their cached copies of those pages.
                    connection.exec_driver_sql("PRAGMA user_version=0")
                    connection.exec_driver_sql("COMMIT")

    def _begin_with_empty_wal(self, connection: sa.Connection, mode: str) -> None:
        """Begin a transaction in which the file itself has the current version of every page."""
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
        connection.exec_driver_sql(f"BEGIN {mode}")
        connection.exec_driver_sql("SELECT count(*) FROM sqlite_master").all()
        if Path(f"{os.path.realpath(self._database.raw_file.name)}-wal").stat().st_size:
            raise DatabaseBusyError

    def _find_stale_pages(self, connection: sa.Connection, indexes_only: bool) -> Iterator[int]:
        self._page_size = connection.exec_driver_sql("PRAGMA page_size").scalar_one()
        query = "SELECT rootpage FROM sqlite_master WHERE rootpage AND (type = 'index' OR NOT ?)"
        pending = list(connection.exec_driver_sql(query, (indexes_only,)).scalars())
        while pending:
            page_number = pending.pop()
            page = self._read_page(page_number)
            if _get_stale_region(page):
                yield page_number
            pending += reversed(_list_children(page))

    def _zero_stale_regions(self, page_numbers: Iterable[int]) -> None:
        file = self._database.raw_file
        for page_number in page_numbers:
            if region := _get_stale_region(self._read_page(page_number)):
                file.seek((page_number - 1) * self._page_size + region.start)
                file.write(bytes(len(region)))
        os.fsync(file.fileno())

    def _read_page(self, page_number: int) -> bytes:
        self._database.raw_file.seek((page_number - 1) * self._page_size)
        return self._database.raw_file.read(self._page_size)


def _get_stale_region(page: bytes) -> range | None:
    """Return the unallocated region of a b-tree page, if it has more than stale pointers.

    A page that was reused for overflow since the scan starts with a page number, whose first byte
    is 0 or 1 below `MAX_PAGE_COUNT`, so it is never taken for a b-tree page.
    """
    if page[0] not in INTERIOR_PAGE_TYPES + LEAF_PAGE_TYPES:
        return None
    cell_count, content_start = struct.unpack_from(">HH", page, 3)
    header_size = 12 if page[0] in INTERIOR_PAGE_TYPES else 8
    region = range(header_size + 2 * cell_count, content_start or len(page))
    high_bytes = page[region.start : region.stop : 2]
    return region if high_bytes.translate(None, bytes(range(POINTER_HIGH_BYTE_LIMIT))) else None


def _list_children(page: bytes) -> list[int]:
    if page[0] not in INTERIOR_PAGE_TYPES:
        return []
    (cell_count,) = struct.unpack_from(">H", page, 3)
    offsets = (*struct.unpack_from(f">{cell_count}H", page, 12), 8)
    return [struct.unpack_from(">I", page, offset)[0] for offset in offsets]
