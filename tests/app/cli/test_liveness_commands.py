import json

import pytest

from faceroll.client.client import Client
from faceroll.transfer.face_comparison import FaceComparer
from tests.app.api.test_events import update_settings
from tests.photos import read_orl_image
from tests.pictures import create_group_image
from tests.service import ADMIN_KEY


def test_an_import_compares_photos_that_liveness_withholds(live_collection, tmp_path):
    person = live_collection.enroll(1)["person"]
    update_settings(live_collection, liveness="require_live")
    paths = [tmp_path / f"{number}.jpg" for number in (1, 2)]
    for number, path in enumerate(paths, 1):
        path.write_bytes(create_group_image((number, 1, 0.6)))  # too small to be judged live
    assert live_collection.identify_name(paths[0].read_bytes()) is None
    with Client(live_collection.url, ADMIN_KEY, collection=live_collection.collection) as client:
        comparer = FaceComparer(client, None)
        assert [comparer.identify_person_ids(path) for path in paths] == [{person["id"]}, set()]
        assert [comparer.matches_person(path, person) for path in paths] == [True, False]
        assert [comparer.matches_photo(path, paths[0]) for path in paths] == [True, False]


def test_calibrate_list_and_delete(live_collection, tmp_path):
    for kind, person in (("live", 1), ("attack", 2)):
        (tmp_path / kind).mkdir()
        for shot in (1, 2, 3):
            (tmp_path / kind / f"{shot}.pgm").write_bytes(read_orl_image(person, shot))
    (tmp_path / "live/4.jpg").write_bytes(b"\x00not a photo")
    options = "--live", tmp_path / "live", "--attack", tmp_path / "attack", "--json"
    process = live_collection.run_cli("liveness", "calibrate", "door", *options)
    if "liveness models are missing" in process.stderr:
        pytest.skip("needs the liveness models")
    result = json.loads(process.stdout)
    assert (result["live_count"], result["attack_count"]) == (3, 3)
    assert result["skipped"] == [{"kind": "live", "index": 3, "reason": "unreadable_image"}]
    assert "4.jpg: unreadable_image" in process.stderr
    assert "door" in live_collection.run_cli("liveness", "list").stdout
    assert live_collection.run_cli("liveness", "delete", "door").returncode == 0
    assert live_collection("GET", "/v1/admin/liveness").json()["total"] == 0
