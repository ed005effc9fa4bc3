"""Connections and transactions, on SQLite or PostgreSQL."""

import io
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy import exc

from faceroll.data_directory import require_writable
from faceroll.errors import StorageError, make_overloaded_error
from faceroll.storage.sqlite_connector import SqliteConnector

# Another process may hold the write lock for the duration of a migration.
SQLITE_OPTIONS = {"timeout": 120}
POSTGRESQL_OPTIONS = {
    # Detect a dead server in seconds; the system's default keepalive takes two hours.
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "tcp_user_timeout": 15_000,
    # The default is the database's encoding, and for SQL_ASCII psycopg returns text as bytes.
    "client_encoding": "UTF8",
}
MAX_PAGE_COUNT = 2**25 - 1  # 128 GiB; the page scrubber relies on it
SQLITE_FULL_ERRORS = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")
POSTGRESQL_DISK_FULL = "53100"
POSTGRESQL_UNTRANSLATABLE_CHARACTER = "22P05"


class DatabaseConfigurationError(Exception):
    """The database cannot be used as configured. The message is for the operator."""


class Database:
    def __init__(self, url: str) -> None:
        parsed_url = parse_url(url)
        is_sqlite = parsed_url.get_backend_name() == "sqlite"
        self.file = Path(parsed_url.database or "") if is_sqlite else None
        self.engine = sa.create_engine(
            parsed_url,
            # A read then costs one statement, and write() begins its transaction explicitly.
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
            pool_size=8,
            max_overflow=16,
            pool_pre_ping=not is_sqlite,
            connect_args=SQLITE_OPTIONS if is_sqlite else POSTGRESQL_OPTIONS,
        )
        # SQLite makes waiting writers poll. A lock wakes the next one immediately.
        self.write_lock: AbstractContextManager[Any] = (
            threading.Lock() if is_sqlite else nullcontext()
        )
        if self.file:
            require_writable(self.file.parent, self.file, Path(f"{self.file}-wal"))
            if not self.file.exists():
                self.file.touch(mode=0o600)
            SqliteConnector(self.file).attach(self.engine)
        configure_connection = _configure_sqlite if is_sqlite else _configure_postgresql
        sa.event.listen(self.engine, "connect", configure_connection)

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with _translate_errors(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """Run one transaction: durable when the block ends, rolled back if it raises."""
        with self.write_lock, self.read() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.file else "BEGIN")
            yield connection
            connection.exec_driver_sql("COMMIT")

    @cached_property
    def raw_file(self) -> io.FileIO:
        """The SQLite file. It stays open, since closing it would release SQLite's POSIX locks."""
        return io.FileIO(str(self.file), "r+")

    def close(self) -> None:
        self.engine.dispose()
        if raw_file := vars(self).pop("raw_file", None):
            raw_file.close()


def parse_url(url: str) -> sa.URL:
    try:
        parsed_url = sa.make_url(url)
    except exc.ArgumentError, ValueError:
        parsed_url = sa.URL.create("invalid")
    backend = parsed_url.get_backend_name()
    if backend in ("postgres", "postgresql"):
        return parsed_url.set(drivername="postgresql+psycopg")
    if backend == "sqlite" and parsed_url.database not in (None, "", ":memory:"):
        return parsed_url
    raise DatabaseConfigurationError(
        "FACEROLL_DATABASE_URL must be sqlite:///PATH or postgresql://USER@HOST/NAME"
    )


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except exc.TimeoutError as error:  # the connection pool is exhausted
        raise make_overloaded_error() from error
    except exc.DBAPIError as error:
        message = str(error.orig)
        if (
            getattr(error.orig, "sqlite_errorname", None) in SQLITE_FULL_ERRORS
            or getattr(error.orig, "sqlstate", None) == POSTGRESQL_DISK_FULL
        ):
            detail = "The database's disk is full or not writable. Free some space, and retry."
            raise StorageError("storage_full", detail, message) from error
        if getattr(error.orig, "sqlstate", None) == POSTGRESQL_UNTRANSLATABLE_CHARACTER:
            detail = (
                "The PostgreSQL database's encoding lacks a character of this text. "
                "Dump the database, and restore it into one created with ENCODING 'UTF8'."
            )
            raise StorageError("internal_error", detail, message) from error
        if isinstance(error, exc.OperationalError | exc.InterfaceError):
            detail = "The database is unavailable. Retry after the Retry-After interval."
            raise StorageError("database_unavailable", detail, message) from error
        detail = "A database statement failed. The log has the cause, under this X-Request-ID."
        raise StorageError("internal_error", detail, message) from error


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    for pragma in ("foreign_keys=ON", "synchronous=FULL", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")
    connection.execute(f"PRAGMA max_page_count={MAX_PAGE_COUNT}")
    # A checkpoint's pages would otherwise be logged twice: zeroed, then rewritten.
    connection.execute("PRAGMA cache_spill=8000")


def _configure_postgresql(connection: Any, _: object) -> None:
    """Make the server release the locks of a frozen or partitioned replica."""
    connection.execute("SET idle_in_transaction_session_timeout = '60s'")
    connection.execute("SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 3")
