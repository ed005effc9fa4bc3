"""Prepares each worker thread ahead of requests, and reports the outcome as readiness."""

import logging
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress

from faceroll.errors import ServiceError

log = logging.getLogger(__name__)


class WorkerWarmUp:
    def __init__(
        self, executor: Executor, worker_count: int, initialize_thread: Callable[[], None]
    ) -> None:
        self._executor = executor
        self._worker_count = worker_count
        self._initialize_thread = initialize_thread
        self._futures: list[Future[None]] = []
        self._has_succeeded = False
        self._error_name: str | None = None

    def start(self) -> None:
        """May be called again. Readiness keeps the previous outcome until the new one is known."""
        with suppress(RuntimeError):  # the executor has shut down
            self._futures = [self._executor.submit(self._run) for _ in range(self._worker_count)]

    def check_readiness(self) -> None:
        futures = self._futures
        if futures and all(future.done() for future in futures):
            error = next(filter(None, (future.exception() for future in futures)), None)
            self._has_succeeded = error is None
            self._error_name = type(error).__name__ if error else None
            if error:  # the cause may be transient, as a MemoryError is
                self.start()
        if self._error_name:
            detail = f"The warm-up of the workers raised {self._error_name}. The log has the trace."
            raise ServiceError("internal_error", detail)
        if not self._has_succeeded:
            raise ServiceError("starting", "The numeric kernels are compiling.")

    def _run(self) -> None:
        try:
            self._initialize_thread()
        except Exception:
            log.exception("warm-up failed")
            raise
