"""Importing a spreadsheet, and erasing the people that one lists."""

import csv
import json
import os
import pty
import shutil
import subprocess
from datetime import date

import pytest
from openpyxl import Workbook

from faceroll.client.client import Client
from faceroll.transfer.spreadsheet.importer import SpreadsheetImporter
from faceroll.transfer.spreadsheet.reader import ReadOptions, read_spreadsheet
from tests.photos import require_shared_path
from tests.pictures import open_orl_image
from tests.service import ADMIN_KEY, COMMAND, build_environment, run_cli


class Workspace:
    """A spreadsheet and a photo directory, and the commands that use them."""

    def __init__(self, api, directory):
        self.api, self.file, self.photos = api, directory / "staff.csv", directory / "photos"
        self.photos.mkdir()

    def add_photos(self, **shots_by_stem):
        for stem, (person, shot) in shots_by_stem.items():
            open_orl_image(person, shot).save(self.photos / f"{stem}.png")

    def run_import(self, text, *options):
        self.file.write_text(text)
        return self.api.run_cli("import", self.file, "--photos", self.photos, *options)

    def run_delete(self, text, *options):
        self.file.write_text(text)
        return self.api.run_cli("people", "delete", "--from", self.file, *options)

    def import_in_process(self, text):
        """Return the outcomes, and the method of each request."""
        self.file.write_text(text)
        methods = []
        with Client(self.api.url, ADMIN_KEY, collection=self.api.collection) as client:
            client.connection._http.event_hooks["request"].append(
                lambda r: methods.append(r.method)
            )
            spreadsheet = read_spreadsheet(self.file, ReadOptions())
            outcomes = list(
                SpreadsheetImporter(client, spreadsheet, self.photos, None).import_rows(2)
            )
        return outcomes, methods

    def get_people(self):
        return {p["external_id"]: p for p in self.api.get("/v1/people", limit=1000)["items"]}


@pytest.fixture
def workspace(live_collection, tmp_path):
    return Workspace(live_collection, tmp_path)


def test_a_dry_run_shows_the_columns_and_a_bad_row_stores_nothing(workspace):
    workspace.add_photos(E1=(1, 1))
    text = "Staff no,Name,Consent date,Expiry\nE1,Ada,14/03/2026,2040-01-01\n"
    result = workspace.run_import(text, "--dry-run")
    assert [" ".join(line.split()) for line in result.stdout.splitlines()[1:5]] == [
        "A Staff no external id E1",
        "B Name name Ada",
        "C Consent date consent date 14 March 2026",
        "D Expiry metadata 2040-01-01",
    ]
    assert "--expiry-column" in result.stderr
    result = workspace.run_import(text + "E1,Bob\n")
    assert result.returncode == 1
    assert "row 3: the id 'E1' is also in row 2" in result.stderr
    assert workspace.api.run_cli("import", workspace.photos, "--dry-run").returncode == 2
    assert not workspace.get_people()


def test_the_report_lists_what_was_left_out(workspace, tmp_path):
    workspace.add_photos(E1=(1, 1), E3=(3, 1), extra=(4, 1))
    (workspace.photos / "E4.jpg").write_text("not an image")
    text = "ID,Name,Erase on\nE1,Ada\n007,=Bob\nE3,Cy,2020-01-01\nE4,Di\n,Total\n"
    result = workspace.run_import(text, "--report", tmp_path / "report.csv", "--strict")
    assert result.returncode == 5
    assert "Rows: 5. Added: 1, updated: 0, unchanged: 0, skipped: 4." in result.stdout
    rows = list(csv.reader((tmp_path / "report.csv").read_text("utf-8-sig").splitlines()))[1:]
    assert rows[0] == ["3", '="007"', "'=Bob", "", "no photo found"]
    assert [row[4][:10] for row in rows[1:]] == ["the expiry", "unreadable", "no id", "matches no"]
    assert workspace.run_import(text, "--report", workspace.file, "--force").returncode == 2


