"""Commands replace no file of the user's, and survive what is in an archive."""

import json
import zipfile

from tests.photos import read_orl_image


def test_export_replaces_a_file_only_with_force(live_collection, tmp_path):
    path = tmp_path / "thesis.zip"
    path.write_text("chapter 1")
    result = live_collection.run_cli("export", path)
    assert (result.returncode, path.read_text()) == (2, "chapter 1")
    assert "--force" in result.stderr
    assert live_collection.run_cli("export", path, "--force").returncode == 0
    assert zipfile.is_zipfile(path)


def test_annotate_keeps_a_file_that_it_did_not_write(live_collection, tmp_path):
    photo, existing = tmp_path / "door.jpg", tmp_path / "out" / "door.named.jpg"
    existing.parent.mkdir()
    for path in (photo, existing):
        path.write_bytes(read_orl_image(1, 1))
    result = live_collection.run_cli("identify", photo, "--annotate", existing.parent)
    assert (result.returncode, existing.read_bytes()) == (2, read_orl_image(1, 1))


def test_import_skips_only_the_record_with_nan(live_collection, tmp_path):
    person_id = live_collection.enroll(1, [1, 2])["person"]["id"]
    live_collection.run_cli("export", tmp_path / "clean.zip")
    live_collection("DELETE", f"/v1/people/{person_id}").raise_for_status()
    with zipfile.ZipFile(tmp_path / "clean.zip") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    samples = [json.loads(line) for line in members["samples.jsonl"].splitlines()]
    samples[0]["quality"]["sharpness"] = float("nan")
    members["samples.jsonl"] = "\n".join(map(json.dumps, samples))
    with zipfile.ZipFile(tmp_path / "nan.zip", "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    result = live_collection.run_cli("import", tmp_path / "nan.zip", "--restore-erased")
    assert "added: 1" in result.stdout, result.stderr
    assert "sharpness" in result.stderr
