import asyncio
import io
import json
import struct
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import httpx2
import psutil
import pytest
from PIL import Image

from faceroll.api import body_limits
from faceroll.runtime.profiles import ProfileManager
from tests.photos import read_orl_image
from tests.pictures import create_group_image, encode_image
from tests.service import (
    ADMIN_HEADERS,
    ADMIN_KEY,
    parse_problem,
    run_app_in_process,
    run_server_process,
    wait_until,
)


def create_png_declaring_side(side):
    """A small PNG whose header claims a huge picture."""
    png = bytearray(encode_image(Image.new("RGB", (8, 8))))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    return bytes(png)


def test_each_limit_is_settable_and_refuses_by_name(tmp_path):
    limits = {"max_photos": 2, "max_faces": 1, "max_megapixels": 1, "max_photo_megabytes": 1}
    with run_app_in_process(tmp_path, **limits) as api:
        rejections = {
            "2 photos": api.post_images("/v1/enroll", *[read_orl_image(1, 1)] * 3, person="Ada"),
            "2 faces": api.post_images("/v1/identify", create_group_image((1, 1, 2), (2, 1, 2))),
            "1100×1000": api.post_images(
                "/v1/identify", encode_image(Image.new("L", (1100, 1000)))
            ),
            "1 MB": api("POST", "/v1/identify", json={"image": "A" * 1_500_000}),
            "at most 1 MB": api("POST", "/v1/collections", content=io.BytesIO(bytes(2**21))),
        }
        for cause, response in rejections.items():
            assert parse_problem(response) == (413, "too_large")
            assert cause in response.json()["detail"]


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs Linux's prlimit")
def test_endless_uploads_and_huge_claims_are_refused_under_a_memory_cap(tmp_path):
    def generate_chunks(start):
        yield start
        yield from (bytes(2**20) for _ in range(600))

    part = b'--x\r\nContent-Disposition: form-data; name="image"\r\n\r\n'
    with run_server_process(tmp_path / "data", max_request_megabytes=80) as api:
        api.enroll_many([1])
        process = psutil.Process(api.process.pid)
        cap = process.memory_info().data + 300 * 2**20
        process.rlimit(psutil.RLIMIT_DATA, (cap, cap))
        for kind in ("multipart/form-data; boundary=x", "application/json", "image/png"):
            response = api(
                "POST",
                "/v1/identify",
                content=generate_chunks(part),
                headers={"Content-Type": kind},
            )
            assert parse_problem(response) == (413, "too_large")
        for side in (15_000, 60_000):
            assert parse_problem(
                api.post_images("/v1/identify", create_png_declaring_side(side))
            ) == (
                413,
                "too_large",
            )
        assert api.identify_name(read_orl_image(1, 1)) == "p1"


def test_overload_is_refused_and_not_queued(tmp_path):
    with run_app_in_process(tmp_path, workers=1, max_queue=1) as api, ThreadPoolExecutor(2) as pool:
        release = threading.Event()
        api.container.workers.executor.submit(release.wait)
        waiting = [
            pool.submit(api.post_images, "/v1/identify", read_orl_image(1, 1)) for _ in range(2)
        ]
        wait_until(lambda: api.container.workers.in_flight_count == 2)
        refused = api.post_images("/v1/identify", read_orl_image(1, 1))
        release.set()
        assert parse_problem(refused) == (503, "overloaded")
        assert refused.headers["Retry-After"] == "1"
        assert [request.result().status_code for request in waiting] == [200, 200]


def test_it_is_not_ready_until_its_workers_are(tmp_path, monkeypatch):
    compiled = threading.Event()
    monkeypatch.setattr(ProfileManager, "warm_up", lambda _: compiled.wait())
    with run_app_in_process(tmp_path) as api:
        api.container.scheduler.galleries_loaded.wait()
        early = api("GET", "/readyz")
        compiled.set()
        assert parse_problem(early) == (503, "starting")
        wait_until(lambda: api("GET", "/readyz").is_success)


def test_stalled_uploads_without_a_key_block_nobody_and_are_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(body_limits, "BODY_READ_TIMEOUT_S", 1)
    all_sent = asyncio.Barrier(3)

    async def generate_stalled_body():
        yield b'--x\r\nContent-Disposition: form-data; name="image"\r\n\r\n'.ljust(2**20)
        await all_sent.wait()
        await asyncio.Event().wait()

    async def send_requests(app):
        async with httpx2.AsyncClient(
            transport=httpx2.ASGITransport(app), base_url="http://x"
        ) as http:
            form = {"Content-Type": "multipart/form-data; boundary=x"}
            posts = (
                http.post("/v1/vision/face", content=generate_stalled_body(), headers=form)
                for _ in "12"
            )
            stalled = asyncio.gather(*posts)
            await all_sent.wait()
            keyed = await http.post(
                "/v1/identify", files={"image": read_orl_image(1, 1)}, headers=ADMIN_HEADERS
            )
            return keyed, await stalled

    with run_app_in_process(tmp_path, max_request_megabytes=1) as api:
        keyed, stalled = api.http.portal.call(send_requests, api.http.app)
    assert keyed.status_code == 200
    assert all("paused" in response.text for response in stalled)


def test_parallel_requests_give_the_answers_of_serial_ones(populated_collection):
    photos = [read_orl_image(person, 7) for person in range(1, 25)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(populated_collection.identify_faces, photos)) == [
            populated_collection.identify_faces(photo) for photo in photos
        ]


def test_only_listed_origins_may_call_from_a_browser(tmp_path, server):
    def allowed(api, origin):
        asking = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        return api.http.options("/v1/identify", headers=asking).headers.get(
            "Access-Control-Allow-Origin"
        )

    with run_app_in_process(tmp_path, cors_origins="https://a.example/, https://b.example") as api:
        assert allowed(api, "https://a.example") == "https://a.example"
        assert allowed(api, "https://c.example") is None
    assert allowed(server, "https://a.example") is None


def test_logs_and_metrics_hold_routes_and_ids_but_nothing_a_user_sent(tmp_path):
    with run_server_process(tmp_path / "data") as api:
        api("POST", "/v1/collections", json={"name": "Quill"})
        api.collection = "Quill"
        api.enroll(1, name="Ada Quill")
        api.identify_faces(read_orl_image(1, 1))
        response = api("GET", "/v1/people/Quill", headers={"X-Request-ID": "Quill"})
        metrics = api("GET", "/metrics").text
    entries = [json.loads(line) for line in api.log.read_text().splitlines()]
    [entry] = [e for e in entries if e.get("request_id") == response.headers["X-Request-ID"]]
    assert (entry["route"], entry["status"]) == ("/v1/people/{person_id}", 404)
    assert 'faceroll_decisions_total{decision="match"} 1.0' in metrics
    assert not any(secret in api.log.read_text() + metrics for secret in ("Quill", ADMIN_KEY))
