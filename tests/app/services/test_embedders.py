"""Changing FACEROLL_EMBEDDER on a database that has collections."""

import threading

import pytest

from faceroll.background.reembedding import ReembeddingJob
from faceroll.runtime import model_store
from faceroll.storage.tables import vectors
from faceroll_core.embedder_spec import EmbedderError
from faceroll_core.model_registry import DEFAULT_PROFILE
from tests.app.api.test_feedback import count_rows
from tests.app.api.test_liveness_calibration import list_counts, post_examples, read_photos
from tests.embedders import build_model, write_manifest
from tests.models import require_liveness_model_paths, require_models_directory
from tests.photos import read_orl_image
from tests.service import run_app_in_process, wait_until

pytestmark = pytest.mark.usefixtures("models_directory")


@pytest.fixture
def models_directory():
    return require_models_directory()


@pytest.fixture
def reembedding_allowed(monkeypatch):
    """An event. While it is clear, no collection switches to another extractor."""
    event, switch_extractor = threading.Event(), ReembeddingJob._switch_extractor
    monkeypatch.setattr(
        ReembeddingJob,
        "_switch_extractor",
        lambda *arguments: event.is_set() and switch_extractor(*arguments),
    )
    event.set()
    return event


def wait_for_embedder(api, name):
    wait_until(lambda: api.get("/v1/model")["embedder"] == name)
    return api.wait_until_idle()


def get_best_candidate(api, person, shot):
    candidate = api.identify_faces(read_orl_image(person, shot))[0]["candidates"][0]
    return candidate["person"]["name"], candidate["score"]


def test_the_old_embedder_serves_until_the_switch_which_can_be_undone(
    tmp_path, reembedding_allowed
):
    data, manifest = tmp_path / "data", write_manifest(tmp_path)
    with run_app_in_process(data) as api:
        api.enroll_many([1, 2], shots=[1])
        assert api.get("/v1/model")["embedder"] == "sface"
        sface_candidate = get_best_candidate(api, 1, 3)

    with pytest.raises(EmbedderError, match="input_size"):
        wrong_manifest = write_manifest(tmp_path, "wrong", input_size=112)
        run_app_in_process(data, embedder=str(wrong_manifest)).__enter__()

    reembedding_allowed.clear()
    with run_app_in_process(data, embedder=str(manifest)) as api:
        status = api.get("/v1/model")
        assert (status["embedder"], status["moving_to_embedder"]) == ("sface", "tiny")
        assert get_best_candidate(api, 1, 3) == sface_candidate
        reembedding_allowed.set()
        status = wait_for_embedder(api, "tiny")
        assert "faceroll models calibrate" in status["notice"]
        assert status["threshold"] >= 0.6
        assert api.identify_name(read_orl_image(2, 1)) == "p2"
        tiny_candidate = get_best_candidate(api, 2, 1)

    manifest.unlink()
    reembedding_allowed.clear()
    with run_app_in_process(data) as api:
        assert get_best_candidate(api, 2, 1) == tiny_candidate
        reembedding_allowed.set()
        assert wait_for_embedder(api, "sface")["notice"] is None
        assert get_best_candidate(api, 1, 3) == sface_candidate


def test_replicas_follow_the_one_that_started_last_whichever_is_the_leader(
    tmp_path, storage_options
):
    first_manifest = str(write_manifest(tmp_path, "first"))
    second_manifest = str(write_manifest(tmp_path, "second", build_model(48, seed=1)))
    with run_app_in_process(**storage_options, embedder=first_manifest) as leader:
        leader.enroll(1, [1])
        wait_until(lambda: leader.container.scheduler.is_leader)
        with run_app_in_process(**storage_options, embedder=second_manifest) as follower:
            wait_for_embedder(follower, "second")
            assert follower.identify_name(read_orl_image(1, 1)) == "p1"
        status = leader.get("/v1/model")
        assert (status["embedder"], status["moving_to"]) == ("second", None)
        assert "FACEROLL_EMBEDDER is overridden" in status["notice"]
        assert leader.identify_name(read_orl_image(1, 1)) == "p1"


def test_a_missing_embedder_changes_no_collection(tmp_path, models_directory, monkeypatch):
    monkeypatch.setattr(model_store, "STARTUP_TIMEOUT_S", 120)
    data, partial_directory = tmp_path / "data", tmp_path / "models"
    partial_directory.mkdir()
    for file in DEFAULT_PROFILE.model_files:
        (partial_directory / file.name).symlink_to(models_directory / file.name)
    with run_app_in_process(data, embedder=str(write_manifest(tmp_path))) as api:
        api.enroll(1, [1])
        api.wait_until_idle()
    with run_app_in_process(data, embedder="w600k_mbf", models_dir=partial_directory) as api:
        status = api.get("/v1/model")
        assert (status["embedder"], status["moving_to"]) == ("tiny", None)
        assert "w600k_mbf.onnx is not in the models directory" in status["notice"]
        assert api.identify_name(read_orl_image(1, 1)) == "p1"
        assert api("GET", "/readyz").status_code == 503


def test_after_a_change_of_embedder_a_deletion_erases_only_that_persons_examples(tmp_path):
    require_liveness_model_paths()

    def delete_person(api, enrollment):
        api("DELETE", f"/v1/people/{enrollment['person']['id']}").raise_for_status()

    data = tmp_path / "data"
    with run_app_in_process(data) as api:
        post_examples(api, read_photos(31, [1, 2]) + read_photos(2, [1])).raise_for_status()
        earlier = api.enroll(6, [1])
    with run_app_in_process(data, embedder=str(write_manifest(tmp_path))) as api:
        wait_until(lambda: api.get("/v1/model")["embedder"] == "tiny")
        delete_person(api, earlier)
        assert list_counts(api) == [(3, 0)]
        later = api.enroll(31, [4])
        wait_until(lambda: count_rows(api, vectors) == 2)
        delete_person(api, later)
        assert (list_counts(api), count_rows(api, vectors)) == ([(1, 0)], 0)
