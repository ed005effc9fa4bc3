"""Parses requests as CompreFace does, with its numeric error codes."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from fastapi import Request
from pydantic_core import from_json

from faceroll.api.uploads import is_multipart, read_fields
from faceroll.errors import ServiceError

MAX_SUBJECT_LENGTH = 50  # in a JSON body
MAX_PREDICTION_COUNT = 10


@dataclass(frozen=True)
class RecognitionOptions:
    max_faces: int | None
    min_probability: float
    prediction_count: int
    is_face_crop: bool
    includes_landmarks: bool
    includes_status: bool

    @classmethod
    def parse(cls, parameters: Mapping[str, str]) -> Self:
        plugins = parameters.get("face_plugins", "").lower().replace(",", " ").split()
        prediction_count = int(parse_number(parameters, "prediction_count", 1, minimum=1))
        return cls(
            int(parse_number(parameters, "limit", 0, minimum=0)) or None,
            parse_number(parameters, "det_prob_threshold", 0, minimum=0, maximum=1),
            min(prediction_count, MAX_PREDICTION_COUNT),
            parameters.get("detect_faces", "").strip().lower() in ("false", "0"),
            "landmarks" in plugins,
            parameters.get("status", "").strip().lower() in ("true", "1"),
        )


def make_compreface_error(code: int, detail: str) -> ServiceError:
    return ServiceError("invalid_request", detail, compreface_code=code)


def parse_number(
    parameters: Mapping[str, str],
    name: str,
    default: float,
    minimum: float = -math.inf,
    maximum: float = 2**31,
) -> float:
    try:
        value = float(parameters.get(name) or default)
    except ValueError:
        raise make_compreface_error(0, f"{name} must be a number.") from None
    if not (math.isfinite(value) and minimum <= value <= maximum):
        raise make_compreface_error(26, f"{name} must be between {minimum} and {maximum}.")
    return value


async def read_upload(request: Request, *field_names: str) -> tuple[list[bytes], dict[str, str]]:
    """Return one image from each field, and the parameters of the query and the form."""
    with map_base64_errors(request):
        fields = await read_fields(request, request.app.state.container.settings, field_names)
    for name in field_names:
        images = fields.get(name, [])
        if len(images) > 1:
            raise make_compreface_error(0, f"Send one photo in {name}.")
        if not is_multipart(request) and not any(images):
            raise make_compreface_error(5, f"Field {name} cannot be empty.")
        if not images:
            raise make_compreface_error(34, f"Required part {name} is missing.")
    images = [fields.pop(name)[0] for name in field_names]
    return images, {**(fields if is_multipart(request) else {}), **request.query_params}


@contextmanager
def map_base64_errors(request: Request) -> Iterator[None]:
    """Give base64 text that is not an image CompreFace's code 21."""
    try:
        yield
    except ServiceError as error:
        if error.code == "unreadable_image" and not is_multipart(request):
            error.extensions["compreface_code"] = 21
        raise


def get_subject(parameters: Mapping[str, str], missing_code: int) -> str:
    if "subject" not in parameters:
        raise make_compreface_error(missing_code, "Required parameter subject is missing.")
    return require_subject(parameters["subject"])


async def read_subject(request: Request) -> str:
    body = await read_json(request)
    if not isinstance(body, dict):
        raise make_compreface_error(0, 'The body must be {"subject": NAME}.')
    name = require_subject(body.get("subject"))
    if len(name) > MAX_SUBJECT_LENGTH:
        raise make_compreface_error(
            26, f"subject may have at most {MAX_SUBJECT_LENGTH} characters."
        )
    if set(name) & set(";/\\"):
        raise make_compreface_error(36, "subject must not contain ';', '/' or '\\'.")
    return name


def require_subject(name: object) -> str:
    if not isinstance(name, str) or not name.strip():
        raise make_compreface_error(26, "subject must not be blank.")
    return name


async def read_json(request: Request) -> Any:
    try:
        return from_json(await request.body())
    except ValueError:
        raise make_compreface_error(0, "The body is not valid JSON.") from None
