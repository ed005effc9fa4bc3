from concurrent.futures import ThreadPoolExecutor

from tests.photos import read_orl_image
from tests.replicas import alternate_replicas
from tests.service import run_app_in_process, run_server_process, wait_until


def trains(api):
    return "faceroll_is_trainer 1.0" in api("GET", "/metrics").text


def test_no_answer_is_stale_and_another_trains_when_the_trainer_dies(storage_options, request):
    def restart_database():
        if storage_options["database_url"]:
            request.getfixturevalue("postgres").stop()
            request.getfixturevalue("postgres").start()

    with (
        run_server_process(**storage_options) as first,
        run_server_process(**storage_options) as second,
    ):
        first.enroll_many(range(1, 6))
        alternate_replicas(first, second, 6, restart_database)
        wait_until(lambda: trains(first) != trains(second))
        trainer, survivor = (first, second) if trains(first) else (second, first)
        job = trainer("POST", "/v1/admin/retrain").json()
        trainer.process.kill()
        survivor.enroll(6)
        assert survivor.wait_for_job(job)["state"] == "done"
        assert survivor.wait_until_idle()["people"] == 6


def test_replicas_that_race_for_a_new_name_make_one_person(storage_options):
    with (
        run_app_in_process(**storage_options) as first,
        run_app_in_process(**storage_options) as second,
        ThreadPoolExecutor(8) as pool,
    ):
        enrollments = list(
            pool.map(lambda n: (first, second)[n % 2].enroll(1, [n % 5 + 1]), range(16))
        )
        assert sum(enrollment["new_person"] for enrollment in enrollments) == 1
        assert (second.wait_until_idle()["people"], second.wait_until_idle()["samples"]) == (1, 5)
        assert first.identify_faces(read_orl_image(1, 9)) == second.identify_faces(
            read_orl_image(1, 9)
        )
