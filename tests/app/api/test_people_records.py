"""External ids, consent, retention, bulk deletion, one person's export and the audit log."""

import io
import json
import zipfile
from datetime import UTC, datetime, timedelta

import pytest

from faceroll.storage.repositories.audit import AuditRepository
from tests.photos import read_orl_image
from tests.service import ApiClient, parse_problem, wait_until

CONSENT = {"given_at": "2026-03-01T09:00:00Z", "purpose": "door", "reference": "form 12"}


def post_enrollment(api, person, /, shot=1, **fields):
    return api.post_images("/v1/enroll", read_orl_image(person, shot), **fields)


def enroll_namesakes(api):
    return [
        api.enroll(person, [1, 2], name="Maria Garcia", external_id=external_id)["person"]["id"]
        for person, external_id in ((1, "007"), (2, "7"))
    ]


def update_settings(api, **settings):
    api("PATCH", f"/v1/collections/{api.collection}", json=settings).raise_for_status()


def list_actions(api, **filters):
    return [entry["action"] for entry in api.get("/v1/admin/audit", **filters)["items"]][::-1]


def test_two_people_share_a_name_under_different_external_ids(api):
    first_id, second_id = enroll_namesakes(api)
    assert api.identify_faces(read_orl_image(2, 2))[0]["person"]["external_id"] == "7"
    assert [p["id"] for p in api.get("/v1/people", external_id="007")["items"]] == [first_id]
    first_page = api.get("/v1/people", limit=1)
    second_page = api.get("/v1/people", limit=1, cursor=first_page["next"])
    assert {first_page["items"][0]["id"], second_page["items"][0]["id"]} == {first_id, second_id}
    assert post_enrollment(api, 2, 3, external_id="7").json()["person"]["id"] == second_id

    def verify(**claim):
        return api.post_images("/v1/verify", read_orl_image(1, 2), **claim)

    assert verify(external_id="007").json()["decision"] == "match"
    assert verify(external_id="7").json()["decision"] != "match"
    assert parse_problem(verify(person="Maria Garcia")) == (409, "ambiguous_name")


def test_no_request_makes_a_name_or_an_external_id_ambiguous(api):
    first_id, _ = enroll_namesakes(api)
    api.enroll(3, [1], name="Ada")
    responses = [
        ("ambiguous_name", post_enrollment(api, 4, person="maria garcia")),
        ("external_id_taken", post_enrollment(api, 4, person="Bo", external_id="7")),
        ("name_taken", post_enrollment(api, 4, person="Ada", external_id="8")),
        ("person_not_found", post_enrollment(api, 4, external_id="8")),
        *(
            (code, api("PATCH", f"/v1/people/{first_id}", json=body))
            for code, body in (
                ("name_taken", {"external_id": None}),
                ("name_taken", {"name": "Ada"}),
                ("external_id_taken", {"external_id": "7"}),
                ("invalid_request", {"external_id": 8}),
                ("invalid_request", {"expires_at": "20271231"}),
            )
        ),
    ]
    assert [parse_problem(response)[1] for _, response in responses] == [c for c, _ in responses]
    assert api.get("/v1/model")["samples"] == 5


def test_a_merge_asks_before_it_drops_an_external_id(api):
    first_id, second_id = enroll_namesakes(api)
    path = f"/v1/people/{first_id}/merge"
    assert api("POST", path, json={"into": second_id}).json()["fields"] == ["external_id"]
    person = api("POST", path, json={"into": second_id, "prefer": "source"}).json()
    assert (person["id"], person["external_id"]) == (second_id, "007")


def test_a_collection_can_require_consent(api):
    update_settings(api, require_consent=True)
    assert parse_problem(post_enrollment(api, 1, person="Ada")) == (422, "consent_required")
    assert api("POST", "/api/v1/recognition/subjects", json={"subject": "Bo"}).is_client_error
    assert api.get("/v1/people")["total"] == 0
    path = f"/v1/people/{api.enroll(1, [1], consent=json.dumps(CONSENT))['person']['id']}"
    api.enroll(1, [2])
    assert api.get(path)["consent"] == CONSENT
    headers = {"Content-Type": "application/merge-patch+json"}
    response = api("PATCH", path, content='{"consent": {"purpose": "gym"}}', headers=headers)
    assert response.json()["consent"] == CONSENT | {"purpose": "gym"}
    assert parse_problem(api("PATCH", path, json={"consent": None})) == (422, "consent_required")


def test_retention_erases_only_people_who_were_not_seen(server, api):
    ids = [api.enroll(person, [1])["person"]["id"] for person in (1, 2)]

    def load_people():
        with server.container.storage.read() as session:
            return session.people.list_all(session.collections.find_by_name(api.collection).pk)

    api.identify_faces(read_orl_image(1, 1))
    assert [person.last_active_at for person in load_people()] == [None, None]
    update_settings(api, person_retention_days=30)
    start_time = datetime.now(UTC) - timedelta(days=20)
    collection_pk = load_people()[0].collection_pk
    with server.container.storage.write() as session:
        session.people.reset_activity(collection_pk, start_time)
    assert api.identify_name(read_orl_image(1, 1)) == "p1"
    wait_until(lambda: any(person.last_active_at > start_time for person in load_people()))
    update_settings(api, person_retention_days=10)
    wait_until(lambda: [person.id for person in load_people()] == ids[:1])
    [entry] = api.get("/v1/admin/audit", action="person.expired")["items"]
    assert (entry["person_id"], entry["key_label"]) == (ids[1], "retention")


