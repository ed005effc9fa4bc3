import base64

import pytest
from PIL import ExifTags, Image

from faceroll_core.pipeline import FacePipeline
from tests.photos import read_orl_image
from tests.pictures import create_faceless_image, create_group_image, encode_image, open_orl_image
from tests.service import parse_problem


def test_the_enrolled_are_named_from_other_photos_and_impostors_are_not(populated_collection):
    names = {
        (p, shot): populated_collection.identify_name(read_orl_image(p, shot))
        for p in range(1, 41)
        for shot in (6, 8, 10)
    }
    enrolled = [(name, f"p{person}") for (person, _), name in names.items() if person <= 12]
    assert sum(name == right for name, right in enrolled) >= 0.75 * len(enrolled)
    assert all(name in (None, right) for name, right in enrolled)
    assert sum(name is not None for (person, _), name in names.items() if person > 12) <= 1


def test_candidates_are_distinct_people_best_first(populated_collection):
    response = populated_collection.post_images(
        "/v1/identify", read_orl_image(5, 7), top_k="10"
    ).json()
    [face] = response["faces"]
    scores = [candidate["score"] for candidate in face["candidates"]]
    assert len({candidate["person"]["id"] for candidate in face["candidates"]}) == 10
    assert scores == sorted(scores, reverse=True)
    assert 1 >= scores[0] >= response["threshold"] > scores[-1] >= 0
    assert len(populated_collection.identify_faces(read_orl_image(5, 7))[0]["candidates"]) == 3


def test_every_face_is_answered_largest_first(populated_collection):
    faces = populated_collection.identify_faces(
        create_group_image((2, 1, 1.4), (30, 1, 1.8), (5, 1, 2.3))
    )
    assert [face["person"] and face["person"]["name"] for face in faces] == ["p5", None, "p2"]
    assert [face["box"]["x"] // 260 for face in faces] == [2, 1, 0]


def test_one_person_is_not_named_twice_in_a_photo(populated_collection):
    faces = populated_collection.identify_faces(create_group_image((5, 1, 2), (5, 2, 2)))
    assert sorted(face["decision"] for face in faces) == ["match", "uncertain"]


def test_no_face_is_an_empty_list(populated_collection):
    assert populated_collection.identify_faces(create_faceless_image()) == []


def test_boxes_are_in_the_photo_as_a_viewer_shows_it(populated_collection):
    upright = Image.new("RGB", (400, 250), (70, 70, 70))
    upright.paste(open_orl_image(5, 1).resize((138, 168)), (230, 40))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    photo = encode_image(
        upright.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif, quality=95
    )
    response = populated_collection.post_images("/v1/identify", photo).json()
    box = response["faces"][0]["box"]
    assert response["image"] == {"width": 400, "height": 250}
    nose = 273, 150
    assert abs(box["x"] + box["width"] / 2 - nose[0]) < 10
    assert abs(box["y"] + box["height"] / 2 - nose[1]) < 25
    assert response["faces"][0]["person"]["name"] == "p5"


def test_a_stricter_rate_raises_the_threshold(populated_collection):
    default = populated_collection.post_images("/v1/identify", read_orl_image(5, 7)).json()
    strict = populated_collection.post_images(
        "/v1/identify", read_orl_image(5, 7), false_match_rate="1e-8"
    ).json()
    assert strict["threshold"] > default["threshold"]


ENCODED = base64.b64encode(read_orl_image(5, 7)).decode()


@pytest.mark.parametrize(
    "body",
    [
        {"json": {"image": ENCODED}},
        {"json": {"image": [f"data:image/png;base64,{ENCODED}"]}},
        {"json": {"image": base64.encodebytes(read_orl_image(5, 7)).decode()}},
        {"json": {"image": base64.urlsafe_b64encode(read_orl_image(5, 7)).decode().rstrip("=")}},
        {"content": read_orl_image(5, 7), "headers": {"Content-Type": "image/jpeg"}},
        {"files": {"image": ("notes.txt", read_orl_image(5, 7), "text/plain")}},
    ],
    ids=["base64", "data URL", "wrapped", "URL-safe", "raw", "misnamed file"],
)
def test_every_way_of_sending_a_photo_gives_the_same_answer(populated_collection, body):
    assert populated_collection("POST", "/v1/identify", **body).json()[
        "faces"
    ] == populated_collection.identify_faces(read_orl_image(5, 7))


MULTIPART = {"Content-Type": "multipart/form-data; boundary=x"}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({}, (415, "unsupported_media_type")),
        ({"json": {}}, (422, "invalid_request")),
        ({"json": [1]}, (422, "invalid_request")),
        ({"json": {"image": 7}}, (422, "invalid_request")),
        ({"json": {"image": "https://example.org/a.jpg"}}, (415, "unreadable_image")),
        ({"json": {"image": "é"}}, (415, "unreadable_image")),
        ({"json": {"image": ENCODED, "top_k": 11}}, (422, "invalid_request")),
        ({"json": {"image": [ENCODED, ENCODED]}}, (422, "invalid_request")),
        ({"files": {"file": read_orl_image(5, 7)}}, (422, "invalid_request")),
        ({"content": b"--x\r\n\r\nhalf", "headers": MULTIPART}, (400, "bad_request")),
        ({"content": b"no boundary", "headers": MULTIPART}, (400, "bad_request")),
    ],
)
def test_a_malformed_request_says_why(populated_collection, body, expected):
    assert parse_problem(populated_collection("POST", "/v1/identify", **body)) == expected


def test_verify_against_a_name(populated_collection):
    right = populated_collection.post_images("/v1/verify", read_orl_image(5, 7), person="P5").json()
    assert right["decision"] == "match"
    assert right["score"] == pytest.approx(
        populated_collection.identify_faces(read_orl_image(5, 7))[0]["candidates"][0]["score"]
    )
    assert (
        populated_collection.post_images("/v1/verify", read_orl_image(5, 7), person="p6").json()[
            "decision"
        ]
        == "unknown"
    )
    assert parse_problem(
        populated_collection.post_images("/v1/verify", read_orl_image(5, 7), person="?")
    ) == (404, "person_not_found")


def test_verify_against_a_second_photo(api):
    def verify(image, reference):
        return api("POST", "/v1/verify", files={"image": image, "reference": reference})

    assert verify(read_orl_image(5, 1), read_orl_image(5, 2)).json()["decision"] == "match"
    assert verify(read_orl_image(5, 1), read_orl_image(6, 2)).json()["decision"] == "unknown"
    assert parse_problem(verify(read_orl_image(5, 1), create_faceless_image())) == (422, "no_face")
    assert verify(read_orl_image(5, 1), create_faceless_image()).json()["field"] == "reference"


def test_only_a_probe_that_may_be_stored_needs_its_auxiliary_dimensions(api, monkeypatch):
    api.enroll_many([1], shots=[1])
    flags, extract_features = [], FacePipeline.extract_features

    def record_flag(*arguments, primary_only=False):
        flags.append(primary_only)
        return extract_features(*arguments, primary_only=primary_only)

    monkeypatch.setattr(FacePipeline, "extract_features", record_flag)
    [unrecorded] = api.identify_faces(read_orl_image(1, 3))
    [recorded] = api.identify_faces(read_orl_image(1, 3), source="door")
    assert flags == [True, False]
    assert unrecorded["candidates"][0]["score"] == recorded["candidates"][0]["score"] > 0
