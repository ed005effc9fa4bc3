import re
from collections import defaultdict

import pytest
from starlette.websockets import WebSocketDisconnect

from tests.photos import read_orl_image
from tests.service import (
    ADMIN_HEADERS,
    ApiClient,
    parse_problem,
    run_app_in_process,
    run_cli,
    wait_until,
)


def create_key_client(api, role, collection=None):
    issued = api("POST", "/v1/admin/keys", json={"role": role, "collection": collection}).json()
    key_client = ApiClient(api.http, api.collection, issued["key"])
    key_client.id = issued["id"]
    return key_client


def list_operations(api):
    for path, methods in api.http.get("/openapi.json").json()["paths"].items():
        for method in methods:
            yield method.upper(), path


def list_allowed_paths(key_client):
    """Return the paths that pass authorization. Placeholder ids and bodies may still get a 4xx."""
    statuses_by_path = defaultdict(set)
    for method, path in list_operations(key_client):
        headers = {"Last-Event-ID": "x"}  # invalid, or the event stream would never end
        response = key_client(method, re.sub(r"{\w+}", "x", path), headers=headers, json={})
        assert response.status_code in (200, 202, 403, 404, 422), (method, path, response.text)
        assert response.status_code != 404 or response.json()["code"] != "not_found"
        statuses_by_path[path].add(response.status_code)
    return {path for path, statuses in statuses_by_path.items() if statuses != {403}}


FOR_ANY_KEY = {"/v1/preview", "/healthz", "/readyz", "/metrics", "/v1/key"}


def test_each_role_reaches_its_own_routes_and_no_others(api):
    wait_until(lambda: api.http.get("/readyz").is_success)
    assert list_allowed_paths(create_key_client(api, "identify")) == FOR_ANY_KEY | {
        "/v1/collection",
        "/v1/detect",
        "/v1/identify",
        "/v1/identify/frame",
        "/v1/identify/video",
        "/v1/verify",
    }
    everything = {path for _, path in list_operations(api)}
    admins = {
        path
        for path in everything
        if path.startswith(("/v1/admin", "/v1/cameras", "/v1/collections"))
    }
    assert list_allowed_paths(create_key_client(api, "enroll")) == everything - admins


def test_a_tied_key_stays_in_its_collection(api, populated_collection):
    key_client = create_key_client(api, "admin", api.collection)
    key_client.enroll(1)
    unnamed = api.http.get("/v1/people", headers={"X-API-Key": key_client.key})
    assert unnamed.json()["total"] == 1
    outside = ApiClient(api.http, populated_collection.collection, key_client.key)
    about_itself = {"/v1/collections", "/v1/admin/keys", "/v1/admin/keys/{key_id}"}
    assert (
        key_client("DELETE", f"/v1/collections/{populated_collection.collection}").status_code
        == 403
    )
    assert list_allowed_paths(outside) == FOR_ANY_KEY | about_itself | {"/v1/admin/jobs/{job_id}"}
    assert [item["name"] for item in key_client.get("/v1/collections")["items"]] == [api.collection]
    assert key_client("POST", "/v1/collections", json={"name": "more"}).status_code == 403
    elsewhere = {"role": "admin", "collection": populated_collection.collection}
    assert key_client("POST", "/v1/admin/keys", json=elsewhere).status_code == 403
    assert create_key_client(key_client, "admin").get("/v1/key")["collection"] == api.collection
    unscoped_key_id = create_key_client(api, "admin", "*").id
    assert key_client("DELETE", f"/v1/admin/keys/{unscoped_key_id}").status_code == 404
    job = ApiClient(api.http)("POST", "/v1/admin/retrain").json()
    assert key_client("GET", f"/v1/admin/jobs/{job['id']}").status_code == 403


def test_an_identify_key_cannot_read_out_the_gallery(populated_collection):
    identify_client = create_key_client(populated_collection, "identify")
    assert [
        c["person"]["name"]
        for c in identify_client.identify_faces(read_orl_image(5, 7), top_k="10")[0]["candidates"]
    ] == ["p5"]
    assert identify_client.identify_faces(read_orl_image(30, 1))[0]["candidates"] == []
    enrolled, absent = (
        identify_client.post_images("/v1/verify", read_orl_image(30, 1), person=n).json()
        for n in ("p5", "x")
    )
    assert enrolled == absent


