import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps

from tests.models import require_models_directory
from tests.photos import read_orl_image, require_shared_path
from tests.pictures import create_faceless_image, create_group_image, encode_image, open_orl_image
from tests.service import ApiClient, parse_problem

PHOTO = ImageOps.expand(open_orl_image(1, 1).resize((184, 224)), 60, (70, 70, 70))


def detect(api, data, **fields):
    return api.post_images("/v1/detect", data, **fields).raise_for_status().json()


def detect_pose(api, image):
    return detect(api, encode_image(image))["faces"][0]["pose"]


def test_faces_are_described_largest_first_as_identify_describes_them(api):
    data = create_group_image((1, 1, 1.2), (2, 1, 2))
    response = detect(api, data)
    assert response.keys() == {"image", "faces", "notice"}
    assert response["image"] == {"width": 520, "height": 320}
    assert [face["box"]["x"] // 260 for face in response["faces"]] == [1, 0]
    for face, identified in zip(response["faces"], api.identify_faces(data), strict=True):
        assert face.keys() == {"box", "confidence", "landmarks", "pose", "quality", "liveness"}
        assert all(face[field] == identified[field] for field in ("box", "landmarks", "quality"))
        assert 0 < face["confidence"] <= 1
        box = face["box"]
        offsets = np.array(face["landmarks"]) - (box["x"], box["y"])
        assert offsets.shape == (5, 2)
        assert ((offsets > 0) & (offsets < (box["width"], box["height"]))).all()


def test_a_photo_may_exceed_the_limit_of_json_bodies(api):
    data = encode_image(PHOTO.convert("RGB").resize((760, 860)), "BMP")
    assert len(data) > 2**20
    assert len(detect(api, data)["faces"]) == 1


def test_identify_advises_on_a_poor_view_but_not_on_a_stranger(api):
    for image, advice in ((PHOTO, []), (PHOTO.filter(ImageFilter.GaussianBlur(6)), ["blurred"])):
        [face] = api.identify_faces(encode_image(image))
        assert (face["decision"], face["quality"]["advice"]) == ("unknown", advice)


def test_embeddings_are_unit_vectors_that_separate_people(api):
    responses = [
        detect(api, read_orl_image(*photo), embedding="true") for photo in ((1, 1), (1, 3), (2, 1))
    ]
    [fingerprint] = {response["fingerprint"] for response in responses}
    embeddings = np.array([response["faces"][0]["embedding"] for response in responses])
    own, genuine, impostor = embeddings @ embeddings[0]
    assert own == pytest.approx(1, abs=1e-3)
    assert genuine > impostor + 0.1
    empty = detect(api, create_faceless_image(), embedding="true")
    assert (empty["faces"], empty["fingerprint"]) == ([], fingerprint)


@pytest.mark.parametrize(("role", "status"), [("identify", 403), ("enroll", 200)])
def test_embeddings_require_the_enroll_role(api, role, status):
    key = api("POST", "/v1/admin/keys", json={"role": role}).json()["key"]
    client, data = ApiClient(api.http, api.collection, key), read_orl_image(1, 1)
    assert detect(client, data)["faces"]
    assert client.post_images("/v1/detect", data, embedding="true").status_code == status


def test_invalid_requests_are_rejected(api):
    assert parse_problem(api.post_images("/v1/detect", b"text")) == (415, "unreadable_image")
    response = api.post_images("/v1/detect", read_orl_image(1, 1), embedding="perhaps")
    assert parse_problem(response) == (422, "invalid_request")


@pytest.mark.parametrize("angle", [-20, 20, 90])
def test_clockwise_rotation_adds_to_roll_only(api, angle):
    require_models_directory()
    upright = detect_pose(api, PHOTO)
    expected = upright | {"roll": upright["roll"] + angle}
    assert detect_pose(api, PHOTO.rotate(-angle)) == pytest.approx(expected, abs=7)


def test_yaw_is_positive_toward_the_right_of_the_image(api):
    right_profile = Image.open(require_shared_path("data/umist/s05/05.pgm"))
    assert detect_pose(api, right_profile)["yaw"] > 35
    assert detect_pose(api, ImageOps.mirror(right_profile))["yaw"] < -35
    assert abs(detect_pose(api, PHOTO)["yaw"]) < 12
