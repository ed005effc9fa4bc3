"""Confirming and rejecting events."""

import cv2
import numpy as np
import sqlalchemy as sa

from faceroll.storage.tables import rejections, sample_sources
from tests.app.api.test_events import list_events, see, update_settings
from tests.models import require_models_directory
from tests.photos import read_orl_image
from tests.service import parse_problem, run_app_in_process, wait_until


def confirm(api, event, **body):
    return api("POST", f"/v1/events/{event['id']}/confirm", json=body or None)


def reject(api, event):
    return api("POST", f"/v1/events/{event['id']}/reject")


def count_samples(api):
    return {person["name"]: person["sample_count"] for person in api.get("/v1/people")["items"]}


def count_rows(api, table):
    with api.container.storage.database.read() as connection:
        return connection.execute(sa.select(sa.func.count()).select_from(table)).scalar_one()


def capture_blurred_image(person, shot):
    pixels = cv2.imdecode(np.frombuffer(read_orl_image(person, shot), np.uint8), 0)
    return cv2.imencode(".png", cv2.GaussianBlur(pixels, (0, 0), 2))[1].tobytes()


def test_confirm_enrolls_once_and_reject_reverts_it(api):
    api.enroll(1, [1, 2])
    see(api, 1, 3)
    [event] = list_events(api)
    assert [confirm(api, event).json() for _ in range(2)] == [event, event]
    assert count_samples(api) == {"p1": 3}
    for _ in range(2):
        rejected = reject(api, event).json()
        assert (rejected["person"], rejected["decision"]) == (None, "unknown")
        assert not rejected["has_image"]
    assert count_samples(api) == {"p1": 2}
    assert parse_problem(confirm(api, event)) == (422, "invalid_request")
    assert confirm(api, event, person="p1").json()["person"] == event["person"]
    assert count_samples(api) == {"p1": 2}
    actions = [entry["action"] for entry in api.get("/v1/admin/audit")["items"]]
    expected_actions = ["event.confirmed", "event.rejected", "event.confirmed"]
    assert [action for action in actions if action.startswith("event.")] == expected_actions


def test_confirm_creates_a_person_only_with_the_required_consent(api):
    update_settings(api, unknown_retention_days=1, require_consent=True)
    see(api, 8)
    [event] = list_events(api)
    assert parse_problem(confirm(api, event, person="Ada"))[1] == "consent_required"
    assert api.get(f"/v1/events/{event['id']}") == event
    named = confirm(api, event, person="Ada", consent={"given_at": "2027-01-01"}).json()
    assert (named["decision"], named["person"]["name"]) == ("match", "Ada")
    assert see(api, 8, 2)[0]["candidates"][0]["person"]["name"] == "Ada"
    verification = api.post_images("/v1/verify", read_orl_image(8, 1), person="Ada").json()
    assert verification["decision"] == "match"


def test_confirming_another_name_moves_the_sample(api):
    api.enroll(1, [1, 2])
    see(api, 1, 2)
    [event] = list_events(api)
    confirm(api, event).raise_for_status()
    assert confirm(api, event, person="Twin").json()["person"]["name"] == "Twin"
    assert count_samples(api) == {"p1": 2, "Twin": 1}


def test_confirmations_improve_a_source_and_lower_no_other_score(api):
    def measure_scores(people, **fields):
        images = (capture_blurred_image(person, 3) for person in people)
        faces = [api.identify_faces(image, top_k=10, **fields)[0] for image in images]
        return np.array(
            [
                next(c["score"] for c in face["candidates"] if c["person"]["name"] == f"p{person}")
                for person, face in zip(people, faces, strict=True)
            ]
        )

    confirmed_people, other_people = range(1, 6), range(6, 11)
    update_settings(api, unknown_retention_days=1)
    enrollments = api.enroll_many([*confirmed_people, *other_people], [1])
    threshold = api.get("/v1/model")["threshold"]
    confirmed_scores, other_scores = map(measure_scores, (confirmed_people, other_people))
    for person in confirmed_people:
        api.identify_faces(capture_blurred_image(person, 2), source="night")
        [event] = list_events(api, source="night")
        confirm(api, event, person=f"p{person}").raise_for_status()
        api("DELETE", f"/v1/events/{event['id']}").raise_for_status()
    assert api.wait_until_idle()["threshold"] == threshold
    assert measure_scores(confirmed_people, source="night").mean() > confirmed_scores.mean()
    assert (measure_scores(other_people) == other_scores).all()
    gains = measure_scores(other_people, source="night") - other_scores
    assert gains.min() >= 0 < gains.max()

    ids = [enrollments[person]["person"]["id"] for person in confirmed_people]
    api("POST", "/v1/people/delete", json={"ids": ids}).raise_for_status()
    api.wait_until_idle()
    assert (measure_scores(other_people, source="night") == measure_scores(other_people)).all()