def test_bulk_deletion_is_all_or_nothing(api):
    ids = enroll_namesakes(api)
    response = api("POST", "/v1/people/delete", json={"external_ids": ["007", "07"]})
    assert (response.status_code, response.json()["missing"]) == (404, ["07"])
    dry_run = api("POST", "/v1/people/delete", json={"ids": ids, "dry_run": True}).json()
    assert [person["external_id"] for person in dry_run["people"]] == ["007", "7"]
    assert api.get("/v1/people")["total"] == 2
    api("POST", "/v1/people/delete", json={"external_ids": ["7", "007", "7"]}).raise_for_status()
    assert api.wait_until_idle()["samples"] == 0
    assert api.identify_name(read_orl_image(1, 1)) is None


def test_one_persons_export_holds_nobody_else(api):
    person = api.enroll(1, [1, 2], name="Ada", external_id="E1", consent=json.dumps(CONSENT))
    other = api.enroll(2, [1], name="Zebedee", external_id="E-other")["person"]
    moved_sample_id = person["samples"][1]["id"]
    api("PATCH", f"/v1/samples/{moved_sample_id}", json={"person_id": other["id"]})
    response = api("GET", f"/v1/people/{person['person']['id']}/export")
    with zipfile.ZipFile(io.BytesIO(response.content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert json.loads(members["people.jsonl"])["consent"] == CONSENT
    sample_id = person["samples"][0]["id"]
    assert members["chips/0.jpg"] == api("GET", f"/v1/samples/{sample_id}/image").content
    assert json.loads(members["templates.jsonl"])["sample_id"] == sample_id
    assert b"person.exported" in members["audit.jsonl"]
    for text in (other["id"], "Zebedee", "E-other", moved_sample_id):
        assert text.encode() not in b"".join(members.values())


def test_the_audit_log_names_the_key_and_no_person(api):
    key = api("POST", "/v1/admin/keys", json={"role": "enroll", "label": "HR"}).json()
    hr_client = ApiClient(api.http, api.collection, key["key"])
    ids = enroll_namesakes(hr_client)
    hr_client.enroll(1, [1], name="Maria Garcia", external_id="007")  # changes nothing
    hr_client.get("/v1/export")
    hr_client("PATCH", f"/v1/people/{ids[0]}", json={"name": "Maria G."})
    hr_client("DELETE", f"/v1/people/{ids[0]}")
    assert parse_problem(hr_client("GET", "/v1/admin/audit")) == (403, "forbidden")
    api("DELETE", f"/v1/admin/keys/{key['id']}")
    enrollment = ["person.created", "sample.added", "sample.added"]
    assert list_actions(api) == [
        *("collection.created", "key.created", *enrollment, *enrollment),
        *("collection.exported", "person.updated", "person.deleted", "key.revoked"),
    ]
    page = api.get("/v1/admin/audit", limit=1, cursor=api.get("/v1/admin/audit", limit=1)["next"])
    [entry] = page["items"]
    assert (entry["key_id"], entry["key_label"], entry["person_id"]) == (key["id"], "HR", ids[0])
    assert "Maria" not in json.dumps(api.get("/v1/admin/audit"))


def test_a_change_that_cannot_be_audited_is_not_made(api, monkeypatch):
    person_id = api.enroll(1, [1])["person"]["id"]
    with monkeypatch.context() as patch:
        patch.setattr(AuditRepository, "add", None)
        assert api("DELETE", f"/v1/people/{person_id}").status_code == 500
    assert api.get(f"/v1/people/{person_id}")["sample_count"] == 1


@pytest.mark.parametrize("is_copy", [False, True])
def test_an_archive_restores_an_erased_person_only_on_request(live_collection, tmp_path, is_copy):
    archive, api = tmp_path / "staff.zip", live_collection
    enroll_namesakes(api)
    expires_at = "2999-01-01T00:00:00Z"
    api.enroll(
        1,
        [3],
        "Maria Garcia",
        external_id="007",
        consent=json.dumps(CONSENT),
        expires_at=expires_at,
    )
    api.run_cli("export", archive)
    target = ApiClient(api.http, f"{api.collection}-copy") if is_copy else api

    def run_cli(*arguments):
        return api.run_cli(*arguments, collection=target.collection)

    if is_copy:
        run_cli("import", archive)
    run_cli("people", "delete", "007", "--yes")
    assert "--restore-erased" in run_cli("import", archive).stderr
    assert [person["external_id"] for person in target.get("/v1/people")["items"]] == ["7"]
    run_cli("import", archive, "--restore-erased")
    [person] = target.get("/v1/people", external_id="007")["items"]
    assert (person["sample_count"], person["consent"], person["expires_at"]) == (
        3,
        CONSENT,
        expires_at,
    )
    if is_copy:
        target("DELETE", f"/v1/collections/{target.collection}")


def test_the_commands_update_export_and_audit_a_person(live_collection, tmp_path):
    api = live_collection
    path = f"/v1/people/{api.enroll(1, [1], name='Ada')['person']['id']}"
    api.run_cli("people", "update", "ada", "--external-id", "007", "--consent", "2026-03-01")
    assert api.get(path)["consent"]["given_at"] == "2026-03-01T00:00:00Z"
    api.run_cli("configure", "--require-consent")
    assert parse_problem(post_enrollment(api, 2, person="Bo")) == (422, "consent_required")
    api.run_cli("people", "export", "007", tmp_path / "ada.zip")
    assert "duplicates: 1" in api.run_cli("import", tmp_path / "ada.zip").stdout
    assert "person.exported" in api.run_cli("audit", "--limit", "1").stdout
