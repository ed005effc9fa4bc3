import asyncio
import inspect
import io
import math
import os
import socket
from contextlib import asynccontextmanager

import pytest
from PIL import Image

from faceroll import AsyncClient, Client
from faceroll.client import async_connection, errors
from faceroll.client.request import PagedRequest
from tests.app.client.failing_server import SUCCESS_BODY, run_failing_server
from tests.photos import read_orl_image
from tests.pictures import create_faceless_image
from tests.service import ADMIN_KEY

pytestmark = pytest.mark.anyio
TIMEOUT_S = 60


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def sync_client(live_collection):
    with Client(live_collection.url, ADMIN_KEY, collection=live_collection.collection) as client:
        yield client


@pytest.fixture
async def client(live_collection):
    collection = live_collection.collection
    async with AsyncClient(live_collection.url, ADMIN_KEY, collection=collection) as client:
        yield client


@pytest.fixture
def retry_delays(monkeypatch):
    """Records the delays between attempts instead of sleeping."""
    delays = []

    async def record_delay(delay_s):
        delays.append(delay_s)

    monkeypatch.setattr(async_connection, "sleep", record_delay)
    return delays


def test_both_clients_have_the_same_methods():
    def get_parameters_by_method(client_class):
        return {
            name: inspect.signature(method).parameters
            for name, method in inspect.getmembers(client_class, inspect.isfunction)
            if name == "__init__" or not (name.startswith("_") or name.endswith("close"))
        }

    assert get_parameters_by_method(AsyncClient) == get_parameters_by_method(Client)
    assert inspect.iscoroutinefunction(AsyncClient.enroll)
    assert not inspect.iscoroutinefunction(Client.enroll)


async def test_concurrent_calls_give_the_results_of_client(client, sync_client, live_collection):
    photo_by_name = {f"p{person}": read_orl_image(person, 1) for person in range(1, 6)}
    enrollments = await asyncio.gather(
        *(client.enroll(name, photo, external_id=name) for name, photo in photo_by_name.items())
    )
    live_collection.wait_until_idle()
    identifications = await asyncio.gather(*map(client.identify, photo_by_name.values()))
    names = [result["faces"][0]["person"]["name"] for result in identifications]
    assert names == list(photo_by_name)

    photo, sample_id = photo_by_name["p1"], enrollments[0]["samples"][0]["id"]
    for method_name, arguments in {
        "detect": {"photo": photo, "embedding": True},
        "identify": {"photo": photo, "top_k": 2},
        "verify": {"photo": photo, "external_id": "p1"},
        "preview": {"photo": photo},
        "person": {"person_id": enrollments[0]["person"]["id"]},
        "get_sample": {"sample_id": sample_id},
        "chip": {"sample_id": sample_id},
        "delete_people": {"external_ids": ["p2"], "dry_run": True},
        "get_collection": {},
        "get_last_retrain": {},
    }.items():
        expected = getattr(sync_client, method_name)(**arguments)
        assert await getattr(client, method_name)(**arguments) == expected, method_name
    for method_name in (
        "people",
        "export_samples",
        "list_audit_entries",
        "list_collections",
        "list_map_points",
    ):
        expected = list(getattr(sync_client, method_name)())
        assert [item async for item in getattr(client, method_name)()] == expected, method_name

    pages = PagedRequest("/v1/people", {"q": "p"}, limit=2)
    assert [person["name"] for person in sync_client.connection.iter_items(pages)] == names
    assert [person["name"] async for person in client.connection.iter_items(pages)] == names
    assert Image.open(io.BytesIO(await client.preview(photo, max_size=32))).height == 32


async def test_merge_patch_keeps_other_metadata_keys(client):
    enrollment = await client.enroll("Ada", read_orl_image(1, 1), metadata={"a": 1, "b": 2})
    person_id = enrollment["person"]["id"]
    person = await client.update_person(person_id, metadata={"b": None, "c": 3}, merge_patch=True)
    assert person["metadata"] == {"a": 1, "c": 3}
    assert (await client.update_person(person_id, metadata={"d": 4}))["metadata"] == {"d": 4}
    assert await client.delete_person(person_id) is None


async def test_errors_raise_their_exceptions(client, tmp_path):
    with pytest.raises(errors.NoFace):
        await client.enroll("Ada", create_faceless_image())
    with pytest.raises(errors.PersonNotFound):
        await client.person("missing")
    with pytest.raises(FileNotFoundError):
        await client.identify(tmp_path / "missing.jpg")


async def test_reading_a_path_does_not_block_the_event_loop(client, tmp_path):
    os.mkfifo(path := tmp_path / "photo")
    # The writer times out, so a read in the event loop's thread fails the test and does not hang.
    writer = await asyncio.create_subprocess_exec(
        "sh", "-c", 'timeout "$1" cat > "$0"', path, str(TIMEOUT_S), stdin=asyncio.subprocess.PIPE
    )
    identification = asyncio.create_task(client.identify(path))
    await client.model()
    await writer.communicate(read_orl_image(1, 1))
    assert len((await identification)["faces"]) == 1


async def test_retry_resends_the_body(retry_delays):
    with run_failing_server("overloaded", 2, "1") as (url, request_bodies):
        async with AsyncClient(url, "key") as client:
            assert await client.enroll("Ada", io.BytesIO(b"the photo"), new=True) == SUCCESS_BODY
    assert [b"the photo" in body for body in request_bodies] == [True] * 3
    assert [delay_s >= 1 for delay_s in retry_delays] == [True] * 2


@pytest.mark.parametrize(("new", "expected_attempt_count"), [(True, 1), (False, 2)])
async def test_dropped_request_is_retried_if_idempotent(retry_delays, new, expected_attempt_count):
    with run_failing_server("dropped", math.inf) as (url, request_bodies):
        async with AsyncClient(url, "key") as client:
            with pytest.raises(errors.Unreachable):
                await client.enroll("Ada", b"the photo", new=new)
    assert len(request_bodies) == expected_attempt_count


@asynccontextmanager
async def connect_to_unresponsive_server(**options):
    """Yield a client, and the listening socket of a server that never responds."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        async with AsyncClient(f"127.0.0.1:{listener.getsockname()[1]}", "k", **options) as client:
            yield client, listener


async def test_timeout_error_names_its_cause(retry_delays):
    async with connect_to_unresponsive_server(timeout=0.05) as (client, _):
        with pytest.raises(errors.Unreachable, match=r"(?i)time"):
            await client.model()


async def test_cancellation_closes_the_connection():
    loop = asyncio.get_running_loop()
    async with asyncio.timeout(TIMEOUT_S), connect_to_unresponsive_server() as (client, listener):
        task = asyncio.create_task(client.model())
        with (await loop.sock_accept(listener))[0] as connection:
            assert await loop.sock_recv(connection, 4096)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            assert await loop.sock_recv(connection, 4096) == b""
