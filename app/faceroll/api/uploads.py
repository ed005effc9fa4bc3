"""Reads requests that carry images: multipart, JSON with base64, or a raw body. All in memory."""

import codecs
import io
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import PureWindowsPath
from typing import Any, NamedTuple, cast

from anyio import to_thread
from fastapi import Request
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, FormParser, parse_options_header
from starlette.datastructures import Headers

from faceroll.api.base64_images import decode_base64_image, is_base64_text
from faceroll.api.problems import convert_validation_error
from faceroll.api.schemas.fields import MAX_SOURCE_NAME_LENGTH
from faceroll.api.schemas.forms import IMAGE_FIELDS, VIDEO_FIELD
from faceroll.api.schemas.video import VideoForm
from faceroll.api.unknown_inputs import reject_unknown_names
from faceroll.errors import PHOTO_AS_VIDEO_DETAIL, VIDEO_AS_PHOTO_DETAIL, ServiceError
from faceroll.settings import MEGABYTE, Settings

MAX_TEXT_PARTS = 20
MAX_PART_HEADER_BYTES = 2**16
MAX_BASE64_EXPANSION = 2  # with line breaks and percent-encoding


class Part(NamedTuple):
    name: str
    content: bytes
    file_name: str | None  # None for a text field


async def read_form[Form: BaseModel](
    request: Request, form_type: type[Form], settings: Settings
) -> Form:
    return validate_form(request, form_type, await read_fields(request, settings, IMAGE_FIELDS))


def validate_form[Form: BaseModel](
    request: Request, form_type: type[Form], fields: dict[str, Any]
) -> Form:
    """Validate the body's fields, merged with the query, which carries a raw body's options."""
    options = dict(request.query_params)
    collection = options.pop("collection", None)
    if fields.pop("collection", None) not in (None, "", collection):
        raise ServiceError("invalid_request", "collection is a query parameter: ?collection=NAME.")
    reject_unknown_names("field", fields, form_type.model_fields)
    try:
        return form_type.model_validate(
            options | fields, context={"json_fields": fields.keys() if is_json(request) else ()}
        )
    except ValidationError as error:
        raise convert_validation_error(error) from None


async def read_fields(
    request: Request, settings: Settings, image_fields: Collection[str]
) -> dict[str, Any]:
    """Return the body's fields. Each of `image_fields` becomes a list of file contents."""
    media_type, _ = parse_content_type(request.headers)
    if is_multipart(request):
        parts = await read_parts(request, settings)
        if any(part.name == VIDEO_FIELD and part.file_name for part in parts):
            raise ServiceError("invalid_request", VIDEO_AS_PHOTO_DETAIL)
        request.state.file_names = [part.file_name for part in parts if part.name in image_fields]
        fields = _group_parts(parts, image_fields, settings)
    elif is_json(request):
        fields = await _read_json_fields(request, image_fields, settings)
    elif media_type.startswith(b"image/") or media_type == b"application/octet-stream":
        fields = {next(iter(image_fields)): [await _read_raw_image(request, settings)]}
    elif media_type.startswith(b"video/"):
        raise ServiceError("unsupported_media_type", VIDEO_AS_PHOTO_DETAIL)
    else:
        raise ServiceError(
            "unsupported_media_type",
            "Content-Type must be multipart/form-data (curl -F image=@photo.jpg), "
            "application/json with the photo in base64, or image/* with the photo as the body.",
        )
    for name in image_fields:
        await decode_images(fields.get(name, []), settings, from_json_body=is_json(request))
    return fields


