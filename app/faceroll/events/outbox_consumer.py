"""A thread that works only on the leader, and is woken when the outbox grows."""

import logging
import threading
from collections.abc import Callable
from typing import Protocol

from faceroll.events.outbox_watcher import OutboxWatcher

IDLE_INTERVAL_S = 0.5
RETRY_DELAY_S = 1.0

log = logging.getLogger(__name__)


class OutboxConsumer(Protocol):
    def run_step(self) -> bool:
        """Handle what is due. Return whether new outbox rows should trigger the next step."""

    def suspend(self) -> None:
        """Release connections and cached cursors: this process is stopping or lost leadership."""


class OutboxConsumerThread:
    """Runs a step when the outbox grows, after `wake`, and every IDLE_INTERVAL_S.

    It is separate from the scheduler, whose training steps would delay notifications.
    """

    def __init__(
        self,
        name: str,
        consumer: OutboxConsumer,
        watcher: OutboxWatcher,
        is_leader: Callable[[], bool],
    ) -> None:
        self._consumer = consumer
        self._watcher = watcher
        self._is_leader = is_leader
        self._is_active = False
        self._is_listening = False
        self._wakeup = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Call it before the scheduler releases the leader lock."""
        self._stopping.set()
        self._wakeup.set()
        self._thread.join()

    def wake(self) -> None:
        """Run another step at once. Any thread may call it, including the step itself."""
        self._wakeup.set()

    def _handle_outbox_change(self, _: set[int]) -> None:
        self.wake()

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                if self._is_leader():
                    self._is_active = True
                    self._set_listening(self._consumer.run_step())
                else:
                    self._suspend()
            except Exception:
                log.exception("%s failed and will be retried", self._thread.name)
                self._stopping.wait(RETRY_DELAY_S)
            self._wakeup.wait(IDLE_INTERVAL_S)
            self._wakeup.clear()
        self._suspend()

    def _suspend(self) -> None:
        self._set_listening(False)
        if self._is_active:
            self._is_active = False
            self._consumer.suspend()

    def _set_listening(self, is_listening: bool) -> None:
        if is_listening and not self._is_listening:
            self._watcher.add_listener(self._handle_outbox_change)
            self.wake()  # for rows that were committed during the step
        elif not is_listening:
            self._watcher.remove_listener(self._handle_outbox_change)
        self._is_listening = is_listening
