"""uvicorn's HTTP/1.1 protocol, with connection limits and with bodies after `Upgrade: h2c`."""

import asyncio
import sys
from collections import OrderedDict
from contextlib import suppress
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

EVENT_STREAM_PATH = "/v1/events/stream"
VIDEO_PATH = "/v1/identify/video"
CAMERA_TEST_PATH = "/v1/cameras/test"
ABORTED_AT_SHUTDOWN_PATHS = EVENT_STREAM_PATH, VIDEO_PATH, CAMERA_TEST_PATH
HEADER_TIMEOUT_S = 30
MAX_HEADER_BYTES = 2**16
MAX_CONNECTIONS = 2048
RESERVED_FILE_DESCRIPTORS = 256  # for the database, models, and connections that are closing


class ConnectionLimiter:
    """At the limit, closes the connection that has waited longest for its client."""

    def __init__(self, max_connections: int) -> None:
        self._max_connections = max_connections
        self._connections = OrderedDict["HttpProtocol", None]()  # least recently active first

    def add_connection(self, connection: HttpProtocol) -> None:
        self._connections[connection] = None
        if len(self._connections) > self._max_connections:
            victim = next(c for c in self._connections if c.is_waiting_for_client)
            self.remove_connection(victim)
            victim.transport.abort()

    def record_activity(self, connection: HttpProtocol) -> None:
        if connection in self._connections:
            self._connections.move_to_end(connection)

    def remove_connection(self, connection: HttpProtocol) -> None:
        self._connections.pop(connection, None)


def configure_connection_limit() -> int:
    """Raise the soft open-file limit as far as needed, and return the connections it allows."""
    if sys.platform == "win32":
        return MAX_CONNECTIONS
    import resource

    required = MAX_CONNECTIONS + RESERVED_FILE_DESCRIPTORS
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft_limit == resource.RLIM_INFINITY or soft_limit >= required:
        return MAX_CONNECTIONS
    target = required if hard_limit == resource.RLIM_INFINITY else min(required, hard_limit)
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (target, hard_limit))
        soft_limit = target
    return max(soft_limit - RESERVED_FILE_DESCRIPTORS, soft_limit // 2)


class HttpProtocol(HttpToolsProtocol):
    def __init__(self, *args: Any, limiter: ConnectionLimiter, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._parser = _UpgradeIgnoringParser(self)
        self.parser = self._parser  # type: ignore[assignment]
        self._limiter = limiter
        self._header_timer: asyncio.TimerHandle | None = None
        self._header_bytes = 0

    @property
    def is_waiting_for_client(self) -> bool:
        return self._is_idle or self.cycle.more_body or self.flow.write_paused

    @property
    def _is_idle(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_header_timer()
        self._limiter.add_connection(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._release_connection()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        """An event stream never completes, a video can take minutes, and a camera may stall."""
        if not self._is_idle and self.cycle.scope["path"] in ABORTED_AT_SHUTDOWN_PATHS:
            self.transport.abort()
        else:
            super().shutdown()

    def handle_websocket_upgrade(self) -> None:
        self._release_connection()
        super().handle_websocket_upgrade()

    def data_received(self, data: bytes | memoryview) -> None:
        self._limiter.record_activity(self)
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The request headers may be at most {MAX_HEADER_BYTES} bytes.")
        # Data cancels uvicorn's keep-alive timer, even if it never completes a request.
        elif self._is_idle and self._header_timer is None and self.transport.get_protocol() is self:
            self._start_header_timer()

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        self._cancel_header_timer()
        method = self.parser.get_method()
        if self.parser.should_upgrade() and not self._should_upgrade() and method != b"CONNECT":
            version = self.parser.get_http_version().encode()
            lines = [b"%b %b HTTP/%b" % (method, self.url, version)]
            lines += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
            self._parser.replacement_head = b"\r\n".join([*lines, b"", b""])
        else:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self._parser.replacement_head:
            super().on_message_complete()

    def _start_header_timer(self) -> None:
        self._header_timer = self.loop.call_later(HEADER_TIMEOUT_S, self.transport.close)

    def _cancel_header_timer(self) -> None:
        if self._header_timer is not None:
            self._header_timer.cancel()
            self._header_timer = None

    def _release_connection(self) -> None:
        self._cancel_header_timer()
        self._limiter.remove_connection(self)


class _UpgradeIgnoringParser:
    """httptools skips the body of any upgrade request, so this reparses it without `Upgrade`."""

    def __init__(self, protocol: HttpProtocol) -> None:
        self.replacement_head = b""
        self._protocol = protocol
        self._parser = protocol.parser

    def __getattr__(self, name: str) -> Any:
        return getattr(self._parser, name)

    def feed_data(self, data: bytes | memoryview) -> None:
        while True:
            try:
                return self._parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                if not self.replacement_head:
                    raise
                data = self.replacement_head + data[upgrade.args[0] :]
                self.replacement_head = b""
                self._parser = httptools.HttpRequestParser(self._protocol)
                self._parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn
