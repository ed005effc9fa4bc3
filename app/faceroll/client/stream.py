"""The state of a server-sent event stream across reconnections. It does no I/O."""

import random
from typing import Any

import httpx2

from faceroll.client import errors
from faceroll.client.request import StreamRequest

# The server sends a keep-alive comment every 5 s, so a longer silence is a dead connection.
TIMEOUT = httpx2.Timeout(30, connect=5)
RECONNECT_DELAY_S = 1.0
MAX_INITIAL_ATTEMPTS = 3
TRANSIENT_ERRORS = (
    errors.Unreachable,
    errors.Overloaded,
    errors.Starting,
    errors.Upgrading,
    errors.DatabaseUnavailable,
)


class StreamState:
    def __init__(self, request: StreamRequest[Any]) -> None:
        self.last_event_id: str | None = None
        self._request = request
        self._attempt_count = 0

    def build_http_options(self) -> dict[str, Any]:
        return {
            "method": "GET",
            "url": self._request.path,
            "params": self._request.params,
            "headers": {"Last-Event-ID": self.last_event_id} if self.last_event_id else {},
            "timeout": TIMEOUT,
        }

    def compute_reconnect_delay(self, error: errors.FacerollError | None) -> float:
        """Return seconds, or raise `error`. A stream that has opened once is retried forever."""
        self._attempt_count += 1
        may_retry = self.last_event_id or self._attempt_count < MAX_INITIAL_ATTEMPTS
        if error and not (may_retry and isinstance(error, TRANSIENT_ERRORS)):
            raise error
        return getattr(error, "retry_after_s", 0) + RECONNECT_DELAY_S * random.uniform(0.5, 1)