async def read_video_fields(request: Request, settings: Settings) -> dict[str, Any]:
    """Return the body's fields. BodyLimitMiddleware bounds the size of VIDEO_FIELD's content."""
    media_type, _ = parse_content_type(request.headers)
    if is_multipart(request):
        parts = await read_parts(request, settings, checks_image_size=False)
        if any(part.name in IMAGE_FIELDS for part in parts):
            raise ServiceError("invalid_request", PHOTO_AS_VIDEO_DETAIL)
        videos = [part.content for part in parts if part.name == VIDEO_FIELD]
        if len(videos) != 1:
            detail = f"Send exactly one file as `{VIDEO_FIELD}`, got {len(videos)}."
            raise ServiceError("invalid_request", detail)
        return _group_parts(parts, [VIDEO_FIELD], settings) | {VIDEO_FIELD: videos[0]}
    if media_type.startswith(b"video/") or media_type == b"application/octet-stream":
        body = io.BytesIO()
        async for chunk in request.stream():
            body.write(chunk)
        return {VIDEO_FIELD: body.getvalue()}
    detail = (
        "Content-Type must be multipart/form-data (curl -F video=@clip.mp4), or video/* with the "
        "video as the body."
    )
    if is_json(request):
        fields = await _read_json_fields(request, [VIDEO_FIELD, *IMAGE_FIELDS], settings)
        if fields.keys() & IMAGE_FIELDS:
            raise ServiceError("invalid_request", PHOTO_AS_VIDEO_DETAIL)
        reject_unknown_names("field", fields, VideoForm.model_fields)
        raise ServiceError("invalid_request", f"A video cannot be sent in JSON. {detail}")
    is_photo = media_type.startswith(b"image/")
    raise ServiceError("unsupported_media_type", PHOTO_AS_VIDEO_DETAIL if is_photo else detail)


def get_source_names(request: Request) -> list[str | None]:
    """Return the base name of each photo that `read_fields` read from a multipart body."""
    base_names = (
        PureWindowsPath(name or "").name for name in getattr(request.state, "file_names", ())
    )
    return [
        "".join(filter(str.isprintable, name)).strip()[:MAX_SOURCE_NAME_LENGTH] or None
        for name in base_names
    ]


def is_json(request: Request) -> bool:
    return parse_content_type(request.headers)[0] == b"application/json"


def is_multipart(request: Request) -> bool:
    return parse_content_type(request.headers)[0] == b"multipart/form-data"


async def read_parts(
    request: Request, settings: Settings, *, checks_image_size: bool = True
) -> list[Part]:
    """Return the parts in order."""
    parts: list[Part] = []
    completions: list[None] = []
    file_count = open_part_size = 0

    def add_part(part: Field | File) -> None:
        nonlocal file_count, open_part_size
        if len(parts) >= settings.max_photos + MAX_TEXT_PARTS:
            raise _make_image_count_error(settings)
        if isinstance(part, File):
            file_count += 1
        # Unlike `read`, `getvalue` makes no copy.
        content = (
            cast(io.BytesIO, part.file_object).getvalue() if isinstance(part, File) else part.value
        )
        name = (part.field_name or b"").decode(errors="replace")
        file_name = (
            (part.file_name or b"").decode(errors="replace") if isinstance(part, File) else None
        )
        parts.append(Part(name, content or b"", file_name))
        open_part_size = 0

    try:
        parser = FormParser(
            "multipart/form-data",
            on_field=add_part,
            on_file=add_part,
            on_end=lambda: completions.append(None),
            boundary=parse_content_type(request.headers)[1].get(b"boundary"),
            config={"MAX_MEMORY_FILE_SIZE": None},  # never spool to disk
        )
        async for chunk in request.stream():
            open_part_size += len(chunk)
            parser.write(chunk)
            if checks_image_size:
                _check_image_size(open_part_size - MAX_PART_HEADER_BYTES, file_count, settings)
    except FormParserError:
        raise ServiceError("bad_request", "The multipart body is malformed.") from None
    if not completions:
        detail = "The multipart body is truncated, or does not use the declared boundary."
        raise ServiceError("bad_request", detail)
    return parts