def test_a_terminal_shows_a_progress_bar(workspace):
    workspace.file.write_text("ID,Name\n1,Ada\n2,Bob\n")
    arguments = ["import", workspace.file, "--photos", workspace.photos]
    environment = build_environment(url=workspace.api.url, key=ADMIN_KEY) | {"TERM": "xterm"}
    reader, terminal = pty.openpty()
    command = [*COMMAND, *arguments, "--collection", workspace.api.collection]
    subprocess.run(command, env=environment, stderr=terminal, check=True)
    assert b"Importing" in os.read(reader, 4096)
    os.close(reader)
    os.close(terminal)


def test_rerunning_applies_only_the_changes(workspace):
    workspace.add_photos(E1=(1, 1))
    header = "ID,Name,Consent date,Erase on,Team,Desk\n"
    text = header + "E1,Ada,2026-03-14,2040-01-01,Sales,4\nE2,Bob\n"
    outcomes, _ = workspace.import_in_process(text)
    assert [outcome.state for outcome in outcomes] == ["added", "skipped"]
    outcomes, methods = workspace.import_in_process(text)
    assert (outcomes[0].state, methods) == ("unchanged", ["GET", "GET"])

    ada = workspace.get_people()["E1"]
    assert ada["expires_at"].startswith("2040-01-01")
    changes = {
        "metadata": ada["metadata"] | {"locker": 9},
        "consent": ada["consent"] | {"reference": "form 12"},
    }
    workspace.api("PATCH", f"/v1/people/{ada['id']}", json=changes).raise_for_status()
    workspace.add_photos(E2=(2, 1))
    outcomes, methods = workspace.import_in_process(header + "E1,Ada L.,2026-04-15,,HR,\nE2,Bob\n")
    assert [outcome.state for outcome in outcomes] == ["updated", "added"]
    assert sorted(methods) == ["GET", "GET", "PATCH", "POST"]
    ada = workspace.get_people()["E1"]
    assert (ada["name"], ada["expires_at"], ada["sample_count"]) == ("Ada L.", None, 1)
    assert ada["metadata"] == {"Team": "HR", "locker": 9}
    assert (ada["consent"]["given_at"][:10], ada["consent"]["reference"]) == (
        "2026-04-15",
        "form 12",
    )

    workspace.add_photos(E1=(1, 3))
    workspace.import_in_process("ID,Name\nE1,Ada L.\n")
    assert workspace.get_people()["E1"]["sample_count"] == 2


def test_a_row_takes_over_a_person_only_if_the_photo_matches(workspace):
    workspace.api.enroll(1, name="Ada")
    workspace.api.enroll(2, name="Bob")
    workspace.api.enroll(3, name="Cy", external_id="E4")
    workspace.api.enroll(4, name="Di", external_id="005")
    workspace.add_photos(E1=(11, 1), E2=(1, 7), E3=(12, 1), E4=(13, 1), Di=(4, 7))
    outcomes, _ = workspace.import_in_process("ID,Name\nE1,Ada\nE2,Ada\nE3,Bob\nE4,Eve\n5,Di\n")
    assert [outcome.state for outcome in outcomes] == ["added", "updated", *["skipped"] * 3]
    assert "a person without an id has this name" in outcomes[2].problem
    assert "the id belongs to Cy" in outcomes[3].problem
    assert "leading zeros" in outcomes[4].problem
    assert {key: (p["name"], p["sample_count"]) for key, p in workspace.get_people().items()} == {
        "E1": ("Ada", 1),
        "E2": ("Ada", 4),
        None: ("Bob", 3),
        "E4": ("Cy", 3),
        "005": ("Di", 3),
    }


def test_deletion_is_confirmed_and_all_or_nothing(workspace):
    for person, name in enumerate(("Ada", "Ada", "Bob", "Cy"), 1):
        workspace.api.enroll(person, shots=[1], name=name, external_id=f"00{person}")
    for text, expected in {
        "ID\n001\n2\n": "row 3: '2' is not enrolled",
        "ID,Name\n001,Ada\n003,Cy\n": "row 3: the id '003' belongs to 'Bob'",
        "Name\nBob\nAda\n": "row 3: several people are named 'Ada'",
    }.items():
        result = workspace.run_delete(text, "--yes")
        assert (result.returncode, expected in result.stderr) == (1, True), result.stderr
    result = workspace.run_delete("ID\n001\n003\n", "--dry-run", "--yes")
    assert result.stdout.split()[3:] == [
        "Ada",
        "001",
        "Bob",
        "003",
        "Would",
        "erase",
        "2",
        "people.",
    ]
    declined = subprocess.run(
        [
            *COMMAND,
            "people",
            "delete",
            "--from",
            workspace.file,
            "--collection",
            workspace.api.collection,
        ],
        env=build_environment(url=workspace.api.url, key=ADMIN_KEY),
        input="n\n",
        capture_output=True,
        text=True,
    )
    assert "Permanently erase 2 people?" in declined.stdout
    assert len(workspace.get_people()) == 4
    assert workspace.run_delete("Name\ncy\nZed\n", "--yes", "--ignore-missing").returncode == 0
    assert set(workspace.get_people()) == {"001", "002", "003"}


