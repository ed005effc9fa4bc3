"""The parts of the OpenAPI document that FastAPI cannot derive from the routes' signatures."""

from typing import Any

from pydantic import BaseModel

from faceroll.api.schemas.forms import EXAMPLE_FIELDS, IMAGE_FIELDS, VIDEO_FIELD

BINARY_SCHEMA = {"type": "string", "format": "binary"}
BASE64_SCHEMA = {"type": "string", "description": "A photo in base64, or a data URL"}
RAW_MEDIA_TYPES = ("image/*", "application/octet-stream")
RAW_VIDEO_MEDIA_TYPES = ("video/*", "application/octet-stream")
FILE_FIELDS = (*IMAGE_FIELDS, *EXAMPLE_FIELDS, VIDEO_FIELD)


def build_openapi_body(
    form_type: type[BaseModel], *, accepts_raw_body: bool = True
) -> dict[str, Any]:
    """Return the `openapi_extra` of a route that calls `read_form`."""
    content = {
        "multipart/form-data": _build_form_schema(form_type, BINARY_SCHEMA),
        "application/json": _build_form_schema(form_type, BASE64_SCHEMA),
        **dict.fromkeys(RAW_MEDIA_TYPES if accepts_raw_body else (), BINARY_SCHEMA),
    }
    return _build_operation(form_type, content)


def build_openapi_video_body(form_type: type[BaseModel]) -> dict[str, Any]:
    """Return the `openapi_extra` of a route that calls `read_video_fields`."""
    content = {
        "multipart/form-data": _build_form_schema(form_type, BINARY_SCHEMA),
        **dict.fromkeys(RAW_VIDEO_MEDIA_TYPES, BINARY_SCHEMA),
    }
    return _build_operation(form_type, content)


def _build_operation(form_type: type[BaseModel], content: dict[str, Any]) -> dict[str, Any]:
    parameters = [
        {
            "name": name,
            "in": "query",
            "description": "For a raw body; otherwise send it as a field",
            "schema": {key: value for key, value in schema.items() if key != "default"},
        }
        for name, schema in _build_inline_schema(form_type)["properties"].items()
        if name not in FILE_FIELDS
    ]
    body = {"required": True, "content": {key: {"schema": s} for key, s in content.items()}}
    return {"requestBody": body, "parameters": parameters}


def _build_inline_schema(form_type: type[BaseModel]) -> dict[str, Any]:
    """Nested models refer to the document's components, where the responses define them."""
    schema = form_type.model_json_schema(ref_template="#/components/schemas/{model}")
    schema.pop("$defs", None)
    return schema


def _build_form_schema(form_type: type[BaseModel], image_schema: dict[str, str]) -> dict[str, Any]:
    schema = _build_inline_schema(form_type)
    properties = schema["properties"]
    for name, field in properties.items():
        # openapi-typescript makes a property with a default required.
        if (default := field.pop("default", None)) is not None:
            description = field.get("description")
            prefix = f"{description}. " if description else ""
            field["description"] = f"{prefix}Default: {str(default).lower()}"
        if name not in FILE_FIELDS:
            continue
        list_schema = {"type": "array", "items": image_schema}
        if field.get("type") != "array":
            properties[name] = image_schema
        elif image_schema is BINARY_SCHEMA:
            properties[name] = list_schema
        else:
            properties[name] = {"anyOf": [image_schema, list_schema]}
    return schema
