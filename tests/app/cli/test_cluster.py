import json
from pathlib import Path

import pytest
from PIL import Image

from faceroll.cli.cluster.importable_directory import _link_photo
from tests.models import require_models_directory
from tests.photos import read_orl_image
from tests.pictures import create_faceless_image, create_group_image, encode_image, open_orl_image
from tests.service import run_cli


def run_cluster(*arguments, **settings):
    return run_cli("cluster", *arguments, models_dir=require_models_directory(), **settings)


def create_adjacent_portraits(*portraits):
    """Return (person, shot) pairs with no gap, so that a crop of one includes the next."""
    frame = Image.new("RGB", (92 * len(portraits), 112))
    for index, portrait in enumerate(portraits):
        frame.paste(open_orl_image(*portrait), (92 * index, 0))
    return encode_image(frame.resize((2 * frame.width, 2 * frame.height)))


@pytest.fixture(scope="module")
def photo_directory(tmp_path_factory):
    """Person 1 has five faces, person 2 has three, and people 3 and 4 have one each."""
    root = tmp_path_factory.mktemp("photos")
    files = {
        "a/IMG_0001.pgm": read_orl_image(1, 1),
        "b/IMG_0001.pgm": read_orl_image(1, 3),
        "c.pgm": read_orl_image(1, 7),
        "d.pgm": read_orl_image(2, 1),
        "e.pgm": read_orl_image(3, 1),
        "group.png": create_group_image((1, 5, 1.2), (2, 2, 1.6), (4, 1, 2)),
        "tight.png": create_adjacent_portraits((2, 3), (1, 6)),
        "faceless.jpg": create_faceless_image(),
        "\x1b[31mcorrupt.jpg": b"invalid data",
        "notes.txt": b"text",
    }
    for name, content in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(content)
    return root


def test_json_has_one_line_per_face_and_skips_are_reported(photo_directory):
    result = run_cluster(photo_directory, "--json", "--strict")
    assert result.returncode == 5, result.stderr
    faces = [json.loads(line) for line in result.stdout.splitlines()]
    assert {tuple(face) for face in faces} == {("file", "box", "cluster")}
    assert {tuple(face["box"]) for face in faces} == {("x", "y", "width", "height")}
    faces.sort(key=lambda face: (face["file"], face["box"]["x"]))
    assert [face["cluster"] for face in faces] == [1, 1, 1, 2, None, 1, 2, None, 2, 1]
    assert faces[0]["file"] == str(photo_directory / "a/IMG_0001.pgm")
    for text in ("no face found", "faceless.jpg", "not a photo", "Cannot decode", "corrupt.jpg"):
        assert text in result.stderr
    assert "\x1b" not in result.stderr


def test_output_imports_the_clustered_face_of_each_photo(
    photo_directory, live_collection, tmp_path
):
    output_directory = tmp_path / "people"
    result = run_cluster(photo_directory, "--output", output_directory)
    assert result.returncode == 0, result.stderr
    assert "Clusters: 2. Faces: 10, in no cluster: 2. Skipped: 3." in result.stdout
    first, second = sorted(output_directory.iterdir())
    assert {path.name: path.is_symlink() for path in first.iterdir()} == {
        **dict.fromkeys(("IMG_0001.pgm", "IMG_0001 (2).pgm", "c.pgm"), True),
        **dict.fromkeys(("group.face.jpg", "tight.face.jpg"), False),
    }
    report = json.loads(live_collection.run_cli("import", output_directory, "--json").stdout)
    assert (report["people"], report["added"], report["skipped"]) == (2, 8, 0)
    for person, directory in ((1, first), (2, second)):
        assert live_collection.identify_name(read_orl_image(person, 9)) == directory.name
    assert live_collection.identify_name(read_orl_image(4, 1)) is None
    notes = [note for photo in report["photos"] for note in photo["notes"]]
    assert not [note for note in notes if "like" in note]


def test_same_face_twice_in_one_photo_is_not_a_cluster(tmp_path):
    (tmp_path / "twins.png").write_bytes(create_group_image((1, 1, 1.5), (1, 1, 1.5)))
    result = run_cluster(tmp_path)
    assert "Clusters: 0. Faces: 2, in no cluster: 2." in result.stdout, result.stderr


@pytest.mark.parametrize("name", ["a", "c.pgm"])
def test_existing_output_is_rejected(photo_directory, name):
    paths = sorted(photo_directory.rglob("*"))
    result = run_cluster(photo_directory, "--output", photo_directory / name)
    assert result.returncode == 2 and "new or empty directory" in result.stderr
    assert sorted(photo_directory.rglob("*")) == paths


def test_missing_models_and_no_faces_are_reported(tmp_path):
    (tmp_path / "large.jpg").write_bytes(bytes(2**21))
    result = run_cli("cluster", tmp_path, models_dir=tmp_path, max_photo_megabytes=1)
    assert result.returncode == 1
    for text in ("classic", "faceroll models fetch", "MAX_PHOTO_MEGABYTES is 1", "found no faces"):
        assert text in result.stderr


def test_photo_is_copied_where_symbolic_links_are_unsupported(tmp_path, monkeypatch):
    def reject_symlink(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "symlink_to", reject_symlink)
    (tmp_path / "photo.jpg").write_bytes(b"new")
    (directory := tmp_path / "person").mkdir()
    (directory / "photo.jpg").write_bytes(b"existing")
    _link_photo(tmp_path / "photo.jpg", directory)
    contents = {path.name: path.read_bytes() for path in directory.iterdir()}
    assert contents == {"photo.jpg": b"existing", "photo (2).jpg": b"new"}
