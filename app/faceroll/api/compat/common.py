"""Path handling, error bodies and score scales of the compatibility APIs."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal
from urllib.parse import unquote

import numpy as np
from pydantic import BaseModel, BeforeValidator, ValidationError
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from faceroll.api.schemas.fields import Source
from faceroll.api.schemas.forms import parse_empty_as_none
from faceroll.api.schemas.requests import LivenessField
from faceroll.domain import CollectionReference
from faceroll.errors import ErrorCode, ServiceError
from faceroll.services.api_keys import Principal
from faceroll.services.probes import RecognitionRequest
from faceroll_core.imaging.face import Box, Face
from faceroll_core.matching.decision import Decision

Dialect = Literal["compreface", "deepstack"]

# CompreFace's HTTP status and error code. The `compreface_code` extension overrides the latter.
COMPREFACE_ERRORS: dict[ErrorCode, tuple[int, int]] = {
    "unauthorized": (404, 10),
    "no_face": (400, 28),
    "unreadable_image": (400, 28),
    "several_faces": (400, 31),
    "invalid_name": (400, 26),
    "name_taken": (400, 43),
    "person_not_found": (404, 42),
    "sample_not_found": (404, 44),
    "method_not_allowed": (404, 0),
    "internal_error": (500, 41),
}
# On these paths a trailing slash is an empty name or id, and must not become "delete all".
BULK_DELETE_PATHS = (b"/api/v1/recognition/subjects", b"/api/v1/recognition/faces")
# Interpolation points from score / threshold to similarity. Clients apply fixed thresholds, so
# each decision has its own range.
SIMILARITY_CURVES: dict[Decision, tuple[list[float], list[float]]] = {
    "unknown": ([0, 1], [0, 0.39]),
    "uncertain": ([0.85, 1], [0.40, 0.49]),
    "match": ([1, 1.2, 2.4], [0.70, 0.90, 1]),
}


def get_dialect(path: str) -> Dialect | None:
    if path.startswith("/api/v1/"):
        return "compreface"
    return "deepstack" if path.startswith("/v1/vision/") else None


def build_compat_error(dialect: Dialect, error: ServiceError, status: int) -> JSONResponse:
    status = 400 if status in (409, 415, 422) else status
    if dialect == "deepstack":
        return JSONResponse({"success": False, "error": error.detail, "duration": 0}, status)
    status, code = COMPREFACE_ERRORS.get(error.code, (status, 0))
    body = {"message": error.detail, "code": error.extensions.get("compreface_code", code)}
    return JSONResponse(body, status)


def compute_similarity(decision: Decision, score: float, threshold: float) -> float:
    return round(float(np.interp(score / threshold, *SIMILARITY_CURVES[decision])), 5)


def compute_detection_probability(face: Face) -> float:
    """Return at least 0.9, so that no client's default threshold drops an accepted face."""
    return round(0.9 + 0.1 * face.confidence, 5)


def format_corners(box: Box) -> dict[str, int]:
    return {"x_min": box.x, "y_min": box.y, "x_max": box.x + box.width, "y_max": box.y + box.height}


class PathNormalizationMiddleware:
    """Removes doubled and trailing slashes, since these clients cannot follow a redirect."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        raw_path = scope.get("raw_path", b"")  # a slash inside a name is still escaped here
        if b"//" in raw_path or raw_path.endswith(b"/"):
            normalized = re.sub(rb"/+", b"/", raw_path).rstrip(b"/")
            is_bulk_delete = scope.get("method") == "DELETE" and normalized in BULK_DELETE_PATHS
            if is_bulk_delete and raw_path.endswith(b"/"):
                normalized += b"/"
            if get_dialect(path := unquote(normalized.decode("latin-1"))):
                scope["path"] = path
        await self._app(scope, receive, send)


class RequestOptions(BaseModel):
    """The parameters that faceroll adds to these APIs."""

    source: Annotated[Source | None, BeforeValidator(parse_empty_as_none)] = None
    liveness: LivenessField = None


def build_request(
    principal: Principal, collection: CollectionReference, parameters: Mapping[str, Any]
) -> RecognitionRequest:
    try:
        options = RequestOptions.model_validate(dict(parameters))
    except ValidationError as error:
        detail = "; ".join(f"{item['loc'][0]}: {item['msg']}" for item in error.errors())
        raise ServiceError("invalid_request", f"{detail}.") from None
    return RecognitionRequest(principal, collection, None, options.source, options.liveness)
