import os
import subprocess
import sys

import pytest

from faceroll.transfer.directories import list_photos


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def list_relative_paths(root):
    photos, skipped = list_photos(root)
    return (
        {str(path.relative_to(root)): name for name, path in photos},
        {str(path.relative_to(root)): reason for path, reason in skipped},
    )


def test_nested_and_top_level_photos_share_one_name_spelling(tmp_path):
    people = {
        "Rene\u0301e/1.JPG": "Renée",
        "Rene\u0301e/2019/trip/2.HeIc": "Renée",
        "renée/3.png": "Renée",
        "renée.jpeg": "Renée",
        "Dr. Who.webp": "Dr. Who",
        "J. Smith Jr./a.pgm": "J. Smith Jr.",
    }
    create_files(tmp_path, *people)
    assert list_relative_paths(tmp_path) == (people, {})


def test_ignored_files_and_invalid_names_are_reported(tmp_path):
    ignored_files = [".DS_Store", "Ada/._1.jpg", "Ada/THUMBS.DB"]
    create_files(
        tmp_path, "Ada/1.jpg", "Ada/a.txt", "__MACOSX/Ada/1.jpg", "a\tb/1.jpg", *ignored_files
    )
    create_files(tmp_path, os.fsdecode(b"caf\xe9/1.jpg"))
    os.mkfifo(tmp_path / "Ada/pipe.jpg")
    assert list_relative_paths(tmp_path) == (
        {"Ada/1.jpg": "Ada"},
        dict.fromkeys([*ignored_files, "__MACOSX"], "a hidden or system file")
        | dict.fromkeys(["Ada/a.txt", "Ada/pipe.jpg"], "not a photo")
        | dict.fromkeys(["a\tb/1.jpg", "caf\udce9/1.jpg"], "the person's name is invalid"),
    )


def test_symlinks_are_followed_without_cycles(tmp_path):
    create_files(tmp_path, "faces/Ada/1.jpg", "elsewhere/2.jpg")
    root = tmp_path / "faces"
    links = {"Bo": "../elsewhere", "Ada/up": "..", "Ada/top": "../..", "Ada/again.jpg": "1.jpg"}
    for link, target in {**links, "Ada/gone.jpg": "nothing", "Ada/self.jpg": "self.jpg"}.items():
        (root / link).symlink_to(target)
    photos, skipped = list_relative_paths(root)
    assert photos == {"Ada/1.jpg": "Ada", "Bo/2.jpg": "Bo"}
    assert skipped.pop("Ada/gone.jpg") == "a broken link"
    assert set(skipped) == {"Ada/up", "Ada/top", "Ada/again.jpg", "Ada/self.jpg"}


def test_symlink_to_another_person_is_skipped(tmp_path):
    create_files(tmp_path, "Ada/1.jpg", "Bo/2.jpg", ".store/3.jpg")
    for link, target in {"Ada/husband": "../Bo", "Ada/3.jpg": "../.store/3.jpg"}.items():
        (tmp_path / link).symlink_to(target)
    assert list_relative_paths(tmp_path)[0] == {
        "Ada/1.jpg": "Ada",
        "Ada/3.jpg": "Ada",
        "Bo/2.jpg": "Bo",
    }


def test_camera_and_system_file_names_are_not_people(tmp_path):
    people = dict.fromkeys(["Ada - Copy.jpg", "Ada - Copy (2).jpg", "Ada copy 2.jpg"], "Ada")
    people |= {"20240101.jpg": "20240101", "Winston.jpg": "Winston"}
    create_files(tmp_path, *people, "#recycle/Bo/1.jpg", "#snapshot/1/Ada/1.jpg", "@Recycle/1.jpg")
    create_files(tmp_path, "20240101_123456.jpg", "WhatsApp Image 2024-01-01 at 10.00.00 (1).jpeg")
    create_files(tmp_path, "2024-01-01 12.34.56.jpg", "IMG_1234.JPG", "Screen Shot 2024-01-01.png")
    assert list_relative_paths(tmp_path)[0] == people


def test_missing_root_raises(tmp_path):
    with pytest.raises(FileNotFoundError):
        list_photos(tmp_path / "nothing")


def test_importing_directories_and_cli_does_not_load_numpy():
    script = (
        "import sys, faceroll.transfer.directories, faceroll.cli.main; "
        "sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
