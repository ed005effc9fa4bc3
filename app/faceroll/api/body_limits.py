"""Bounds the size of each request body, and the memory that all bodies occupy."""

import re

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from faceroll.api.body_budget import BodyBudget, Upload
from faceroll.api.json_limits import JsonLimiter
from faceroll.api.uploads import get_max_text_bytes, parse_content_type
from faceroll.container import ServiceContainer
from faceroll.errors import ServiceError
from faceroll.settings import MEGABYTE

IMAGE_PATH_PATTERN = re.compile(
    r"/v1/(enroll|detect|identify(/frame|/video)?|verify|preview|vision/face(/recognize|/register|/match)?)"
    r"|/v1/admin/liveness/calibrate"
    r"|/api/v1/(recognition/faces|.*/(recognize|detect|verify))"
)
DEFAULT_LIMIT_MEGABYTES = 1
IMPORT_LIMIT_MEGABYTES = 16  # 50 samples, each with its chip and a copy of the person's metadata
# The memory for all bodies, in requests of the maximum size.
MAX_BUFFERED_KEYED_REQUESTS = 1.5
MAX_BUFFERED_KEYLESS_REQUESTS = 3
BODY_READ_TIMEOUT_S = 60


class BodyLimitMiddleware:
    def __init__(self, app: ASGIApp, container: ServiceContainer) -> None:
        self._app = app
        self._settings = settings = container.settings
        self._workers = container.workers
        keyed_megabytes = settings.max_request_megabytes
        self._keyless_megabytes = min(keyed_megabytes, settings.max_photo_megabytes + 1)
        # Separate, so that uploads without a key never displace those with one.
        self._keyed_budget = BodyBudget(
            int(MAX_BUFFERED_KEYED_REQUESTS * keyed_megabytes * MEGABYTE)
        )
        self._keyless_budget = BodyBudget(
            MAX_BUFFERED_KEYLESS_REQUESTS * self._keyless_megabytes * MEGABYTE
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers, is_authenticated = Headers(scope=scope), scope["principal"] is not None
        has_images = scope["method"] == "POST" and IMAGE_PATH_PATTERN.fullmatch(scope["path"])
        limit_megabytes = DEFAULT_LIMIT_MEGABYTES
        max_megabytes = self._settings.max_request_megabytes
        if has_images:
            self._workers.check_capacity()
            limit_megabytes = max_megabytes if is_authenticated else self._keyless_megabytes
        elif scope["path"] in ("/v1/import", "/v1/import/batch"):
            limit_megabytes = min(max_megabytes, IMPORT_LIMIT_MEGABYTES)
        _check_body_size(int(headers.get("content-length", 0)), limit_megabytes)
        # Routes without images may parse JSON whatever the declared type.
        may_be_json = not has_images or parse_content_type(headers)[0] == b"application/json"
        json_limiter = JsonLimiter(get_max_text_bytes(self._settings)) if may_be_json else None
        budget = self._keyed_budget if is_authenticated else self._keyless_budget
        upload = Upload(scope["client_id"], receive, BODY_READ_TIMEOUT_S)

        async def receive_counted() -> Message:
            """Count the bytes received, since a chunked upload declares no length."""
            message = await upload.receive_message()
            if chunk := message.get("body", b""):
                _check_body_size(upload.byte_count + len(chunk), limit_megabytes)
                if json_limiter:
                    json_limiter.check_chunk(chunk)
                budget.add_bytes(upload, len(chunk))
            upload.is_complete = not message.get("more_body", False)
            return message

        with budget.track_upload(upload):
            return await self._app(scope, receive_counted, send)


def _check_body_size(byte_count: int, limit_megabytes: int) -> None:
    if byte_count > limit_megabytes * MEGABYTE:
        detail = f"The request body may be at most {limit_megabytes} MB."
        raise ServiceError("too_large", detail, max_bytes=limit_megabytes * MEGABYTE)