def test_the_whole_job_of_a_150_person_firm(workspace, tmp_path):
    api = workspace.api
    directories = sorted(require_shared_path("data/lfw").glob("[!.]*/"))
    photo_lists = [photos for d in directories if len(photos := sorted(d.glob("*.jpg"))) > 1][:150]
    names = [photos[0].parent.name.replace("_", " ") for photos in photo_lists]
    names[3] = names[90] = "María García"
    names[5] = "Zoë Lefèvre"
    ids = [f"{number:05}" for number in range(1, 151)]
    workbook = Workbook()
    sheet = workbook.active
    sheet.append(["Staff list, March 2026"])
    sheet.append([])
    sheet.append(["Employee No.", "First name", "Last name", "Department", "Consent date"])
    for external_id, name, photos in zip(ids, names, photo_lists, strict=True):
        sheet.append([int(external_id), *name.partition(" ")[::2], "Sales", date(2026, 3, 2)])
        sheet.cell(sheet.max_row, 1).number_format = "00000"
        stem = "zoe_lefevre" if name == "Zoë Lefèvre" else external_id
        shutil.copy(photos[0], workspace.photos / f"{stem}.JPG")
    workbook.save(tmp_path / "staff.xlsx")
    (workspace.photos / "00008.JPG").rename(tmp_path / "00008.JPG")
    key = api("POST", "/v1/admin/keys", json={"role": "enroll", "label": "HR"}).json()

    def run_as_hr(*arguments):
        result = run_cli(*arguments, url=api.url, key=key["key"])
        assert result.returncode == 0, result.stderr
        return result.stdout

    arguments = (
        "import",
        tmp_path / "staff.xlsx",
        "--photos",
        workspace.photos,
        "--face",
        "center",
    )
    rows = json.loads(run_as_hr(*arguments, "--json"))["rows"]
    assert [(r["row"], r["problem"]) for r in rows if r["state"] != "added"] == [
        (11, "no photo found")
    ]
    (tmp_path / "00008.JPG").rename(workspace.photos / "00008.JPG")
    assert "Added: 1, updated: 0, unchanged: 149, skipped: 0." in run_as_hr(*arguments)
    people = workspace.get_people()
    assert [people[external_id]["name"] for external_id in ids] == names
    assert people["00004"]["metadata"] == {"Department": "Sales"}
    assert people["00004"]["consent"]["given_at"].startswith("2026-03-02")
    api.wait_until_idle()

    def identify_ids(photo):
        faces = api.identify_faces(photo.read_bytes())
        return {face["person"]["external_id"] for face in faces if face["person"]}

    for external_id, photos in zip(ids, photo_lists, strict=True):
        assert external_id in identify_ids(photos[0])
    for index in (3, 90):
        assert identify_ids(photo_lists[index][1]) == {ids[index]}

    leavers = "Employee No.;Name\r\n00004;María García\r\n00006;Zoë Lefèvre\r\n"
    workspace.file.write_bytes(leavers.encode("cp1252"))
    assert "Erased 2 people." in run_as_hr("people", "delete", "--from", workspace.file, "--yes")
    assert set(ids) - set(workspace.get_people()) == {"00004", "00006"}
    assert not identify_ids(photo_lists[3][0])
    assert identify_ids(photo_lists[90][0]) == {"00091"}
    entries = api.get("/v1/admin/audit", action="person.deleted")["items"]
    assert {(entry["person_id"], entry["key_id"], entry["key_label"]) for entry in entries} == {
        (people[external_id]["id"], key["id"], "HR") for external_id in ("00004", "00006")
    }
