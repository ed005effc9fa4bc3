"""Server-sent events, through HTTP, both clients and the command line."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, contextmanager

import httpx2
import pytest

from faceroll import AsyncClient, Client
from faceroll.client import errors
from faceroll.services import event_stream
from tests.photos import read_orl_image
from tests.service import ADMIN_KEY, ApiClient, parse_problem, run_server_process, wait_until
from tests.webhook_receiver import run_receiver

EPOCH = "1970-01-01"


def record_visit(api, source):
    api.identify_faces(read_orl_image(1, 1), source=source)
    return wait_until(lambda: api.get("/v1/events", source=source)["items"])[0]


@contextmanager
def open_stream(api, last_event_id=None, **filters):
    """Yield the opening message's id, and an iterator of the later messages."""
    headers = {"X-API-Key": api.key} | ({"Last-Event-ID": last_event_id} if last_event_id else {})
    params = {"collection": api.collection, **filters}
    with api.http.sse("/v1/events/stream", params=params, headers=headers) as source:
        messages = iter(source)
        yield next(messages).id, messages


def test_a_stream_sends_new_events_resumes_and_filters(live_collection):
    api = live_collection
    record_visit(api, "earlier")
    with open_stream(api) as (start_id, messages):
        events = [record_visit(api, "first"), record_visit(api, "second")]
        first_message = next(messages)
        assert [first_message.json(), next(messages).json()] == events
    with open_stream(api, first_message.id) as (_, messages):
        assert next(messages).json() == events[1]
    with open_stream(api, start_id, source="second", decision="unknown") as (_, messages):
        assert next(messages).json() == events[1]
    with open_stream(api, since=events[0]["time"]) as (_, messages):
        assert next(messages).json() == events[0]
    with open_stream(api, "9" * 30) as (_, messages):  # as after restoring a backup
        assert record_visit(api, "third") == next(messages).json()


def test_a_revoked_key_gets_no_further_event(live_collection):
    api = live_collection
    issued = api("POST", "/v1/admin/keys", json={"role": "enroll"}).json()
    event = record_visit(api, "before")
    with (
        Client(api.url, issued["key"]) as client,
        open_stream(ApiClient(api.http, api.collection, issued["key"])) as (_, messages),
    ):
        events = client.stream_events(since=EPOCH)
        assert next(events) == event
        api("DELETE", f"/v1/admin/keys/{issued['id']}").raise_for_status()
        record_visit(api, "after")
        assert list(messages) == []
        with pytest.raises(errors.Unauthorized):
            next(events)


def test_idle_streams_exceed_the_thread_and_connection_pools_up_to_their_limit(live_collection):
    api = live_collection
    options = {"headers": {"X-API-Key": api.key}, "params": {"collection": api.collection}}
    limits = httpx2.Limits(max_connections=None)

    with httpx2.Client(base_url=api.url, limits=limits, timeout=60, **options) as http:

        def send_request():
            return http.send(http.build_request("GET", "/v1/events/stream"), stream=True)

        responses = [send_request() for _ in range(event_stream.MAX_SUBSCRIPTIONS + 1)]
        responses[-1].read()
        assert parse_problem(responses[-1]) == (503, "overloaded")
        lines = responses[0].iter_lines()
        assert any(line.startswith(":") for line in lines), "no keep-alive comment"
        event = record_visit(api, "door")
        assert any(event["id"] in line for line in lines)
        responses[1].close()
        wait_until(lambda: send_request().status_code == 200)


def test_sigterm_ends_a_stream_and_the_client_resumes_it(tmp_path):
    with run_server_process(tmp_path / "data", profile="classic") as api:
        first_event = record_visit(api, "first")
        events = Client(api.url, ADMIN_KEY).stream_events(since=EPOCH)
        assert next(events) == first_event
        api.process.terminate()
        api.process.wait(25)  # less than SHUTDOWN_TIMEOUT_S
        assert '"error"' not in api.log.read_text()
    executor = ThreadPoolExecutor(1)
    next_event = executor.submit(next, events)
    with run_server_process(
        tmp_path / "data", profile="classic", port=api.http.base_url.port
    ) as api:
        assert record_visit(api, "second") == next_event.result(60)


def test_the_async_client_and_the_command_line_follow_events(live_collection):
    api = live_collection
    events = [record_visit(api, "door"), record_visit(api, "yard")]

    async def read_first_event():
        async with (
            AsyncClient(api.url, ADMIN_KEY, collection=api.collection) as client,
            aclosing(client.stream_events(since=EPOCH, source="yard")) as stream,
        ):
            return await anext(stream)

    with ThreadPoolExecutor(1) as executor:  # Playwright may own this thread's event loop
        assert executor.submit(asyncio.run, read_first_event()).result() == events[1]
    result = api.run_cli("events", "--follow", "--json", "--since", EPOCH, "--limit", 2)
    assert list(map(json.loads, result.stdout.splitlines())) == events
    [_, row] = api.run_cli("events", "--source", "door").stdout.splitlines()
    assert row.split()[1:] == ["door", "unknown", "-", "-", events[0]["id"]]


def test_the_command_line_manages_webhooks(live_collection):
    run_cli = live_collection.run_cli
    with run_receiver(lambda _: (500, {})) as receiver:
        receiver.secret = run_cli("webhooks", "create", receiver.url).stdout.strip()
        webhook_id, url = run_cli("webhooks", "list").stdout.splitlines()[1].split()[:2]
        assert url == receiver.url
        result = run_cli("webhooks", "test", webhook_id)
        assert (result.returncode, "HTTP 500" in result.stderr) == (1, True)
    assert run_cli("webhooks", "delete", webhook_id).returncode == 0
    assert live_collection.get("/v1/admin/webhooks")["total"] == 0
