"""Kills a busy service at random moments, and checks it against what it had acknowledged."""

import multiprocessing
import random
import socket
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from itertools import count

import httpx2
import sqlalchemy as sa

from faceroll.api.server import run_server
from faceroll.settings import Settings
from faceroll.storage.database import Database
from tests.photos import read_orl_image
from tests.service import ApiClient, build_settings, wait_until

IMAGES_PER_REQUEST = 3  # more than one, so that a partial commit is detectable
CLIENT_COUNT = 3


@contextmanager
def run_killable_server(settings):
    """Fork a server from a preloaded process, since imports dominate the start time."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["faceroll.api.server"])
    process = context.Process(target=run_server, args=[settings.model_copy(update={"port": port})])
    process.start()
    try:
        with httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=120) as http:
            yield ApiClient(http), process
    finally:
        process.kill()
        process.join()


class AcknowledgedChanges:
    """The changes that the server acknowledged. An interrupted one may or may not be stored."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.present, self.deleted, self.jobs = {}, set(), []
        self.counts = Counter()
        self._numbers = count()

    def send_changes(self, api, errors):
        try:
            while True:
                self._send_random_change(api)
        except httpx2.TransportError:
            pass
        except Exception as error:
            errors.append(error)

    def _send_random_change(self, api):
        random_value = self.rng.random()
        if random_value < 0.04:
            self.jobs.append(api("POST", "/v1/admin/retrain").raise_for_status().json())
        elif random_value < 0.5 and len(self.present) > 12:
            if name := self._pop_random_person():
                api("DELETE", f"/v1/people/{name[1]['person']['id']}").raise_for_status()
                self.deleted.add(name[0])
                self.counts["deletions"] += 1
        else:
            number = next(self._numbers)
            # Trailing bytes change a PGM's hash, but not its pixels.
            photos = [
                read_orl_image(number % 40 + 1, shot + 1) + b"%d" % number
                for shot in range(IMAGES_PER_REQUEST)
            ]
            response = api.post_images(
                "/v1/enroll", *photos, person=f"n{number}"
            ).raise_for_status()
            self.present[f"n{number}"] = response.json()
            self.counts["enrollments"] += 1

    def _pop_random_person(self):
        name = self.rng.choice(list(self.present))
        enrollment = self.present.pop(name, None)
        return enrollment and (name, enrollment)

    def assert_stored(self, api):
        stored = {p["name"]: p for p in api.get("/v1/people", limit=1000)["items"]}
        assert set(self.present) <= set(stored), "an acknowledged enrollment was lost"
        assert not self.deleted & set(stored), "a deleted person came back"
        assert all(p["sample_count"] == IMAGES_PER_REQUEST for p in stored.values()), "half applied"
        self.present = {name: {"person": person} for name, person in stored.items()}


def run_crash_test(kills, seed, directory, database_url):
    """Return the count of each kind of acknowledged change."""
    settings = Settings(**build_settings(directory, database_url=database_url, log_level="error"))
    acknowledged, errors, timing = AcknowledgedChanges(seed), [], random.Random(seed)
    for kill in range(kills):
        with run_killable_server(settings) as (api, process):
            if kill % 10 == 0:  # during the start, and at first during the migration
                time.sleep(timing.uniform(0.05, 0.4))
                continue
            wait_until_up(api, process)
            acknowledged.assert_stored(api)
            clients = [
                threading.Thread(target=acknowledged.send_changes, args=[api, errors])
                for _ in range(CLIENT_COUNT)
            ]
            for client in clients:
                client.start()
            before = acknowledged.counts.total()
            wait_until(lambda before=before: errors or acknowledged.counts.total() > before)
            time.sleep(timing.expovariate(1 / 0.4))
            process.kill()
            for client in clients:
                client.join()
        assert not errors
    with run_killable_server(settings) as (api, process):
        wait_until_up(api, process)
        acknowledged.assert_stored(api)
        assert all(api.wait_for_job(job)["state"] == "done" for job in acknowledged.jobs)
        samples = api.wait_until_idle()["samples"]
        for name in acknowledged.present:
            assert (
                api.post_images(
                    "/v1/verify", read_orl_image(int(name[1:]) % 40 + 1, 1), person=name
                ).json()["score"]
                > 0.3
            )
    with Database(settings.get_database_url()).read() as connection:
        for table in ("chips", "vectors"):
            assert connection.execute(sa.text(f"SELECT count(*) FROM {table}")).scalar() == samples
    return {**acknowledged.counts, "retrains": len(acknowledged.jobs)}


def wait_until_up(api, process):
    def is_up():
        assert process.is_alive()
        with suppress(httpx2.TransportError):
            return api.http.get("/readyz").is_success

    wait_until(is_up)
