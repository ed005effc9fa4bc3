import json
import zipfile
from types import SimpleNamespace

import pytest

from faceroll.transfer import archive
from faceroll_core.model_registry import PROFILES
from tests.photos import read_orl_image, require_shared_path
from tests.service import ADMIN_KEY, run_cli, run_server_process


def dump_people(api):
    people = [api.get(f"/v1/people/{item['id']}") for item in api.get("/v1/people")["items"]]
    for sample in (sample for person in people for sample in person["samples"]):
        sample["chip"] = api("GET", f"/v1/samples/{sample['id']}/image").content
        del sample["manifold"]
    return people


def list_decisions(api):
    faces = [
        api.identify_faces(read_orl_image(person, shot))[0]
        for person in range(1, 13)
        for shot in (7, 8)
    ]
    return [(face["decision"], face["person"]) for face in faces]


@pytest.fixture
def archive_path(live_collection, tmp_path):
    live_collection.enroll(1, name="../../etc/<b>Zoë</b>", metadata='{"badge": [1]}')
    live_collection.enroll_many(range(2, 8), shots=(1, 2, 3))
    live_collection("DELETE", f"/v1/samples/{live_collection.enroll(20, [1])['samples'][0]['id']}")
    live_collection.enroll(2, [4])
    live_collection(
        "PATCH", f"/v1/collections/{live_collection.collection}", json={"false_match_rate": 0.01}
    )
    live_collection.wait_until_idle()
    result = live_collection.run_cli("export", tmp_path / "all.zip")
    assert result.returncode == 0, result.stderr
    return tmp_path / "all.zip"


def test_import_reproduces_people_samples_and_decisions(
    live_collection, archive_path, storage_options
):
    assert archive_path.stat().st_mode & 0o077 == 0
    assert not any("etc" in name for name in zipfile.ZipFile(archive_path).namelist())
    with run_server_process(**storage_options) as target:
        for added_count in (22, 0):
            result = run_cli("import", archive_path, "--json", url=target.url, key=ADMIN_KEY)
            assert json.loads(result.stdout)["added"] == added_count, result.stderr
        assert target.wait_until_idle()["false_match_rate"] == 0.01
        assert dump_people(target) == dump_people(live_collection)
        assert list_decisions(target) == list_decisions(live_collection)


def test_reimport_keeps_newer_metadata(live_collection, archive_path):
    [person] = live_collection.get("/v1/people", q="Zoë")["items"]
    live_collection("PATCH", f"/v1/people/{person['id']}", json={"metadata": {"access": "revoked"}})
    assert live_collection.run_cli("import", archive_path).returncode == 0
    assert live_collection.get(f"/v1/people/{person['id']}")["metadata"] == {"access": "revoked"}


def test_out_of_range_created_at_is_rejected(live_collection):
    person = {"name": "Ada", "id": "0" * 36, "created_at": "0001-01-01T00:00:00+02:00"}
    response = live_collection("POST", "/v1/import", json={"person": person, "samples": []})
    assert response.status_code == 422


def test_archive_imports_under_another_profile(live_collection, archive_path, tmp_path):
    source_profile = live_collection.get("/v1/model")["profile"]
    profile = next(name for name in PROFILES if name != source_profile)
    with run_server_process(
        tmp_path / "target", profile=profile, models_dir=require_shared_path("models")
    ) as target:
        run_cli("import", archive_path, url=target.url, key=ADMIN_KEY)
        names = [target.identify_name(read_orl_image(person, 9)) for person in (3, 4, 30)]
    assert names == ["p3", "p4", None]


