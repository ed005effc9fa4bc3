import base64
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from PIL import Image

from faceroll.errors import ServiceError
from faceroll.runtime.memory_budget import MemoryBudget
from tests.oversized_images import SIDE, build_jpeg_with_scans, build_oversized_images, build_webp
from tests.photos import read_orl_image
from tests.pictures import encode_image, open_orl_image
from tests.service import ADMIN_KEY, parse_problem, run_server_process

MEMORY_CAP_BYTES = 2 * 10**9


@pytest.fixture(scope="module")
def capped_server(tmp_path_factory):
    """A server with a memory cap, whose /healthz is polled for as long as it runs."""
    if not hasattr(psutil.Process, "rlimit"):
        pytest.skip("needs Linux's prlimit")
    is_finished = threading.Event()

    def poll_health():
        while not is_finished.wait(0.1):
            api.http.get("/healthz", timeout=30).raise_for_status()

    directory = tmp_path_factory.mktemp("capped") / "data"
    with run_server_process(directory, workers=4) as api, ThreadPoolExecutor() as executor:
        api.enroll(1)
        psutil.Process(api.process.pid).rlimit(psutil.RLIMIT_DATA, (MEMORY_CAP_BYTES,) * 2)
        health = executor.submit(poll_health)
        try:
            yield api
        finally:
            is_finished.set()
        health.result()


def test_oversized_images_are_rejected_in_every_format(capped_server):
    responses = {
        name: capped_server.post_images("/v1/identify", data)
        for name, data in build_oversized_images().items()
    }
    assert {name: r.text for name, r in responses.items() if r.status_code != 413} == {}
    assert "FACEROLL_MAX_DECODE_MEGABYTES is 1024" in responses["WebP"].text


def test_every_route_applies_the_budget(capped_server):
    photo, webp = read_orl_image(1, 1), build_webp(SIDE)
    requests = [
        ("/v1/preview", [("image", webp)], {}),
        ("/v1/enroll", [("image", photo), ("image", webp)], {"person": "p1"}),
        ("/v1/verify", [("image", photo), ("reference", webp)], {}),
        ("/v1/vision/face/recognize", [("image", webp)], {}),
        ("/api/v1/detection/detect", [("file", webp)], {}),
        ("/api/v1/verification/verify", [("source_image", webp), ("target_image", photo)], {}),
    ]
    for path, files, fields in requests:
        response = capped_server(
            "POST", path, headers={"x-api-key": ADMIN_KEY}, files=files, data=fields
        )
        assert "FACEROLL_MAX_DECODE_MEGABYTES" in response.text, path


def test_import_rejects_a_chip_that_is_expensive_to_decode(capped_server):
    [sample, *_] = capped_server.get("/v1/export")["items"]
    for chip in (build_jpeg_with_scans(192, 1000), build_webp(SIDE)):
        sample["chip"] = base64.b64encode(chip).decode()
        body = {"person": {"name": "Imported"}, "samples": [sample]}
        response = capped_server("POST", "/v1/import", json=body)
        assert parse_problem(response) == (415, "unreadable_image")


def test_concurrent_large_images_wait_for_memory(capped_server):
    frame = Image.new("RGB", (16_320, 12_240), "gray")
    frame.paste(open_orl_image(1, 4).resize((920, 1120)), (9000, 6000))
    jpeg = encode_image(frame, "JPEG")
    del frame
    webp = build_webp(7500)  # each takes most of the budget

    def verify_jpeg():
        return capped_server("POST", "/v1/verify", files={"image": jpeg, "reference": jpeg})

    with ThreadPoolExecutor(8) as executor:
        previews = [
            executor.submit(capped_server.post_images, "/v1/preview", webp) for _ in range(3)
        ]
        assert [preview.result().status_code for preview in previews] == [200] * 3
        verification = executor.submit(verify_jpeg)
        for [face] in executor.map(capped_server.identify_faces, [jpeg] * 3):
            assert face["person"]["name"] == "p1"
            assert 9000 <= face["box"]["x"] + face["box"]["width"] / 2 <= 9920
        assert verification.result().json()["decision"] == "match"


def test_reservation_times_out_as_overloaded_and_leaks_nothing():
    budget = MemoryBudget(10, timeout_s=0.01)
    with (
        budget.reserve_bytes(6),
        pytest.raises(ServiceError, match="overloaded"),
        budget.reserve_bytes(5),
    ):
        pass
    with budget.reserve_bytes(6), budget.reserve_bytes(4):
        pass
