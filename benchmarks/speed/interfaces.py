"""The latency of one 640×480 image through each interface."""

import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from playwright.sync_api import Response, sync_playwright

from benchmarks.harness import (
    LFW_HELD_OUT,
    Resources,
    measure_interleaved_ms,
    measure_wall_ms,
    print_header,
    print_row,
)
from benchmarks.images import create_frame, sample_photos
from benchmarks.services import ServiceClient, enroll_standard_gallery, run_faceroll
from faceroll import Client
from tests.browser import CHROMIUM_PATH
from tests.postgres import run_postgres

FRAME_COUNT = 100
COMMAND_RUN_COUNT = 5
LIVE_VIEW_DURATION_MS = 6000


def measure_live_view_ms(client: ServiceClient, video_path: Path) -> float:
    """Return the median interval between identify responses in the console's camera view."""
    chromium_flags = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={video_path}",
        "--no-proxy-server",
    ]
    response_times_s = []

    def record_response(response: Response) -> None:
        if "/v1/identify" in response.url:
            response_times_s.append(time.monotonic())

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=CHROMIUM_PATH, args=chromium_flags
        ).new_page()
        page.on("response", record_response)
        page.goto(f"{client.url}#key={client.api_key}")
        page.get_by_role("link", name="Identify").click()
        page.get_by_role("button", name="Start the camera").click()
        page.wait_for_timeout(LIVE_VIEW_DURATION_MS)
    return 1e3 * np.median(np.diff(response_times_s))


def measure_command_ms(client: ServiceClient, *arguments: object) -> float:
    return statistics.median(
        measure_wall_ms(client.run_command, *arguments) for _ in range(COMMAND_RUN_COUNT)
    )


def report_interfaces(resources: Resources) -> None:
    lfw, rng = resources.load_dataset(LFW_HELD_OUT), np.random.default_rng(2)
    frames = [create_frame((640, 480), photo, rng) for photo in sample_photos(lfw, FRAME_COUNT)]
    with (
        run_postgres() as postgres,
        run_faceroll(resources) as client,
        run_faceroll(resources, database_url=postgres.create_database()) as postgres_client,
        Client(client.url, client.api_key) as library_client,
        tempfile.TemporaryDirectory() as directory,
    ):
        enroll_standard_gallery(client, lfw)
        enroll_standard_gallery(postgres_client, lfw)
        enrolled_name = client.get_json("/v1/people", limit=1)["items"][0]["name"]
        issued_key = client.post_json("/v1/admin/keys", role="identify")["key"]
        operations = {
            "HTTP": client.identify_image,
            "HTTP, with an issued key": replace(client, api_key=issued_key).identify_image,
            "HTTP, on PostgreSQL": postgres_client.identify_image,
            "Python client": library_client.identify,
            "CompreFace route": lambda frame: client.send_request(
                "POST", "/api/v1/recognition/recognize", files={"file": frame}
            ).raise_for_status(),
            "DeepStack route": lambda frame: client.post_image(
                "/v1/vision/face/recognize", frame
            ).raise_for_status(),
            "Verify against a name": lambda frame: library_client.verify(
                frame, person=enrolled_name
            ),
            "Verify against a photo": lambda frame: library_client.verify(
                frame, reference=frames[0]
            ),
        }
        medians_ms = measure_interleaved_ms(list(operations.values()), frames)
        times_ms = dict(zip(operations, medians_ms, strict=True))

        for index, frame in enumerate(frames):
            Path(directory, f"{index}.jpg").write_bytes(frame)
        times_ms["faceroll --help"] = measure_command_ms(client, "--help")
        times_ms["faceroll identify, one photo"] = measure_command_ms(
            client, "identify", Path(directory, "0.jpg")
        )
        times_ms[f"faceroll identify, per photo of {len(frames)}"] = measure_command_ms(
            client, "identify", directory
        ) / len(frames)
        video_path = Path(directory, "camera.mjpeg")
        video_path.write_bytes(frames[0] * 30)
        times_ms["Console live view, per frame"] = measure_live_view_ms(client, video_path)
    print_header("Interface", "Median, ms")
    for interface, time_ms in times_ms.items():
        print_row(interface, f"{time_ms:.1f}")
