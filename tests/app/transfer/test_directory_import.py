"""`faceroll import DIR` with similar file names. A photo is (ORL person, shot)."""

import json
import os
import subprocess

import pytest

from faceroll.transfer.directories import list_photos
from tests.models import require_models_directory
from tests.pictures import create_faceless_image, create_group_image, open_orl_image
from tests.service import ADMIN_KEY, COMMAND, build_environment

PHOTOS = {
    "john_smith_2.jpg": (1, 1),
    "John Smith 03.png": (1, 3),
    "john-smith.jpg": (1, 7),
    "John_Smith_0004.jpg": (13, 1),
    "Ada.jpg": (2, 1),
    "Ada (2).jpg": (3, 1),
    "Agent 47.jpg": (4, 1),
    "s1/1.jpg": (5, 1),
    "Bo/1.jpg": (6, 1),
    "bo_2.jpg": (6, 2),
    "E1042.jpg": (7, 1),
    "E1043.jpg": (7, 2),
    "Guest 1.jpg": (8, 1),
    "Guest 1 (2).jpg": (8, 2),
    "Guest 2.jpg": (9, 1),
}
EXPECTED_GALLERY = {
    "John Smith": {"john_smith_2.jpg", "John Smith 03.png", "john-smith.jpg"},
    "John_Smith_0004": {"John_Smith_0004.jpg"},
    "Ada": {"Ada.jpg"},
    "Ada (2)": {"Ada (2).jpg"},
    "Agent 47": {"Agent 47.jpg"},
    "s1": {"1.jpg"},
    "Bo": {"1.jpg", "bo_2.jpg"},
    "E1042": {"E1042.jpg"},
    "E1043": {"E1043.jpg"},
    "Guest 1": {"Guest 1.jpg", "Guest 1 (2).jpg"},
    "Guest 2": {"Guest 2.jpg"},
}
CONFLICTING_PHOTOS = {"Cy_1.jpg": (1, 1), "Cy_2.jpg": (2, 1)}
MERGED_GALLERY = {"Cy": {"Cy_1.jpg", "Cy_2.jpg"}}
SEPARATE_GALLERY = {"Cy_1": {"Cy_1.jpg"}, "Cy_2": {"Cy_2.jpg"}}


@pytest.fixture
def api(live_collection):
    require_models_directory()
    return live_collection


def write_photos(directory, photos):
    for name, photo in photos.items():
        (directory / name).parent.mkdir(exist_ok=True)
        open_orl_image(*photo).save(directory / name)
    return directory


def get_gallery(api):
    people = (api.get(f"/v1/people/{person['id']}") for person in api.get("/v1/people")["items"])
    return {p["name"]: {sample["source_name"] for sample in p["samples"]} for p in people}


