"""Kills the leader of two busy replicas, and checks that every stored event is delivered."""

import random
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count

import httpx2

from faceroll.client.client import Client
from faceroll.settings import Settings
from tests.crashes import run_killable_server, wait_until_up
from tests.photos import read_orl_image
from tests.service import ADMIN_KEY, build_settings, wait_until
from tests.webhook_receiver import run_receiver

REFUSAL_RATE = 0.1
MAX_RESPONSE_DELAY_S = 0.06  # so that kills often interrupt an attempt


def is_leader(api):
    return "faceroll_is_trainer 1.0" in api("GET", "/metrics").text.splitlines()


def assert_shared_visit_is_one_event(replicas):
    image = read_orl_image(1, 1)
    with ThreadPoolExecutor(len(replicas)) as executor:
        list(executor.map(lambda api: api.identify_faces(image, source="shared"), replicas * 2))
    for index, api in enumerate(replicas):  # each replica stores its frames in order
        api.identify_faces(image, source=f"marker-{index}")
        wait_until(
            lambda index=index: replicas[0].get("/v1/events", source=f"marker-{index}")["total"]
        )
    assert replicas[0].get("/v1/events", source="shared")["total"] == 1


def send_visits(replicas, stopping):
    """Each request has its own source, and so is its own event."""
    for number in count():
        if stopping.wait(0.03):
            return
        # A killed replica's client raises RuntimeError once it is closed.
        with suppress(httpx2.HTTPError, RuntimeError):
            replicas[number % 2].identify_faces(read_orl_image(1, 1), source=f"source-{number}")


def run_webhook_crash_test(kill_count, directory, database_url, **overrides):
    """Return the counts of stored events, of attempts, and of repeats of an accepted message."""
    rng, stopping = random.Random(1), threading.Event()

    def respond(_):
        time.sleep(rng.uniform(0, MAX_RESPONSE_DELAY_S))
        return 500 if rng.random() < REFUSAL_RATE else 204, {}

    with ExitStack() as stack:

        def start_replica(index):
            options = {"database_url": database_url, "log_level": "error", **overrides}
            settings = Settings(**build_settings(directory / str(index), **options))
            api, process = stack.enter_context(run_killable_server(settings))
            api.process = process
            wait_until_up(api, process)
            return api

        receiver = stack.enter_context(run_receiver(respond))
        replicas = [start_replica(0), start_replica(1)]
        replicas[0].enroll(1)
        receiver.register(replicas[1], max_age_seconds=3600)
        assert_shared_visit_is_one_event(replicas)
        sender = threading.Thread(target=send_visits, args=[replicas, stopping])
        sender.start()
        try:
            for _ in range(kill_count):
                leader = wait_until(lambda: next(filter(is_leader, replicas), None))
                assert sum(map(is_leader, replicas)) == 1
                time.sleep(rng.uniform(0, 0.3))
                leader.process.kill()
                leader.process.join()
                accepted_count = len(receiver.accepted)
                # Two, since the killed leader's last attempt may still be in the receiver.
                wait_until(lambda before=accepted_count: len(receiver.accepted) > before + 2)
                index = replicas.index(leader)
                replicas[index] = start_replica(index)
        finally:
            stopping.set()
            sender.join()

        for index, api in enumerate(replicas):
            api.identify_faces(read_orl_image(1, 1), source=f"last-{index}")
            receiver.wait_for_source(f"last-{index}")
        wait_until(lambda: receiver.get_status(replicas[0])["pending_count"] == 0)
        with Client(str(replicas[0].http.base_url), ADMIN_KEY) as client:
            event_ids = {event["id"] for event in client.list_events()}

    assert {attempt.body["data"]["id"] for attempt in receiver.accepted} == event_ids
    message_ids = defaultdict(set)
    for attempt in receiver.attempts:
        message_ids[attempt.body["data"]["id"]].add(attempt.id)
    assert all(len(ids) == 1 for ids in message_ids.values()), "an event had two webhook-ids"
    assert len({attempt.id for attempt in receiver.attempts}) == len(event_ids)
    return {
        "events": len(event_ids),
        "attempts": len(receiver.attempts),
        "duplicates": len(receiver.accepted) - len(event_ids),
    }
