"""The client's return types equal the response schemas of the OpenAPI document."""

import inspect
from collections.abc import Iterator
from types import NoneType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

import pytest

from faceroll import Client
from tests.service import run_app_in_process

OPERATIONS = {
    "enroll": "post /v1/enroll",
    "detect": "post /v1/detect",
    "identify": "post /v1/identify",
    "identify_frame": "post /v1/identify/frame",
    "identify_video": "post /v1/identify/video",
    "verify": "post /v1/verify",
    "people": "get /v1/people",
    "person": "get /v1/people/{person_id}",
    "update_person": "patch /v1/people/{person_id}",
    "merge": "post /v1/people/{person_id}/merge",
    "move_sample": "patch /v1/samples/{sample_id}",
    "export_samples": "get /v1/export",
    "import_batch": "post /v1/import/batch",
    "import_person": "post /v1/import",
    "confirm_event": "post /v1/events/{event_id}/confirm",
    "reject_event": "post /v1/events/{event_id}/reject",
    "review": "get /v1/review",
    "model": "get /v1/model",
    "retrain": "post /v1/admin/retrain",
    "get_mqtt_status": "get /v1/admin/mqtt",
    "job": "get /v1/admin/jobs/{job_id}",
    "list_webhooks": "get /v1/admin/webhooks",
    "create_webhook": "post /v1/admin/webhooks",
    "update_webhook": "patch /v1/admin/webhooks/{webhook_id}",
    "test_webhook": "post /v1/admin/webhooks/{webhook_id}/test",
    "list_cameras": "get /v1/cameras",
    "get_camera": "get /v1/cameras/{camera_id}",
    "create_camera": "post /v1/cameras",
    "update_camera": "patch /v1/cameras/{camera_id}",
    "test_camera": "post /v1/cameras/test",
    "get_camera_view": "get /v1/cameras/{camera_id}/view",
    "enroll_camera_track": "post /v1/cameras/{camera_id}/tracks/{track_id}/enroll",
    "calibrate_liveness": "post /v1/admin/liveness/calibrate",
    "list_liveness_calibrations": "get /v1/admin/liveness",
    "get_key_scope": "get /v1/key",
    "delete_people": "post /v1/people/delete",
    "list_audit_entries": "get /v1/admin/audit",
    "get_sample": "get /v1/samples/{sample_id}",
    "list_map_points": "get /v1/map",
    "get_last_retrain": "get /v1/admin/retrain",
    "list_collections": "get /v1/collections",
    "get_collection": "get /v1/collection",
    "create_collection": "post /v1/collections",
    "update_collection": "patch /v1/collections/{name}",
    "list_events": "get /v1/events",
    "get_event": "get /v1/events/{event_id}",
    "list_unknowns": "get /v1/unknowns",
    "enroll_unknown": "post /v1/unknowns/{unknown_id}/enroll",
    "list_attendance": "get /v1/attendance",
    "keys": "get /v1/admin/keys",
    "create_key": "post /v1/admin/keys",
}
JSON_TYPES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    NoneType: "null",
    dict: "object",
}


@pytest.fixture(scope="module")
def openapi(tmp_path_factory):
    with run_app_in_process(tmp_path_factory.mktemp("data")) as api:
        return api.http.get("/openapi.json").json()


def resolve_reference(schema, openapi):
    if "$ref" in schema:
        return openapi["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    return schema


def assert_type_equals_schema(annotation, schema, openapi, path):
    schema = resolve_reference(schema, openapi)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if is_typeddict(annotation):
        fields = get_type_hints(annotation)
        assert fields.keys() == schema["properties"].keys(), path
        for name, field in fields.items():
            assert_type_equals_schema(field, schema["properties"][name], openapi, f"{path}.{name}")
    elif origin is Iterator:  # the items of a page
        assert_type_equals_schema(list[arguments[0]], schema["properties"]["items"], openapi, path)
    elif origin is list:
        assert schema["type"] == "array", path
        for item_schema in schema.get("prefixItems") or [schema["items"]]:
            assert_type_equals_schema(arguments[0], item_schema, openapi, f"{path}[]")
    elif origin is Union:
        for argument, variant in zip(arguments, schema["anyOf"], strict=True):
            assert_type_equals_schema(argument, variant, openapi, path)
    elif origin is Literal:
        assert set(arguments) == set(schema["enum"]), path
    elif annotation is Any:
        assert not {"type", "anyOf"} & schema.keys(), path
    elif annotation is NoneType:
        assert schema["type"] == "null", path
    else:
        assert schema.get("type") == JSON_TYPES[origin or annotation], path


@pytest.mark.parametrize("method_name", OPERATIONS)
def test_return_type_equals_response_schema(openapi, method_name):
    http_method, path = OPERATIONS[method_name].split()
    responses = openapi["paths"][path][http_method]["responses"]
    [response] = (response for status, response in responses.items() if status.startswith("2"))
    schema = response["content"]["application/json"]["schema"]
    return_type = get_type_hints(getattr(Client, method_name))["return"]
    assert_type_equals_schema(return_type, schema, openapi, method_name)


def test_every_method_that_returns_json_is_checked():
    method_names = {
        name
        for name, method in inspect.getmembers(Client, inspect.isfunction)
        if not name.startswith("_") and get_type_hints(method)["return"] not in (NoneType, bytes)
    }
    assert method_names == {*OPERATIONS, "stream_events"}  # whose items are those of list_events
