from tests.service import ApiClient, parse_problem, run_app_in_process


def test_collection_id_survives_a_rename_and_respects_key_scope(tmp_path):
    with run_app_in_process(tmp_path) as api:

        def create_collection(name):
            return api.http.post("/v1/collections", json={"name": name}, headers=headers).json()

        headers = {"X-API-Key": api.key}
        original = ApiClient(api.http, create_collection("staff")["id"])
        original.enroll(1, [1])
        api.http.patch("/v1/collections/staff", json={"name": "alumni"}, headers=headers)
        replacement = create_collection("staff")
        assert original.get("/v1/collection") == {
            "id": original.collection,
            "name": "alumni",
            "liveness": "off",
        }
        assert original.get("/v1/people")["total"] == 1

        body = {"role": "identify", "collection": "staff"}
        key = api.http.post("/v1/admin/keys", json=body, headers=headers).json()["key"]
        assert ApiClient(api.http, replacement["id"], key).get("/v1/collection")["name"] == "staff"
        outside = ApiClient(api.http, original.collection, key)
        assert parse_problem(outside("GET", "/v1/collection")) == (403, "forbidden")

        api.http.delete("/v1/collections/alumni", headers=headers)
        assert parse_problem(original("GET", "/v1/people")) == (404, "collection_not_found")
