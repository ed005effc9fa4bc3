import json
import re

from PIL import ImageFilter

from tests.photos import read_orl_image
from tests.pictures import create_faceless_image, create_group_image, open_orl_image


def test_detect_prints_a_line_per_face_or_json(live_collection, tmp_path):
    (tmp_path / "a.png").write_bytes(create_group_image((1, 1, 2), (2, 1, 1.5)))
    (tmp_path / "b.jpg").write_bytes(create_faceless_image())
    (tmp_path / "c.jpg").write_text("text")
    result = live_collection.run_cli("detect", tmp_path, "--strict")
    face = (
        r"\S+a.png: \d+x\d+\+\d+\+\d+, confidence \S+, yaw \S+, pitch \S+, roll \S+, quality .+\n"
    )
    assert re.fullmatch(rf"({face}){{2}}\S+b.jpg: no face\n\S+c.jpg: skipped.+\n", result.stdout)
    assert result.returncode == 5
    result = live_collection.run_cli("detect", tmp_path / "a.png", "--json", "--embedding")
    response = json.loads(result.stdout)
    assert response.keys() == {"file", "image", "faces", "fingerprint", "notice"}
    assert [bool(face["embedding"]) for face in response["faces"]] == [True, True]


def test_identify_prints_the_advice_of_an_unmatched_face(live_collection, tmp_path):
    image = open_orl_image(1, 1).resize((184, 224))
    image.filter(ImageFilter.GaussianBlur(6)).save(tmp_path / "a.png")
    image.save(tmp_path / "b.png")
    lines = live_collection.run_cli("identify", tmp_path).stdout.splitlines()
    assert [line.partition(": ")[2] for line in lines] == ["unknown (blurred)", "unknown"]


def test_external_ids_distinguish_people_who_share_a_name(live_collection, tmp_path):
    run, photo = live_collection.run_cli, tmp_path / "maria.pgm"
    live_collection.enroll(2, shots=[1], name="Maria", external_id="7")
    photo.write_bytes(read_orl_image(1, 1))
    options = "--external-id", "007", "--consent", "2027-01-02", "--expires", "2999-01-01"
    assert run("enroll", "Maria", photo, *options).returncode == 0
    [person] = live_collection.get("/v1/people", external_id="007")["items"]
    assert person["consent"]["given_at"] == "2027-01-02T00:00:00Z"
    assert person["expires_at"] == "2999-01-01T00:00:00Z"
    assert run("verify", photo, "--external-id", "007").stdout.startswith("match")
    assert run("verify", photo, "--external-id", "7").stdout.startswith("unknown")
    run("export", tmp_path / "staff.zip")
    assert run("import", tmp_path / "staff.zip").stdout.startswith("People: 2.")
