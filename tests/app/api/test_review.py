import pytest
from PIL import ImageFilter

from tests.photos import read_orl_image
from tests.pictures import create_faceless_image, encode_image, open_orl_image
from tests.service import parse_problem


def list_findings(api):
    return [
        (item["kind"], item["person"]["name"], item["suggested"] and item["suggested"]["name"])
        for item in api.get("/v1/review")["items"]
    ]


def test_a_clean_or_empty_gallery_has_no_findings(api, populated_collection):
    assert list_findings(populated_collection) == list_findings(api) == []
    api.enroll(1, [1])
    assert list_findings(api) == []


def test_wrong_names_come_first_and_each_fix_clears_its_finding(api):
    people = {n: enrollment["person"] for n, enrollment in api.enroll_many(range(1, 9)).items()}
    wrong = api.enroll(2, [7], name="p5")["samples"][0]["id"]
    duplicate = api.enroll(6, [7, 8], name="Six", metadata='{"badge": 6}')["person"]
    api.enroll(30, [1], name="p7")
    api.wait_until_idle()
    assert list_findings(api) == [
        ("mislabelled", "p5", "p2"),
        ("same_person", "Six", "p6"),
        ("outlier", "p7", None),
    ]
    first = api.get("/v1/review", limit=1)
    assert (first["items"][0]["sample_id"], first["total"]) == (wrong, 3)

    moved = api("PATCH", f"/v1/samples/{wrong}", json={"person_id": people[2]["id"]})
    assert moved.json()["person"]["name"] == api.identify_name(read_orl_image(2, 7)) == "p2"
    assert api.get("/v1/review", cursor=first["next"])["items"][0]["kind"] == "same_person"
    merged = api(
        "POST", f"/v1/people/{duplicate['id']}/merge", json={"into": people[6]["id"]}
    ).json()
    assert (merged["sample_count"], merged["metadata"]) == (7, {"badge": 6})
    assert api.identify_name(read_orl_image(6, 8)) == "p6"
    assert parse_problem(api("GET", f"/v1/people/{duplicate['id']}")) == (404, "person_not_found")
    assert list_findings(api) == [("outlier", "p7", None)]


def test_a_dismissed_finding_stays_dismissed(api):
    api.enroll_many(range(1, 7))
    api.enroll(2, [7], name="p5")
    api.enroll(6, [7], name="Six")
    blurred = encode_image(open_orl_image(20, 1).filter(ImageFilter.GaussianBlur(5)), "PNG")
    api.post_images("/v1/enroll", blurred, person="Blur", face="whole").raise_for_status()
    listed = api.get("/v1/review")["items"]
    assert [item["kind"] for item in listed] == ["mislabelled", "same_person", "poor_photo"]
    assert "blurred" in listed[2]["advice"]
    for item in listed * 2:
        assert api("POST", f"/v1/review/{item['id']}/dismiss").status_code == 204
    api.enroll(6, [8, 9, 10, 6], name="Six")
    api.retrain()
    assert list_findings(api) == []
    assert parse_problem(api("POST", "/v1/review/odd.1/dismiss")) == (404, "finding_not_found")


def test_a_photo_misfiled_under_a_person_with_one_other_is_moved_and_not_merged(api):
    api.enroll(1, [1, 2, 3])
    api.enroll(2, [1])
    sample_id = api.enroll(1, [4], name="p2")["samples"][0]["id"]
    api.wait_until_idle()
    assert list_findings(api) == [("mislabelled", "p2", "p1")]
    assert api.get("/v1/review")["items"][0]["sample_id"] == sample_id


def test_eight_people_under_four_names_each_are_merged_in_either_direction(api):
    for person in range(1, 9):
        for shot in range(1, 5):
            api.enroll(person, [shot], name=f"p{person}.{shot}")
    api.wait_until_idle()
    all_findings = api.get("/v1/review")["items"]
    page = api.get("/v1/review", limit=1)
    paged_findings = page["items"]
    while page["next"]:
        page = api.get("/v1/review", limit=1, cursor=page["next"])
        paged_findings += page["items"]
    assert paged_findings == all_findings

    while findings := api.get("/v1/review")["items"]:
        assert findings[0]["kind"] == "same_person"
        pair = findings[0]["person"], findings[0]["suggested"]
        target, source = sorted(pair, key=lambda person: person["name"])
        assert target["name"][:2] == source["name"][:2]
        path = f"/v1/people/{source['id']}/merge"
        api("POST", path, json={"into": target["id"]}).raise_for_status()
    people = [(item["name"], item["sample_count"]) for item in api.get("/v1/people")["items"]]
    assert people == [(f"p{person}.1", 4) for person in range(1, 9)]


