import json
import re
import socket
import unicodedata

import numpy as np
import pytest
from PIL import ExifTags, Image

from faceroll.cli.admin import print_retrain_report
from faceroll.cli.output import print_table
from tests.photos import read_orl_image
from tests.pictures import create_faceless_image, create_group_image, encode_image, open_orl_image
from tests.service import run_cli


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    return directory


@pytest.fixture
def staff_directory(tmp_path):
    files = {
        "Zoë Ng/a.PGM": read_orl_image(1, 1),
        unicodedata.normalize("NFD", "zoë ng/2026/trip/b.JPG"): encode_image(
            open_orl_image(1, 2), "JPEG"
        ),
        "Zoë Ng/._a.PGM": b"\0\5",
        "Zoë Ng/empty.jpg": b"",
        "Zoë Ng/faceless.jpg": create_faceless_image(),
        "Bo.png": encode_image(open_orl_image(2, 1)),
        "Bo (2).png": encode_image(open_orl_image(2, 2)),
        "Cy/pair.png": create_group_image((3, 1, 1.8), (4, 1, 1.2)),
        "IMG_2041.png": encode_image(open_orl_image(5, 1)),
        "Thumbs.db": b"x",
    }
    return write_files(tmp_path / "staff", files)


def get_sample_counts(api):
    return {person["name"]: person["sample_count"] for person in api.get("/v1/people")["items"]}


def test_directory_import_reports_skips_and_is_idempotent(live_collection, staff_directory):
    first_run = live_collection.run_cli("import", staff_directory)
    assert first_run.returncode == 0, first_run.stderr
    assert get_sample_counts(live_collection) == {"Bo": 2, "Zoë Ng": 2}
    for reason in ("several faces", "no face found", "camera's file name"):
        assert reason in first_run.stderr
    assert re.search(r"unreadable image: .*\n  .*empty\.jpg", first_run.stderr)
    second_run = live_collection.run_cli(
        "import", staff_directory, "--face", "largest", "--json", "--strict"
    )
    report = json.loads(second_run.stdout)
    assert list(report) == ["added", "duplicate", "skipped", "people", "photos"]
    assert {tuple(photo) for photo in report["photos"]} == {("source", "state", "person", "notes")}
    assert (report["added"], report["duplicate"], second_run.returncode) == (1, 4, 5)
    assert get_sample_counts(live_collection) == {"Bo": 2, "Cy": 1, "Zoë Ng": 2}


def test_identify_prints_one_line_per_photo_in_order(live_collection, tmp_path):
    write_files(
        tmp_path,
        {
            "ada/1": read_orl_image(1, 1),
            "b.pgm": read_orl_image(30, 1),
            "c.jpg": b"?",
            "ada/.DS_Store": b"",
        },
    )
    assert live_collection.run_cli("enroll", "Ada", tmp_path / "ada", "--strict").returncode == 0
    photos = [tmp_path / name for name in ("b.pgm", "c.jpg", "ada")]
    result = live_collection.run_cli("identify", *photos, "--json")
    impostor, unreadable, ada = map(json.loads, result.stdout.splitlines())
    assert (impostor["faces"][0]["person"], unreadable["code"]) == (None, "unreadable_image")
    assert (ada["faces"][0]["person"]["name"], result.returncode) == ("Ada", 0)
    assert live_collection.run_cli("identify", photos[0], "--strict").returncode == 5
    assert (
        live_collection.run_cli("verify", photos[0], "--person", "ada", "--strict").returncode == 5
    )


def test_annotate_writes_upright_copy_and_never_overwrites_input(live_collection, tmp_path):
    live_collection.enroll(1, name="Zoë")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    rotated_image = open_orl_image(1, 1).resize((276, 336)).rotate(90, expand=True)
    photo = (
        write_files(tmp_path, {"a.jpg": encode_image(rotated_image, "JPEG", exif=exif)}) / "a.jpg"
    )
    assert (
        "Zoë" in live_collection.run_cli("identify", photo, "--annotate", tmp_path / "b.png").stdout
    )
    annotated_pixels = np.asarray(Image.open(tmp_path / "b.png"))
    assert annotated_pixels.shape == (336, 276, 3)
    assert (annotated_pixels == (0x15, 0x80, 0x3D)).all(axis=2).sum() > 1000
    assert live_collection.run_cli("identify", photo, "--annotate", photo).returncode == 2
    assert (
        live_collection.run_cli("identify", "--annotate", photo, tmp_path / "b.png").returncode == 2
    )
    assert (
        live_collection.run_cli("identify", photo, "--annotate", tmp_path / "b.png").returncode == 0
    )


