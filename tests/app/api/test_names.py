"""Names that look the same are one person, and people who were stored apart stay apart."""

import random
import uuid

import pytest

from faceroll.names import build_match_key, build_search_key, casefold_name
from tests.photos import read_orl_image
from tests.service import parse_problem

SAME_NAMES = [
    ("O'Neil", "O\u2019Neil"),
    ("O'Neil", "O\u00b4Neil"),
    ("Ada", "A\u200bda\u200f"),
    ("Ada Lo", "\u202aAda\u00a0 Lo\u202c"),
    ("I\u015f\u0131l", "I\u015eIL"),
    ("\u0130pek", "ipek"),
    ("Νίκος", "ΝΙΚΟΣ"),
    ("Anne-Marie", "Anne\u2011Marie"),
    ("Ken", "\uff2b\uff45\uff4e"),
]


def import_person(api, name):
    person = {"id": str(uuid.uuid4()), "created_at": "2026-01-01T00:00:00Z", "name": name}
    body = {"person": person, "samples": []}
    return api("POST", "/v1/import", json=body).raise_for_status().json()["person"]["id"]


@pytest.mark.parametrize(("first", "second"), SAME_NAMES)
def test_spellings_have_one_key(first, second):
    assert build_match_key(first) == build_match_key(second)


@pytest.mark.parametrize(("first", "second"), [("Muller", "Müller"), ("Lê", "Lệ"), ("か", "が")])
def test_accents_distinguish_names(first, second):
    assert build_match_key(first) != build_match_key(second)


def test_names_that_fold_equally_have_equal_keys():
    rng = random.Random(0)
    alphabet = "aAßẞİıIiςΣσάΐǅ'’ \u0301\u0307\u200b\u0345ﬁ李Ł"
    for _ in range(2000):
        name = "".join(rng.choices(alphabet, k=rng.randint(1, 6)))
        assert build_match_key(casefold_name(name)) == build_match_key(name), ascii(name)
        assert build_search_key(casefold_name(name)) == build_search_key(name), ascii(name)


def test_another_spelling_enrolls_the_same_person(api):
    first = api.enroll(1, [1], name="I\u015f\u0131l O'Neil")
    second = api.enroll(1, [2], name="I\u015eIL O\u2019NEIL\u200e")
    assert (second["person"], second["new_person"]) == (first["person"], False)


@pytest.mark.parametrize("name", ["\u200b", "\u3164 \u200f", "\u2800"])
def test_an_invisible_name_is_refused(api, name):
    response = api.post_images("/v1/enroll", read_orl_image(1, 1), person=name)
    assert parse_problem(response) == (422, "invalid_name")


def test_search_ignores_accents(api):
    names = {"nunez": "Núñez", "MULLER": "Müller", "lukasz": "Łukasz", "李": "李明", "li": "Li"}
    for name in names.values():
        import_person(api, name)
    for search, expected_name in names.items():
        assert [p["name"] for p in api.get("/v1/people", q=search)["items"]] == [expected_name]


def test_people_stored_apart_stay_apart_and_reachable(api):
    ids = {name: import_person(api, name) for name in ("O'Neil", "O\u2019Neil", "\u200b")}
    assert api.get("/v1/people")["total"] == 3
    assert api.enroll(1, [1], name="o'neil")["person"]["id"] == ids["O'Neil"]
    assert api.enroll(2, [1], name="o\u2019neil")["person"]["id"] == ids["O\u2019Neil"]
    response = api.post_images("/v1/enroll", read_orl_image(1, 2), person="O`Neil")
    assert parse_problem(response) == (409, "ambiguous_name")
    assert len(response.json()["people"]) == 2

    def rename(old_name, name):
        return api("PATCH", f"/v1/people/{ids[old_name]}", json={"name": name})

    assert rename("O'Neil", "O'NEIL").is_success
    assert parse_problem(rename("O'Neil", "O\u2019Neil")) == (409, "name_taken")
    assert parse_problem(rename("\u200b", "O`Neil")) == (409, "name_taken")
