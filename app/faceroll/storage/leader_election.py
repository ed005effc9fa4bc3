"""Elects the one process that runs background jobs. The lock is released if its holder dies."""

from typing import Protocol

import sqlalchemy as sa
from filelock import FileLock, Timeout
from sqlalchemy.exc import DBAPIError

from faceroll.storage.database import Database

LEADER_LOCK_ID = 0x66616365_01


class LeaderLock(Protocol):
    def try_acquire(self) -> bool:
        """Acquire the lock if it is free, and return whether this process holds it."""

    def release(self) -> None: ...


def create_leader_lock(database: Database) -> LeaderLock:
    return _FileLeaderLock(database) if database.file else _AdvisoryLeaderLock(database)


class _FileLeaderLock:
    def __init__(self, database: Database) -> None:
        self._lock = FileLock(f"{database.file}.trainer", timeout=0, thread_local=False)

    def try_acquire(self) -> bool:
        try:
            return self._lock.is_locked or bool(self._lock.acquire())
        except Timeout:
            return False

    def release(self) -> None:
        self._lock.release()


class _AdvisoryLeaderLock:
    """A session-level lock, so its connection stays checked out and is pinged on each call."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._connection: sa.Connection | None = None
        self._is_held = False

    def try_acquire(self) -> bool:
        try:
            self._connection = self._connection or self._database.engine.connect()
            expression = "true" if self._is_held else f"pg_try_advisory_lock({LEADER_LOCK_ID})"
            self._is_held = self._connection.exec_driver_sql(f"SELECT {expression}").scalar_one()
        except DBAPIError:
            self.release()
        return self._is_held

    def release(self) -> None:
        if self._connection:
            self._connection.invalidate()  # a pooled connection would keep the lock
            self._connection.close()
        self._connection, self._is_held = None, False
