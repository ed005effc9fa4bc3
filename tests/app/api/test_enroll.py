import io
import unicodedata

import pytest
from PIL import Image, ImageFilter

from tests.photos import read_orl_image
from tests.pictures import create_faceless_image, create_group_image, encode_image, open_orl_image
from tests.service import parse_problem


def count_people_and_samples(api):
    model = api.get("/v1/model")
    return model["people"], model["samples"]


def test_the_first_person_is_recognised_from_the_next_request(api):
    assert api.identify_faces(read_orl_image(5, 2))[0]["candidates"] == []
    enrollment = api.enroll(5, [1], name="Ada")
    assert enrollment["new_person"]
    assert enrollment["samples"][0]["manifold"] is None
    assert api.identify_name(read_orl_image(5, 2)) == "Ada"
    assert api.identify_name(read_orl_image(6, 2)) is None


def test_the_same_photo_again_returns_the_same_sample(api):
    first, again = api.enroll(1, [1]), api.enroll(1, [1, 2, 2])
    assert [sample["duplicate"] for sample in again["samples"]] == [True, False, True]
    assert again["samples"][0]["id"] == first["samples"][0]["id"]
    assert count_people_and_samples(api) == (1, 2)


def test_a_face_cannot_be_enrolled_under_two_names(api):
    api.enroll(1, [1])
    response = api.post_images(
        "/v1/enroll", read_orl_image(1, 2), read_orl_image(1, 1), person="Other"
    )
    assert parse_problem(response) == (409, "already_enrolled")
    assert response.json()["photo"] == 1
    assert count_people_and_samples(api) == (1, 1)


def test_a_name_is_the_same_in_any_case_or_unicode_form(api):
    first = api.enroll(1, [1], name="  Zoë Straße ")
    again = api.enroll(1, [2], name=unicodedata.normalize("NFD", "ZOË STRASSE"))
    assert again["person"] == first["person"]
    assert (again["person"]["name"], again["new_person"]) == ("Zoë Straße", False)


def test_photos_can_be_added_by_id_and_new_refuses_a_known_name(api):
    person = api.enroll(1, [1])["person"]
    assert (
        api.post_images("/v1/enroll", read_orl_image(1, 2), person_id=person["id"]).json()["person"]
        == person
    )
    assert parse_problem(
        api.post_images("/v1/enroll", read_orl_image(1, 3), person="P1", new="true")
    ) == (
        409,
        "name_taken",
    )
    assert parse_problem(api.post_images("/v1/enroll", read_orl_image(1, 3), person_id="x")) == (
        404,
        "person_not_found",
    )
    assert count_people_and_samples(api) == (1, 2)


def test_metadata_comes_back_with_a_match(api):
    api.enroll(1, [1], metadata='{"badge": 7}')
    api.enroll(1, [2])
    assert api.identify_faces(read_orl_image(1, 1))[0]["person"]["metadata"] == {"badge": 7}