def test_reject_excludes_the_impostor_but_not_the_person(storage_options):
    """In the classic profile, at an FPIR of 0.5, ORL's person 9 matches a photo of person 12."""

    def get_decisions(person, shot):
        image = read_orl_image(person, shot)
        verification = api.post_images("/v1/verify", image, person="p12").json()
        deepstack = api("POST", "/v1/vision/face/recognize", files={"image": image}).json()
        return [
            api.identify_name(image) == "p12",
            verification["decision"] == "match",
            deepstack["predictions"][0]["userid"] == "p12",
        ]

    with run_app_in_process(**storage_options, profile="classic") as api:
        update_settings(api, false_match_rate=0.5)
        person_id = api.enroll(12, [2])["person"]["id"]
        assert all(get_decisions(9, 3))
        see(api, 9, 2)
        [event] = list_events(api)
        reject(api, event).raise_for_status()
        assert not any(get_decisions(9, 3))
        assert all(get_decisions(12, 3))
        confirm(api, event, person="p12").raise_for_status()  # revokes the rejection
        assert all(get_decisions(9, 3))

        see(api, 12, 3, source="yard")
        reject(api, *list_events(api, source="yard")).raise_for_status()  # a mistake
        assert not any(get_decisions(12, 3))
        assert all(get_decisions(12, 4))

        target_id = api.enroll(1, [1])["person"]["id"]
        api("POST", f"/v1/people/{person_id}/merge", json={"into": target_id}).raise_for_status()
        assert api.identify_name(read_orl_image(12, 3)) is None
        api("DELETE", f"/v1/people/{target_id}").raise_for_status()
        assert count_rows(api, rejections) == 0


def test_a_change_of_extractor_keeps_confirmations_and_rejections(tmp_path):
    def identify_rejected_faces(api):
        return [api.identify_name(read_orl_image(1, shot)) for shot in (2, 3)]

    models_directory = require_models_directory()
    with run_app_in_process(tmp_path, profile="classic") as api:
        update_settings(api, false_match_rate=0.5)
        api.enroll(1, [1]), api.enroll(2, [1])
        see(api, 2, 2)
        confirm(api, *list_events(api)).raise_for_status()
        for shot, retention_days in (2, 0), (3, 7):  # only the second event keeps its chip
            update_settings(api, unknown_retention_days=retention_days)
            see(api, 1, shot, source=f"camera{shot}")
            reject(api, *list_events(api, source=f"camera{shot}")).raise_for_status()
        assert (count_rows(api, sample_sources), count_rows(api, rejections)) == (1, 2)
    with run_app_in_process(tmp_path, models_dir=models_directory) as api:
        wait_until(lambda: api.get("/v1/model")["profile"] == "fused")
        assert count_rows(api, sample_sources) == 1
        assert identify_rejected_faces(api) == ["p1", None]
    with run_app_in_process(tmp_path, profile="classic") as api:
        wait_until(lambda: api.get("/v1/model")["profile"] == "classic")
        assert identify_rejected_faces(api) == [None, None]
        confirm(api, *list_events(api, source="camera3"), person="p1").raise_for_status()
        assert count_rows(api, rejections) == 1, "revoked for both extractors"


def test_a_confirmed_sample_keeps_its_source_through_export_and_import(api):
    api.enroll(1, [1])
    api.identify_faces(read_orl_image(1, 1), source="night")
    confirm(api, list_events(api, source="night")[0]).raise_for_status()
    samples = api.get("/v1/export")["items"]
    person = samples[0]["person"]
    api("DELETE", f"/v1/people/{person['id']}").raise_for_status()
    body = {"person": person, "samples": samples, "restore_erased": True}
    api("POST", "/v1/import", json=body).raise_for_status()
    assert [sample["event_source"] for sample in api.get("/v1/export")["items"]] == [None, "night"]
