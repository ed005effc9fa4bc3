"""Opens SQLite connections, also on a full disk."""

import sqlite3
import threading
from pathlib import Path
from typing import Any
from weakref import WeakSet

import sqlalchemy as sa
from sqlalchemy.pool import ConnectionPoolEntry

INDEX_FILE_ERRORS = ("SQLITE_IOERR_SHMOPEN", "SQLITE_IOERR_SHMSIZE")


class SqliteConnector:
    """Even a reader of a WAL database needs a 32 kB index file, which a full disk cannot hold.

    The unix-excl VFS keeps that index in memory, but locks other processes out. Its connections
    are therefore not pooled, and the default VFS is tried again whenever none is open.
    """

    def __init__(self, file: Path) -> None:
        self._exclusive_uri = f"{file.absolute().as_uri()}?vfs=unix-excl"
        self._is_exclusive = False
        self._open_connections: WeakSet[sqlite3.Connection] = WeakSet()
        self._lock = threading.RLock()

    def attach(self, engine: sa.Engine) -> None:
        sa.event.listen(engine, "do_connect", self._connect)
        sa.event.listen(engine, "checkin", self._close_if_exclusive)

    def close_connection(self, connection: sqlite3.Connection) -> None:
        with self._lock:
            sqlite3.Connection.close(connection)
            self._open_connections.discard(connection)

    def _connect(
        self, _dialect: object, _entry: object, arguments: list[str], options: dict[str, Any]
    ) -> sqlite3.Connection:
        with self._lock:
            # All open connections of a process must share one index, and so one VFS.
            if not self._open_connections:
                connection = self._open(arguments[0], options)
                try:
                    connection.execute("PRAGMA schema_version").close()  # creates the index
                except sqlite3.Error as error:
                    connection.close()
                    if error.sqlite_errorname not in INDEX_FILE_ERRORS:
                        raise
                    self._is_exclusive = True
                else:
                    self._is_exclusive = False
                    return connection
            if self._is_exclusive:
                return self._open(self._exclusive_uri, {**options, "uri": True})
            return self._open(arguments[0], options)

    def _open(self, database: str, options: dict[str, Any]) -> sqlite3.Connection:
        connection = sqlite3.connect(database, factory=_TrackedConnection, **options)
        connection.connector = self
        self._open_connections.add(connection)
        return connection

    def _close_if_exclusive(self, connection: object, entry: ConnectionPoolEntry) -> None:
        if connection and self._is_exclusive:
            entry.close()


class _TrackedConnection(sqlite3.Connection):
    connector: SqliteConnector

    def close(self) -> None:
        self.connector.close_connection(self)
