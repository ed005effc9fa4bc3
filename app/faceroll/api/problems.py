"""Converts exceptions to RFC 9457 problem documents."""

import logging
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from faceroll.api.compat.common import build_compat_error, get_dialect
from faceroll.api.schemas.responses import Box, Named
from faceroll.errors import ErrorCode, ServiceError, StorageError, make_overloaded_error

PROBLEM_MEDIA_TYPE = "application/problem+json"
MAX_REPORTED_FIELDS = 5
WEBSOCKET_POLICY_VIOLATION = 1008

# The first code of a status is the one for the framework's own errors.
CODES_BY_STATUS: dict[int, tuple[ErrorCode, ...]] = {
    400: ("bad_request",),
    401: ("unauthorized",),
    403: ("forbidden",),
    404: (
        "not_found",
        "collection_not_found",
        "person_not_found",
        "sample_not_found",
        "event_not_found",
        "unknown_not_found",
        "finding_not_found",
        "job_not_found",
        "key_not_found",
        "webhook_not_found",
        "camera_not_found",
        "calibration_not_found",
        "track_not_found",
    ),
    405: ("method_not_allowed",),
    409: (
        "name_taken",
        "ambiguous_name",
        "metadata_conflict",
        "external_id_taken",
        "person_erased",
        "already_enrolled",
        "default_collection",
        "camera_not_running",
    ),
    413: ("too_large",),
    415: ("unreadable_image", "unreadable_video", "unsupported_media_type"),
    422: ("invalid_request", "invalid_name", "consent_required", "no_face", "several_faces"),
    500: ("internal_error",),
    503: (
        "overloaded",
        "models_missing",
        "upgrading",
        "starting",
        "database_unavailable",
        "camera_on_other_replica",
    ),
    507: ("storage_full",),
}
STATUS_BY_CODE = {code: status for status, codes in CODES_BY_STATUS.items() for code in codes}
HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}

log = logging.getLogger(__name__)


class Problem(BaseModel):
    model_config = ConfigDict(extra="allow")

    title: str
    status: int
    code: ErrorCode
    detail: str
    photo: int | None = Field(None, description="The zero-based index of the rejected photo")
    field: str | None = Field(None, description="On verify, the field with the rejected photo")
    boxes: list[Box] | None = Field(None, description="The faces that `face` can select by index")
    person: Named | None = Field(None, description="The person that a 409 is about")
    people: list[Named] | None = Field(None, description="With `ambiguous_name`")
    keys: list[str] | None = Field(None, description="With `metadata_conflict`")
    fields: list[str] | None = Field(None, description="With `metadata_conflict`: other attributes")
    max_bytes: int | None = Field(None, description="With `too_large`: the limit on the body")
    missing: list[str] | None = Field(None, description="On bulk deletion, the unknown ids")


class ErrorMiddleware:
    """Answers any exception. It runs inside the CORS middleware, so browsers can read errors."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_response_started = False

        async def send_tracked(message: Message) -> None:
            nonlocal has_response_started
            has_response_started = True
            await send(message)

        try:
            await self._app(scope, receive, send_tracked)
        except Exception as error:
            if has_response_started or scope["type"] not in ("http", "websocket"):
                raise
            response: ASGIApp = build_error_response(_to_service_error(error), scope["path"])
            if scope["type"] == "websocket":
                response = WebSocketClose(WEBSOCKET_POLICY_VIOLATION)
            await response(scope, receive, send)


def build_error_response(error: ServiceError, path: str) -> JSONResponse:
    status = STATUS_BY_CODE[error.code]
    if dialect := get_dialect(path):
        response = build_compat_error(dialect, error, status)
    else:
        problem = {"title": HTTPStatus(status).phrase, "status": status, "code": error.code}
        body = {**problem, "detail": error.detail, **error.extensions}
        response = JSONResponse(body, status, media_type=PROBLEM_MEDIA_TYPE)
    response.headers.update(HEADERS_BY_STATUS.get(response.status_code, {}))
    return response


def convert_validation_error(error: ValidationError | RequestValidationError) -> ServiceError:
    """Name each invalid field, without its value, which may be a whole image."""
    messages = []
    for item in error.errors()[:MAX_REPORTED_FIELDS]:
        location = [str(part) for part in item["loc"] if part not in ("body", "query", "path")]
        field = (
            ".".join(location)[:60] if location and item["type"] != "json_invalid" else "the body"
        )
        message = item["msg"].removeprefix("Value error, ")
        if item["type"] == "extra_forbidden":
            message = "unknown field"
        messages.append(f"{field}: {message}")
    detail = "; ".join(dict.fromkeys(messages)) + "."
    return ServiceError("invalid_request", detail.encode(errors="replace").decode())


def install_error_handlers(app: FastAPI) -> None:
    """Replace the framework's error bodies, in responses and in the OpenAPI schema."""

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(
        request: Request, error: RequestValidationError
    ) -> JSONResponse:
        return build_error_response(convert_validation_error(error), request.scope["path"])

    @app.exception_handler(HTTPException)
    async def handle_http_exception(request: Request, error: HTTPException) -> JSONResponse:
        path = request.scope["path"]
        if isinstance(error.__cause__, ServiceError):  # FastAPI wraps errors from reading a body
            return build_error_response(error.__cause__, path)
        code = CODES_BY_STATUS[error.status_code][0]
        detail = f"{error.detail}. The routes are described at /docs."
        response = build_error_response(ServiceError(code, detail), path)
        response.headers.update(error.headers or {})
        return response

    generate_schema = app.openapi

    def get_schema() -> dict[str, Any]:
        # FastAPI lists every response model under the route's success media type.
        document, problem_schema = generate_schema(), {"$ref": "#/components/schemas/Problem"}
        for operations in document["paths"].values():
            for operation in operations.values():
                content = {PROBLEM_MEDIA_TYPE: {"schema": problem_schema}}
                operation["responses"]["default"]["content"] = content
        return document

    app.openapi = get_schema  # type: ignore[method-assign]


def _to_service_error(error: Exception) -> ServiceError:
    if isinstance(error, ClientDisconnect):
        return ServiceError("bad_request", "The client disconnected during the upload.")
    if isinstance(error, MemoryError):
        return make_overloaded_error()
    if isinstance(error, StorageError) or not isinstance(error, ServiceError):
        log.error("request failed", exc_info=error)
    if isinstance(error, ServiceError):
        return error
    detail = "The request failed. The server's log has the cause, under this X-Request-ID."
    return ServiceError("internal_error", detail)