@pytest.mark.parametrize("resolution", ["delete", "dismiss", "dismiss both as outliers"])
def test_one_right_and_one_wrong_photo_are_a_conflict(api, resolution):
    api.enroll_many([1, 2])
    older_id = api.enroll(7, [1])["samples"][0]["id"]
    newer_id = api.enroll(30, [1], name="p7")["samples"][0]["id"]
    api.wait_until_idle()
    assert list_findings(api) == [("conflict", "p7", None)]
    [finding] = api.get("/v1/review")["items"]
    assert (finding["sample_id"], finding["other_sample_id"]) == (newer_id, older_id)
    incomplete_path = f"/v1/review/conflict.{newer_id}/dismiss"
    assert parse_problem(api("POST", incomplete_path)) == (404, "finding_not_found")

    if resolution == "delete":
        api("DELETE", f"/v1/samples/{older_id}").raise_for_status()
    elif resolution == "dismiss":
        api("POST", f"/v1/review/{finding['id']}/dismiss").raise_for_status()
    else:  # the ids under which earlier releases listed these two samples
        for sample_id in (older_id, newer_id):
            assert list_findings(api) == [("conflict", "p7", None)]
            api("POST", f"/v1/review/outlier.{sample_id}/dismiss").raise_for_status()
    assert list_findings(api) == []


def test_non_faces_enrolled_as_whole_images_are_listed_and_never_merged(api):
    api.enroll(1, [1])
    api.enroll(2, [1, 2], face="whole")
    names = ["p1", "Texture", "Same texture"]
    for index, name in enumerate(names):
        image = create_faceless_image() + bytes(index)  # the padding changes the source hash
        api.post_images("/v1/enroll", image, person=name, face="whole").raise_for_status()
    api.wait_until_idle()
    assert sorted(list_findings(api)) == [("no_face", name, None) for name in sorted(names)]
    [finding] = (item for item in api.get("/v1/review")["items"] if item["person"]["name"] == "p1")
    api("POST", f"/v1/review/{finding['id']}/dismiss").raise_for_status()
    assert ("no_face", "p1", None) not in list_findings(api)


def test_merge_and_move_stay_in_their_collection(api, populated_collection):
    own, other = api.enroll(1, [1]), populated_collection.enrollments[1]["person"]["id"]
    merge, sample = f"/v1/people/{own['person']['id']}/merge", own["samples"][0]["id"]
    assert parse_problem(api("POST", merge, json={"into": other})) == (404, "person_not_found")
    assert parse_problem(api("POST", merge, json={"into": own["person"]["id"]}))[0] == 422
    assert parse_problem(api("PATCH", f"/v1/samples/{sample}", json={"person_id": other}))[0] == 404


def test_the_map_pages_through_every_sample(populated_collection):
    first = populated_collection.get("/v1/map", limit=40)
    rest = populated_collection.get("/v1/map", cursor=first["next"])
    points = first["items"] + rest["items"]
    assert len({point["sample_id"] for point in points}) == first["total"] == 60
    sample = populated_collection.get(f"/v1/samples/{points[7]['sample_id']}")
    assert sample["manifold"] == [points[7]["x"], points[7]["y"]]
    assert sample["person"] == points[7]["person"]


@pytest.mark.parametrize("method", ["giltsa", "it2flda", "f2dlda"])
def test_each_method_serves_a_collection(api, method):
    assert api.retrain(method=method)["state"] == "done"
    enrollments = api.enroll_many(range(1, 8), shots=(1, 2, 3, 4))
    job = api.retrain(method=method.upper())
    assert job["report"]["after"]["settings"]["method"] == api.get("/v1/model")["method"] == method
    api.enroll(9)
    api("DELETE", f"/v1/people/{enrollments[1]['person']['id']}")
    expected = [None, "p2", "p9", None]
    assert [api.identify_name(read_orl_image(person, 1)) for person in (1, 2, 9, 30)] == expected
    assert api.wait_until_idle()["method"] == method
    assert [api.identify_name(read_orl_image(person, 1)) for person in (1, 2, 9, 30)] == expected