def test_strict_identify_fails_for_skipped_file_but_not_ignored_file(live_collection, tmp_path):
    live_collection.enroll(1)
    write_files(tmp_path, {"a.png": read_orl_image(1, 1), ".DS_Store": b""})
    assert live_collection.run_cli("identify", tmp_path, "--strict").returncode == 0
    (tmp_path / "gone.jpg").symlink_to("nothing")
    assert live_collection.run_cli("identify", tmp_path, "--strict").returncode == 5


def test_people_and_keys_commands_modify_server_state(live_collection):
    for person, name in enumerate(("Ada", "Ada B", "Cy"), 1):
        live_collection.enroll(person, name=name)
    assert live_collection.run_cli("people", "merge", "ada b", "ADA").returncode == 0
    connection_settings = {"url": live_collection.url, "key": live_collection.key}
    run_cli(
        "people",
        "--collection",
        live_collection.collection,
        "delete",
        "cy",
        "-y",
        **connection_settings,
    )
    people = json.loads(live_collection.run_cli("people", "--json").stdout)
    assert [(person["name"], person["sample_count"]) for person in people] == [("Ada", 6)]
    issued_key = json.loads(live_collection.run_cli("keys", "create", "identify", "--json").stdout)
    assert live_collection.run_cli("people", key=issued_key["key"]).returncode == 4
    assert issued_key["id"] in run_cli("keys", **connection_settings).stdout
    run_cli("keys", "revoke", issued_key["id"], **connection_settings)
    assert issued_key["id"] not in run_cli("keys", **connection_settings).stdout


def test_failures_exit_with_code_and_message(live_collection, tmp_path):
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        unreachable_result = live_collection.run_cli(
            "people", url=f"http://127.0.0.1:{non_listening_socket.getsockname()[1]}"
        )
    results = [
        (unreachable_result, 3, "faceroll serve"),
        (live_collection.run_cli("people", key="wrong"), 4, "FACEROLL_KEY"),
        (live_collection.run_cli("import", tmp_path), 1, "no photos"),
        (live_collection.run_cli("retrain", "--method", "odd"), 1, "iknda"),
        (live_collection.run_cli("identify", tmp_path / "absent.jpg"), 2, "absent.jpg"),
    ]
    for result, exit_code, expected_message in results:
        assert (result.returncode, result.stdout) == (exit_code, "")
        assert expected_message in result.stderr
        assert "Traceback" not in result.stderr


def test_table_cells_are_not_parsed_wrapped_or_truncated(capsys, monkeypatch):
    for name, value in {"COLUMNS": "20", "TERM": "dumb", "FORCE_COLOR": "1"}.items():
        monkeypatch.setenv(name, value)
    long_name = "[bold]Ada[/] :smile: " + "Lovelace " * 30 + "Jr."
    print_table(("Name", "Id"), [(long_name, "0" * 36), ("\x1b[31mBo\u2028Ng", 7)])
    assert capsys.readouterr().out.splitlines() == [
        f"{'Name':{len(long_name)}}  Id",
        f"{long_name}  {'0' * 36}",
        r"\x1b[31mBo\u2028Ng".ljust(len(long_name)) + "  7",
    ]


def test_table_aligns_wide_characters(capsys):
    print_table(("Name", "Id"), [("山田", 1), ("Zoe\u0308", 2)])
    assert capsys.readouterr().out.splitlines() == ["Name  Id", "山田  1", "Zoe\u0308   2"]


def test_retrain_report_shows_null_rates_weights_and_summaries(capsys):
    common = {"settings": {"method": "iknda"}, "threshold": 0.4, "rerank_weight": 0.0}
    print_retrain_report(
        {**common, "rank1": None, "named_right": None, "gom_weight": None, "summary": "Untested."},
        {**common, "rank1": 0.0, "named_right": None, "gom_weight": 0.08, "summary": "No weight."},
    )
    assert [re.split(r" {2,}", line) for line in capsys.readouterr().out.splitlines()[2:]] == [
        ["rank1", "too few photos to estimate", "0.0"],
        ["named_right", "too few photos to estimate", "too few photos to estimate"],
        ["threshold", "0.4", "0.4"],
        ["rerank_weight", "0.0", "0.0"],
        ["gom_weight", "-", "0.08"],
        ["Before: Untested."],
        ["After: No weight."],
    ]
