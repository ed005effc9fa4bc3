"""Every operation, parameter and field of the released OpenAPI schema is still served."""

import json

import pytest

from tests.service import run_app_in_process


@pytest.fixture(scope="module")
def released_schema(release_directory):
    return json.loads((release_directory / "openapi.json").read_text())


@pytest.fixture(scope="module")
def current_schema(tmp_path_factory):
    with run_app_in_process(tmp_path_factory.mktemp("data")) as api:
        return api.http.get("/openapi.json").json()


def list_fields(node, document, prefix):
    """Yield the path of each property and enum value under a schema, following references."""
    if "$ref" in node:
        node = document["components"]["schemas"][node["$ref"].rpartition("/")[2]]
    for name, child in node.get("properties", {}).items():
        yield (*prefix, name)
        yield from list_fields(child, document, (*prefix, name))
    yield from ((*prefix, f"={value}") for value in node.get("enum", ()))
    for child in (*node.get("anyOf", ()), *([node["items"]] if "items" in node else ())):
        yield from list_fields(child, document, prefix)


def list_contract(document):
    yield from (("schema", name) for name in document["components"]["schemas"])
    yield from (("security", name) for name in document["components"]["securitySchemes"])
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = method, path
            yield (*route, operation["operationId"])
            yield from ((*route, p["in"], p["name"]) for p in operation.get("parameters", ()))
            bodies = {"request": operation.get("requestBody", {}), **operation["responses"]}
            for status, body in bodies.items():
                yield (*route, status) if body else route
                for media_type, content in body.get("content", {}).items():
                    prefix = (*route, status, media_type)
                    yield prefix
                    yield from list_fields(content.get("schema", {}), document, prefix)


def list_required_inputs(document):
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            names = {p["name"] for p in operation.get("parameters", ()) if p.get("required")}
            for content in operation.get("requestBody", {}).get("content", {}).values():
                schema = content["schema"]
                if "$ref" in schema:
                    schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
                names.update(schema.get("required", ()))
            yield (method, path), names


def test_nothing_released_is_missing(released_schema, current_schema):
    released_contract = set(list_contract(released_schema))
    assert ("post", "/v1/identify", "200", "application/json", "faces", "box", "x") in (
        released_contract
    )
    assert released_contract - set(list_contract(current_schema)) == set()


def test_no_released_operation_requires_a_new_input(released_schema, current_schema):
    current_inputs = dict(list_required_inputs(current_schema))
    for route, released_inputs in list_required_inputs(released_schema):
        assert current_inputs[route] <= released_inputs, route
