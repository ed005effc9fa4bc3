"""Gives each request an id, default response headers, a log entry and a latency metric."""

import logging
import re
import time
import uuid
from http import HTTPMethod

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from faceroll import logs
from faceroll.runtime.metrics import Metrics

# An incoming X-Request-ID is logged only in this form; free text could be a name.
REQUEST_ID_PATTERN = re.compile(r"[0-9A-Fa-f-]{8,64}")
POLLED_ROUTES = ("/healthz", "/readyz", "/metrics")

log = logging.getLogger(__name__)


class RequestLoggingMiddleware:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request_id = Headers(scope=scope).get("x-request-id", "")
        if not REQUEST_ID_PATTERN.fullmatch(request_id):
            request_id = uuid.uuid4().hex
        logs.request_id.set(request_id)
        start_time, status = time.perf_counter(), 500

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = MutableHeaders(scope=message)
                headers["X-Request-ID"] = request_id
                headers["X-Content-Type-Options"] = "nosniff"
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        try:
            return await self._app(scope, receive, send_with_headers)
        finally:
            self._record_request(scope, status, time.perf_counter() - start_time)

    def _record_request(self, scope: Scope, status: int, duration_s: float) -> None:
        # The route template is logged, because the path may contain a name or a key.
        route = getattr(scope.get("route"), "path", "other")
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        self._metrics.request_seconds.labels(method, route, status).observe(duration_s)
        log.log(
            logging.DEBUG if route in POLLED_ROUTES else logging.INFO,
            "request",
            extra={
                "method": method,
                "route": route,
                "status": status,
                "ms": round(1e3 * duration_s, 1),
            },
        )
