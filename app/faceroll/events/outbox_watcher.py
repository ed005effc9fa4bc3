"""Detects new outbox rows, whichever process wrote them, with one query for all listeners."""

import logging
import threading
from collections.abc import Callable

from faceroll.storage.session import Storage

POLL_INTERVAL_S = 0.05
RETRY_DELAY_S = 1.0

type OutboxListener = Callable[[set[int]], None]

log = logging.getLogger(__name__)


class OutboxWatcher:
    """Polls only while it has listeners."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._listeners: set[OutboxListener] = set()
        self._last_pks: dict[int, int] = {}
        self._wakeup = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="outbox-watcher", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._wakeup.set()
        self._thread.join()

    def add_listener(self, listener: OutboxListener) -> None:
        """`listener` gets the pks of the collections whose outbox changed, and must not block.

        Read the outbox once after this call: earlier rows may never be announced.
        """
        if listener not in self._listeners:
            self._listeners.add(listener)
            self._wakeup.set()

    def remove_listener(self, listener: OutboxListener) -> None:
        self._listeners.discard(listener)

    def wake(self) -> None:
        """Poll now. Call it after a commit that may have added rows."""
        self._wakeup.set()

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                if self._listeners:
                    self._poll()
            except Exception:
                log.exception("polling the outbox failed and will be retried")
                self._stopping.wait(RETRY_DELAY_S)
            self._wakeup.wait(POLL_INTERVAL_S if self._listeners else None)
            self._wakeup.clear()

    def _poll(self) -> None:
        with self._storage.read() as session:
            last_pks = session.outbox.get_last_pks()
        changed_pks = {pk for pk, _ in last_pks.items() - self._last_pks.items()}
        self._last_pks = last_pks
        if changed_pks:
            for listener in self._listeners.copy():
                listener(changed_pks)