def test_corrupt_chip_is_skipped_and_corrupt_archive_is_rejected(
    live_collection, archive_path, tmp_path
):
    def import_modified_archive(replacements):
        with (
            zipfile.ZipFile(archive_path) as original,
            zipfile.ZipFile(tmp_path / "new.zip", "w") as modified,
        ):
            for name in original.namelist():
                modified.writestr(name, replacements.get(name, original.read(name)))
        return live_collection.run_cli(
            "import", tmp_path / "new.zip", "--json", collection=f"{live_collection.collection}2"
        )

    report = json.loads(import_modified_archive({"chips/1.jpg": read_orl_image(1, 1)}).stdout)
    assert (report["added"], report["skipped"]) == (21, 1)
    newer_manifest = json.dumps({"format": "faceroll-archive", "version": 3})
    assert "newer faceroll" in import_modified_archive({"manifest.json": newer_manifest}).stderr
    for lines in ("{", "[]", '{"person": "nobody"}'):
        assert "corrupt" in import_modified_archive({"samples.jsonl": lines}).stderr
    archive_path.write_bytes(archive_path.read_bytes()[:5000])
    assert "corrupt" in live_collection.run_cli("import", archive_path).stderr


def test_import_keeps_the_sample_order_around_erased_people_and_corrupt_chips(
    live_collection, archive_path, tmp_path
):
    with (
        zipfile.ZipFile(archive_path) as original,
        zipfile.ZipFile(tmp_path / "new.zip", "w") as modified,
    ):
        for name in original.namelist():
            modified.writestr(name, b"corrupt" if name == "chips/14.jpg" else original.read(name))
    samples = live_collection.get("/v1/export")["items"]
    [erased] = live_collection.get("/v1/people", q="p3")["items"]
    live_collection("DELETE", f"/v1/people/{erased['id']}")
    for sample in samples:
        live_collection("DELETE", f"/v1/samples/{sample['id']}")

    report = json.loads(live_collection.run_cli("import", tmp_path / "new.zip", "--json").stdout)
    expected_states = [
        "skipped" if index == 14 or sample["person"]["id"] == erased["id"] else "added"
        for index, sample in enumerate(samples)
    ]
    assert [photo["state"] for photo in report["photos"]] == expected_states
    assert live_collection.get("/v1/export")["items"] == [
        sample for sample, state in zip(samples, expected_states, strict=True) if state == "added"
    ]


def test_batch_stops_at_the_first_failure_and_returns_only_the_first_import_error(live_collection):
    def import_names(*names):
        imports = [{"person": {"name": name}, "samples": []} for name in names]
        return live_collection("POST", "/v1/import/batch", json={"imports": imports}).json()

    assert [item["person"]["name"] for item in import_names("Ada", "", "Bo")["receipts"]] == ["Ada"]
    assert import_names("", "Cy")["code"] == "invalid_name"
    assert [person["name"] for person in live_collection.get("/v1/people")["items"]] == ["Ada"]


@pytest.mark.parametrize(("import_duration_s", "expected_size"), [(0.1, 64), (5, 4), (60, 1)])
def test_batches_are_sized_by_their_duration(import_duration_s, expected_size, monkeypatch):
    person, sizes = {"id": "1", "name": "Ada"}, []

    def import_batch(imports, restore_erased):
        sizes.append(len(imports))
        return {"receipts": [{"person": person, "duplicates": [False]}] * len(imports)}

    monkeypatch.setattr(archive, "monotonic", lambda: sum(sizes) * import_duration_s)
    groups = iter([archive.SampleGroup(person, ({"chip": "1.jpg"},))] * 300)
    reader = SimpleNamespace(people={}, iter_sample_groups=lambda: groups, load_chips=list)
    client = SimpleNamespace(import_batch=import_batch)
    assert len(list(archive.restore_gallery(client, reader, False))) == 300
    assert sizes[-2] == expected_size


def test_fields_that_an_older_server_would_discard_are_listed():
    reader = SimpleNamespace(people={"1": {"external_id": "007", "consent": None}})
    for model, expected in ({}, ["external_id"]), ({"execution_provider": "cpu"}, []):
        assert (
            archive.list_unsupported_fields(SimpleNamespace(model=model.copy), reader) == expected
        )