async def decode_images(
    images: list[Any], settings: Settings, *, from_json_body: bool = False
) -> None:
    """Replace each item that is base64 text with its content, and check the limits."""
    if len(images) > settings.max_photos:
        raise _make_image_count_error(settings)
    for index, image in enumerate(images):
        if from_json_body or is_base64_text(image):
            size = len(image) if isinstance(image, str | bytes) else 0
            _check_image_size(size // MAX_BASE64_EXPANSION, index, settings)
            decode = partial(
                _decode_json_image if from_json_body else decode_base64_image, image, index
            )
            images[index] = await to_thread.run_sync(decode) if size > MEGABYTE else decode()
        _check_image_size(len(images[index]), index, settings)


def get_max_text_bytes(settings: Settings) -> int:
    """Return the limit on a field that is not a photo. It leaves room for escapes in metadata."""
    return 1024 * (64 + 4 * settings.max_metadata_kilobytes)


def parse_content_type(headers: Headers) -> tuple[bytes, dict[bytes, bytes]]:
    media_type, options = parse_options_header(headers.get("content-type"))
    return media_type.lower(), options


def _check_image_size(byte_count: int, index: int, settings: Settings) -> None:
    if byte_count > settings.max_photo_megabytes * MEGABYTE:
        detail = (
            f"A photo may be at most {settings.max_photo_megabytes} MB. "
            "Send a video to POST /v1/identify/video."
        )
        raise ServiceError("too_large", detail, photo=index)


def _make_image_count_error(settings: Settings) -> ServiceError:
    return ServiceError("too_large", f"Send at most {settings.max_photos} photos in one request.")


async def _read_raw_image(request: Request, settings: Settings) -> bytes:
    chunks, byte_count = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        byte_count += len(chunk)
        _check_image_size(byte_count, 0, settings)
    return b"".join(chunks)


def _group_parts(
    parts: Iterable[Part], image_fields: Collection[str], settings: Settings
) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, content, _ in parts:
        if name in image_fields:
            fields.setdefault(name, []).append(content)
            continue
        _check_text_size(name, len(content), image_fields, settings)
        try:
            text = content.decode()
        except UnicodeDecodeError:
            detail = f"{name[:40]} is not UTF-8 text. Send photos as {' or '.join(image_fields)}."
            raise ServiceError("invalid_request", detail) from None
        if fields.setdefault(name, text) != text:
            raise ServiceError("invalid_request", f"{name[:40]} has two different values.")
    return fields


async def _read_json_fields(
    request: Request, image_fields: Collection[str], settings: Settings
) -> dict[str, Any]:
    """BodyLimitMiddleware has bounded the number of values."""
    body = bytearray()  # request.body() would keep its copy until the response
    async for chunk in request.stream():
        body += chunk
    if body.startswith(codecs.BOM_UTF8):
        del body[: len(codecs.BOM_UTF8)]
    try:
        fields = from_json(body)
    except ValueError as error:
        raise ServiceError("invalid_request", f"The body is not valid JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise ServiceError("invalid_request", "The body must be a JSON object.")
    for name in image_fields:
        if (value := fields.pop(name, None)) is not None:
            fields[name] = value if isinstance(value, list) else [value]
    for name, value in fields.items():
        if name not in image_fields:
            _check_text_size(name, _count_characters(value), image_fields, settings)
    return fields


def _count_characters(value: Any) -> int:
    if isinstance(value, dict):
        return sum(len(key) + _count_characters(item) for key, item in value.items())
    if isinstance(value, list):
        return sum(map(_count_characters, value))
    return len(value) if isinstance(value, str) else 0


def _check_text_size(
    name: str, size: int, image_fields: Collection[str], settings: Settings
) -> None:
    if size > (max_bytes := get_max_text_bytes(settings)):
        raise ServiceError(
            "too_large",
            f"{name[:40]} is a text field of more than {max_bytes // 1024} kB. "
            f"Send photos as {' or '.join(image_fields)}.",
        )


def _decode_json_image(text: object, index: int) -> bytes:
    if not isinstance(text, str):
        raise ServiceError("invalid_request", "A photo in JSON must be base64 text.", photo=index)
    return decode_base64_image(text.encode(errors="replace"), index)
