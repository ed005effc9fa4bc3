"""Bounds the memory that concurrent requests use for decoded images."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from faceroll.errors import make_overloaded_error

RESERVATION_TIMEOUT_S = 30.0


class MemoryBudget:
    """A weighted semaphore. It is first in, first out, so that a large image cannot starve."""

    def __init__(self, capacity_bytes: int, timeout_s: float = RESERVATION_TIMEOUT_S) -> None:
        self.capacity_bytes = capacity_bytes
        self.long_term_capacity_bytes = capacity_bytes // 2
        self._available_bytes = capacity_bytes
        self._long_term_bytes = 0
        self._timeout_s = timeout_s
        self._waiters = deque[object]()
        self._condition = threading.Condition()

    @contextmanager
    def reserve_bytes(self, byte_count: int) -> Iterator[None]:
        """Block until `byte_count` bytes are free. Do not nest calls: that can deadlock."""
        waiter = object()
        with self._condition:
            if self._long_term_bytes and byte_count > self.capacity_bytes - self._long_term_bytes:
                raise make_overloaded_error()  # it would block the queue until its timeout
            self._waiters.append(waiter)
            is_granted = self._condition.wait_for(
                lambda: self._waiters[0] is waiter and byte_count <= self._available_bytes,
                self._timeout_s,
            )
            self._waiters.remove(waiter)
            self._condition.notify_all()
            if not is_granted:
                raise make_overloaded_error()
            self._available_bytes -= byte_count
        try:
            yield
        finally:
            with self._condition:
                self._available_bytes += byte_count
                self._condition.notify_all()

    @contextmanager
    def reserve_long_term_bytes(self, byte_count: int) -> Iterator[None]:
        """Reserve memory that may be held for minutes, or raise `overloaded`. It never blocks."""
        with self._condition:
            long_term_available_bytes = self.long_term_capacity_bytes - self._long_term_bytes
            if self._waiters or byte_count > min(self._available_bytes, long_term_available_bytes):
                raise make_overloaded_error()
            self._available_bytes -= byte_count
            self._long_term_bytes += byte_count
        try:
            yield
        finally:
            with self._condition:
                self._available_bytes += byte_count
                self._long_term_bytes -= byte_count
                self._condition.notify_all()