def run_import(api, directory, *options):
    result = api.run_cli("import", directory, "--json", *options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("thread_count", [1, 8])
def test_similar_names_are_one_person_only_if_the_faces_agree(api, tmp_path, thread_count):
    result = api.run_cli("import", write_photos(tmp_path, PHOTOS), "--jobs", thread_count)
    assert get_gallery(api) == EXPECTED_GALLERY
    assert result.stdout.startswith(f"People: {len(EXPECTED_GALLERY)}.")
    assert "--on-conflict merge" in result.stderr
    assert "faceroll import FILE --photos DIR" in result.stderr
    report = run_import(api, tmp_path)
    assert (report["duplicate"], get_gallery(api)) == (len(PHOTOS), EXPECTED_GALLERY)


def test_rerun_changes_nothing_in_a_gallery_that_was_named_by_file_name_alone(api, tmp_path):
    for name, path in list_photos(write_photos(tmp_path, PHOTOS)).photos:
        api.post_images("/v1/enroll", path.read_bytes(), person=name).raise_for_status()
    people = api.get("/v1/people")
    assert run_import(api, tmp_path)["duplicate"] == len(PHOTOS)
    assert api.get("/v1/people") == people


def test_later_photos_are_compared_with_the_enrolled_person(api, tmp_path):
    api.enroll(1, shots=[1], name="Ada King", external_id="1")
    api.enroll(2, shots=[1], name="Ada King", external_id="2")
    api.enroll(3, shots=[1], name="Bo")
    write_photos(tmp_path, {"ada_king_2.jpg": (2, 2), "Bo (2).jpg": (4, 1)})
    run_import(api, tmp_path)
    people = api.get("/v1/people")["items"]
    sample_counts = {p["external_id"] or p["name"]: p["sample_count"] for p in people}
    assert sample_counts == {"1": 1, "2": 2, "Bo": 1, "Bo (2)": 1}


def test_rerun_keeps_a_photo_that_was_merged_into_a_numbered_name(api, tmp_path):
    api.enroll(1, shots=[3], name="Cy_1")
    run_import(api, write_photos(tmp_path, CONFLICTING_PHOTOS), "--on-conflict", "merge")
    assert list(get_gallery(api)) == ["Cy_1"]
    assert run_import(api, tmp_path)["duplicate"] == 2


def test_flag_skips_separates_or_merges(api, tmp_path):
    write_photos(tmp_path, CONFLICTING_PHOTOS)
    report = run_import(api, tmp_path, "--on-conflict", "skip")
    assert (report["skipped"], get_gallery(api)) == (2, {})
    report = run_import(api, tmp_path, "--on-conflict", "separate")
    assert get_gallery(api) == SEPARATE_GALLERY
    assert "--on-conflict" not in str(report)
    run_import(api, tmp_path, "--on-conflict", "merge")
    assert get_gallery(api) == MERGED_GALLERY
    assert run_import(api, tmp_path)["duplicate"] == 2


@pytest.mark.parametrize(
    ("answer", "expected"), [("x\n1", MERGED_GALLERY), ("", SEPARATE_GALLERY), ("3", {})]
)
def test_terminal_prompt_decides_a_conflict(api, tmp_path, answer, expected):
    write_photos(tmp_path, CONFLICTING_PHOTOS)
    controller, terminal = os.openpty()
    with os.fdopen(controller, "r+b", buffering=0) as keyboard, os.fdopen(terminal, "rb") as device:
        keyboard.write(f"{answer}\n".encode())
        subprocess.run(
            [*COMMAND, "import", tmp_path, "--collection", api.collection],
            env=build_environment(url=api.url, key=ADMIN_KEY) | {"TERM": "dumb"},
            stdin=device,
            stderr=terminal,
            timeout=120,
            check=True,
        )
        assert b"Cy_2.jpg -> Cy_2" in keyboard.read(4096)
    assert get_gallery(api) == expected
    if expected:
        assert run_import(api, tmp_path)["duplicate"] == 2


def test_unusable_photos_cause_no_conflict_and_face_selects_what_is_compared(api, tmp_path):
    write_photos(tmp_path, {"Cy_1.jpg": (1, 1), "Cy_2.jpg": (1, 3)})
    (tmp_path / "Cy_3.jpg").write_bytes(create_faceless_image())
    (tmp_path / "Cy_4.jpg").write_text("text")
    (tmp_path / "Cy_5.png").write_bytes(create_group_image((2, 1, 2), (1, 7, 1.5), (3, 1, 1.8)))
    report = run_import(api, tmp_path, "--face", "center")
    assert (report["skipped"], "--on-conflict" in str(report)) == (2, False)
    assert get_gallery(api) == {"Cy": {"Cy_1.jpg", "Cy_2.jpg", "Cy_5.png"}}


def test_file_under_several_names_goes_to_the_first(api, tmp_path):
    write_photos(tmp_path, {f"{name}/1.png": (1, 1) for name in "ABCDEFGH"})
    assert run_import(api, tmp_path, "--jobs", 8)["skipped"] == 7
    assert get_gallery(api) == {"A": {"1.png"}}