def test_several_faces_need_a_choice(api):
    photo = create_group_image((1, 1, 1.3), (2, 1, 1.6), (3, 1, 2.2))
    refused = api.post_images("/v1/enroll", photo, person="who")
    assert parse_problem(refused) == (422, "several_faces")
    assert len(refused.json()["boxes"]) == 3
    for name, face in (("p3", "largest"), ("p2", "Center"), ("p1", "2")):
        assert api.post_images("/v1/enroll", photo, person=name, face=face).status_code == 201
    assert [api.identify_name(read_orl_image(person, 1)) for person in (1, 2, 3)] == [
        "p1",
        "p2",
        "p3",
    ]
    assert parse_problem(api.post_images("/v1/enroll", photo, person="who", face="3")) == (
        422,
        "no_face",
    )


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (b"", (415, "unreadable_image")),
        (b"name,photo\n", (415, "unreadable_image")),
        (encode_image(open_orl_image(1, 1), "JPEG")[:1200], (415, "unreadable_image")),
        (create_faceless_image(), (422, "no_face")),
        (b"P5 30000 30000 255 ", (413, "too_large")),
        (bytes(51 * 2**20), (413, "too_large")),
    ],
    ids=["empty", "text", "cut short", "no face", "declares a huge size", "huge"],
)
def test_one_bad_photo_is_named_and_nothing_is_stored(api, image, expected):
    response = api.post_images("/v1/enroll", read_orl_image(1, 1), image, person="Ada")
    assert parse_problem(response) == expected
    assert response.json()["photo"] == 1
    assert count_people_and_samples(api) == (0, 0)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"person": "  "}, (422, "invalid_name")),
        ({"person": "a" * 201}, (422, "invalid_name")),
        ({"person": "a\x00b"}, (422, "invalid_name")),
        ({}, (422, "invalid_request")),
        ({"person": "a", "person_id": "b"}, (422, "invalid_request")),
        ({"person": "a", "face": "-1"}, (422, "invalid_request")),
        ({"person": "a", "metadata": "{badge: 7}"}, (422, "invalid_request")),
        ({"person": "a", "metadata": "[NaN]"}, (422, "invalid_request")),
        ({"person": "a", "metadata": "[" * 99 + "]" * 99}, (422, "invalid_request")),
        ({"person": "a", "metadata": f'"{"x" * 17000}"'}, (413, "too_large")),
    ],
)
def test_bad_fields_are_refused_and_nothing_is_stored(api, fields, expected):
    assert parse_problem(api.post_images("/v1/enroll", read_orl_image(1, 1), **fields)) == expected
    assert count_people_and_samples(api) == (0, 0)


def test_only_a_chip_without_metadata_is_kept(api):
    photo = encode_image(open_orl_image(1, 1).resize((460, 560)), "JPEG", comment="at home")
    sample = api.post_images("/v1/enroll", photo, person="Ada").json()["samples"][0]
    chip = api("GET", f"/v1/samples/{sample['id']}/image")
    assert chip.headers["content-type"] == "image/jpeg"
    assert Image.open(io.BytesIO(chip.content)).size == (192, 192)
    assert b"at home" not in chip.content


@pytest.mark.parametrize(
    ("degrade", "advice"),
    [
        (lambda photo: photo, []),
        (lambda photo: photo.resize((31, 37)), ["too small"]),
        (lambda photo: photo.filter(ImageFilter.GaussianBlur(3)), ["blurred"]),
        (lambda photo: photo.point(lambda level: level // 8), ["too dark"]),
    ],
    ids=["good", "small", "blurred", "dark"],
)
def test_a_poor_photo_is_enrolled_with_advice(api, degrade, advice):
    response = api.post_images(
        "/v1/enroll", encode_image(degrade(open_orl_image(5, 1))), person="Ada"
    ).json()
    quality = response["samples"][0]["quality"]
    assert quality["advice"][:1] == advice
    assert (quality["score"] == 1) == (not advice)


def test_a_face_known_under_another_name_is_reported(api):
    api.enroll(5)
    assert api.enroll(5, [4])["samples"][0]["looks_like"] is None
    assert api.enroll(6, [1])["samples"][0]["looks_like"] is None
    assert api.enroll(5, [7], name="Other")["samples"][0]["looks_like"]["person"]["name"] == "p5"


def test_a_face_unlike_the_persons_others_is_reported(api):
    def list_outlier_flags(*photos):
        samples = api.post_images("/v1/enroll", *photos, person="Ada").json()["samples"]
        return [sample["unlike_person"] for sample in samples]

    assert list_outlier_flags(
        read_orl_image(5, 1), read_orl_image(5, 2), read_orl_image(14, 1)
    ) == [
        False,
        False,
        True,
    ]
    assert list_outlier_flags(read_orl_image(5, 3)) == [False]
    assert list_outlier_flags(read_orl_image(22, 1)) == [True]
    assert not api.enroll(9, [1])["samples"][0]["unlike_person"]


def test_names_that_differ_only_in_their_spaces_are_one_person(api):
    first = api.enroll(1, [1], name="Zoë Ng")["person"]
    assert api.enroll(1, [2], name="zoë\N{NO-BREAK SPACE} ng")["person"] == first