@pytest.mark.parametrize("role", ["identify", "enroll"])
def test_only_an_admin_may_loosen_the_rate(populated_collection, role):
    key_client = create_key_client(populated_collection, role)
    assert (
        key_client.post_images(
            "/v1/identify", read_orl_image(5, 7), false_match_rate="0.001"
        ).status_code
        == 200
    )
    assert (
        key_client.post_images(
            "/v1/identify", read_orl_image(5, 7), false_match_rate="0.1"
        ).status_code
        == 403
    )
    assert (
        populated_collection.post_images(
            "/v1/identify", read_orl_image(5, 7), false_match_rate="0.1"
        ).status_code
        == 200
    )


def test_a_key_is_invalid_when_revoked_and_with_its_collection(api):
    revoked, orphan = (
        create_key_client(api, "enroll"),
        create_key_client(api, "admin", api.collection),
    )
    assert all("key" not in item for item in api.get("/v1/admin/keys")["items"])
    assert api("DELETE", f"/v1/admin/keys/{revoked.id}").status_code == 204
    api("DELETE", f"/v1/collections/{api.collection}")
    assert (
        parse_problem(revoked("GET", "/v1/key"))
        == parse_problem(orphan("GET", "/v1/key"))
        == (401, "unauthorized")
    )


def test_keys_are_stored_hashed_and_the_admin_key_can_be_replaced(tmp_path):
    with run_app_in_process(tmp_path, admin_key=None) as api:
        api.key = api.container.admin_key
        identify_client = create_key_client(api, "identify")
        stored = b"".join(path.read_bytes() for path in tmp_path.glob("faceroll.db*"))
        assert identify_client.key.encode() not in stored and api.key.encode() not in stored
        replaced = run_cli("admin-key", "--reset", data_dir=tmp_path).stdout.strip()
        assert api("GET", "/v1/key").status_code == 401
        assert ApiClient(api.http, key=replaced).get("/v1/key")["role"] == "admin"
        assert identify_client.get("/v1/key")["role"] == "identify"
    with run_app_in_process(tmp_path) as api:  # a configured key takes the generated one's place
        assert ApiClient(api.http, key=replaced)("GET", "/v1/key").status_code == 401


def test_a_reset_aimed_at_the_wrong_database_is_refused(tmp_path):
    url = f"sqlite:///{tmp_path}/own.db"
    with run_app_in_process(tmp_path, admin_key=None, database_url=url) as api:
        api.key = api.container.admin_key
        assert "nothing was reset" in run_cli("admin-key", "--reset", data_dir=tmp_path).stderr
        assert (tmp_path / "admin-key").read_text().strip() == api.key
        run_cli("admin-key", "--reset", "--database-url", url, data_dir=tmp_path)
        assert api("GET", "/v1/key").status_code == 401


def test_a_collection_named_in_the_wrong_place_is_never_ignored(api):
    issued = api("POST", "/v1/admin/keys", json={"role": "enroll"}).json()
    assert issued["collection"] == api.collection
    for path in ("/v1/enroll", "/v1/identify", "/v1/verify"):
        response = api.post_images(path, read_orl_image(1, 1), person="Ada", collection="staff")
        assert parse_problem(response) == (422, "invalid_request")
    api.enroll(1, collection=api.collection)


def test_a_websocket_needs_a_key_even_on_a_public_path(tmp_path):
    async def accept_connection(websocket):
        await websocket.accept()
        await websocket.close()

    with run_app_in_process(tmp_path) as api:
        for path in ("/healthz", "/v1/vision/stream", "/v1/stream"):
            api.http.app.router.add_websocket_route(path, accept_connection)
            with pytest.raises(WebSocketDisconnect) as rejection, api.http.websocket_connect(path):
                pass
            assert rejection.value.code == 1008
            with api.http.websocket_connect(path, headers=dict(ADMIN_HEADERS)) as websocket:
                assert websocket.receive()["code"] == 1000
