import threading

import numpy as np
import sqlalchemy as sa

from faceroll.background import retraining
from faceroll_core.subspace.iknda import Iknda
from tests.photos import read_orl_image
from tests.service import run_app_in_process, wait_until


def identify_probes(api):
    return [api.identify_faces(read_orl_image(person, 9)) for person in (1, 2, 3, 30)]


def load_scatter_and_batch_fit(api, container):
    """The checkpoint's matrices, and a batch fit of the stored samples on the same landmarks."""
    with container.storage.read() as session:
        collection = session.collections.find_by_name(api.collection)
        extractor = container.profiles.get_serving_profile(collection).extractor
        state = session.checkpoints.load(collection.pk, collection.fingerprint, "scatter")
        samples = session.embeddings.load(
            extractor, list(session.samples.get_labels(collection.pk))
        )
    saved = Iknda.from_state(state, samples.ids, samples.embeddings)
    return saved, Iknda.fit(
        saved.settings, samples.ids, samples.labels, samples.embeddings, saved.landmark_ids
    )


def test_scatter_matrices_follow_enrollments_and_deletions(storage_options):
    with run_app_in_process(**storage_options) as api:
        enrollments = api.enroll_many(range(1, 7))
        api.enroll(7)
        api.enroll(1, [6])
        api("DELETE", f"/v1/people/{enrollments[2]['person']['id']}")
        api("DELETE", f"/v1/samples/{enrollments[3]['samples'][0]['id']}")
        assert api.wait_until_idle()["samples"] == 28
        saved, batch = load_scatter_and_batch_fit(api, api.container)
    assert sorted(saved.ids) == sorted(batch.ids)
    np.testing.assert_allclose(saved.within_scatter, batch.within_scatter, atol=1e-8)
    np.testing.assert_allclose(saved.between_scatter, batch.between_scatter, atol=1e-8)


def test_a_restart_gives_the_same_answers_and_goes_on_learning(storage_options):
    with run_app_in_process(**storage_options) as api:
        api.enroll_many(range(1, 9))
        api.enroll(9)  # in the log, and not in the scatter checkpoint
        version, before = api.wait_until_idle()["version"], identify_probes(api)
    with run_app_in_process(**storage_options) as api:
        assert identify_probes(api) == before
        assert api.wait_until_idle()["version"] == version
        api("DELETE", f"/v1/people/{api.enroll(10)['person']['id']}")
        api.wait_until_idle()
        saved, batch = load_scatter_and_batch_fit(api, api.container)
    assert len(saved) == 43
    np.testing.assert_allclose(saved.between_scatter, batch.between_scatter, atol=1e-8)


def test_corrupt_checkpoints_are_rebuilt(storage_options):
    with run_app_in_process(**storage_options) as api:
        api.enroll_many(range(1, 9))
        version, before = api.wait_until_idle()["version"], identify_probes(api)
        with api.container.storage.database.write() as connection:
            connection.execute(sa.text("UPDATE checkpoints SET payload = :p"), {"p": b"PK"})
    with run_app_in_process(**storage_options) as api:
        wait_until(lambda: api.get("/v1/model")["version"] > version)
        assert identify_probes(api) == before
        assert api.enroll(9, [1])["samples"][0]["manifold"] is not None


def test_samples_get_manifold_coordinates_automatically(api):
    enrollments = api.enroll_many(range(1, 7))
    new = api.enroll(1, [6])["samples"][0]["manifold"]

    def get_coordinates(person):
        person_detail = api.get(f"/v1/people/{enrollments[person]['person']['id']}")
        return [sample["manifold"] for sample in person_detail["samples"]]

    wait_until(lambda: all(None not in get_coordinates(person) for person in enrollments))
    distances = {
        p: np.linalg.norm(np.mean(get_coordinates(p)[:5], axis=0) - new) for p in enrollments
    }
    assert min(distances, key=distances.get) == 1


def test_a_retrain_includes_changes_made_during_its_search(server, api, monkeypatch):
    search_started, changes_made = threading.Event(), threading.Event()
    search_hyperparameters = retraining.search_hyperparameters

    def search_after_changes(*arguments):
        search_started.set()
        assert changes_made.wait(120)
        return search_hyperparameters(*arguments)

    monkeypatch.setattr(retraining, "search_hyperparameters", search_after_changes)
    enrollments = api.enroll_many(range(1, 11))
    version = api.get("/v1/model")["version"]
    first = api("POST", "/v1/admin/retrain")
    assert search_started.wait(120)
    second = api("POST", "/v1/admin/retrain")
    assert (first.status_code, second.status_code) == (202, 202)
    api.enroll(11)
    api("DELETE", f"/v1/people/{enrollments[1]['person']['id']}").raise_for_status()
    assert api.get(f"/v1/admin/jobs/{first.json()['id']}")["state"] == "running"
    changes_made.set()

    job = api.wait_for_job(first.json())
    assert (job["state"], job["progress"]) == ("done", 1)
    assert job["report"]["after"]["rank1"] >= 0.9
    assert {"sigma", "neighbours", "regularisation"} <= set(job["report"]["before"]["settings"])
    assert api.wait_for_job(second.json())["state"] == "done"
    assert api.wait_until_idle()["version"] > version
    saved, batch_fit = load_scatter_and_batch_fit(api, server.container)
    assert len(saved) == 48
    assert sorted(saved.ids) == sorted(batch_fit.ids)
    assert [api.identify_name(read_orl_image(person, 1)) for person in (1, 2, 11)] == [
        None,
        "p2",
        "p11",
    ]


def test_a_retrain_works_with_nobody_and_with_one_photo(api):
    assert api.retrain()["state"] == "done"
    api.enroll(1, [1])
    assert api.retrain(method="iknda")["state"] == "done"
    assert api.identify_name(read_orl_image(1, 1)) == "p1"


def test_a_plain_retrain_keeps_the_method_that_a_running_one_moves_to(api):
    api.enroll_many(range(1, 13))
    first = api("POST", "/v1/admin/retrain", json={"method": "giltsa"}).json()
    wait_until(lambda: api.get(f"/v1/admin/jobs/{first['id']}")["state"] != "queued")
    assert api.retrain()["method"] == api.get("/v1/model")["method"] == "giltsa"


def test_one_face_under_many_names_does_not_raise_the_threshold(api):
    api.enroll_many([2, 3, 4], shots=[1])
    threshold = api.get("/v1/model")["threshold"]
    for shot in range(1, 6):
        api.enroll(1, [shot], name=f"try {shot}")
    assert api.wait_until_idle()["threshold"] <= 1.05 * threshold
    assert [api.identify_name(read_orl_image(person, 1)) for person in (2, 3, 4)] == [
        "p2",
        "p3",
        "p4",
    ]


def test_no_rate_is_reported_from_too_few_photos_and_none_is_counted_twice(api):
    api.enroll_many(range(1, 13), shots=[1, 2])
    model, report = api.get("/v1/model"), api.retrain()["report"]["after"]
    assert model["validation_photos"] == report["photos_held_back"] <= 24
    api.collection = api("POST", "/v1/collections", json={"name": f"{api.collection}2"}).json()[
        "name"
    ]
    api.enroll_many(range(1, 13), shots=[1])
    api.enroll(20, [1], name="p1")
    model, report = api.wait_until_idle(), api.retrain()["report"]["after"]
    assert model["expected_miss_rate"] is report["named_right"] is report["rank1"] is None
    assert "a rate needs 20" in model["summary"]
    assert "IKNDA earned no weight" in report["summary"]
