"""Fixtures: a server process, and Chromium with a fake camera that shows ORL person 1."""

import uuid

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.app.console.console_page import INSECURE_HOST, ConsolePage
from tests.browser import CHROMIUM_PATH
from tests.pictures import encode_image, open_orl_image
from tests.service import ApiClient, run_server_process

expect.set_options(timeout=30_000)


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(items):
    """Run each module on one worker, so that its browser and server start once."""
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


def generate_camera_frames():
    """Yield Motion JPEG frames: 800 px wide to test downscaling, off-center to test mirroring."""
    for image_number in (1, 3, 7):
        frame = Image.new("RGB", (800, 600), (70, 70, 70))
        frame.paste(open_orl_image(1, image_number).resize((322, 392)), (100, 100))
        yield encode_image(frame, "JPEG") * 16


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not CHROMIUM_PATH:
        pytest.skip("chromium is not on PATH")
    video_path = tmp_path_factory.mktemp("camera") / "person.mjpeg"
    video_path.write_bytes(b"".join(generate_camera_frames()))
    flags = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={video_path}",
        f"--host-resolver-rules=MAP {INSECURE_HOST} 127.0.0.1",
        "--no-proxy-server",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=flags)


@pytest.fixture(scope="module")
def console_server(browser, tmp_path_factory):
    with run_server_process(tmp_path_factory.mktemp("console") / "data") as api:
        yield api


@pytest.fixture
def collection(console_server):
    """An empty collection, with an admin key scoped to it."""
    name = uuid.uuid4().hex
    console_server("POST", "/v1/collections", json={"name": name}).raise_for_status()
    response = console_server("POST", "/v1/admin/keys", json={"role": "admin", "collection": name})
    return ApiClient(console_server.http, name, response.json()["key"])


@pytest.fixture
def console(browser, console_server):
    with browser.new_context() as context:
        console = ConsolePage(context.new_page(), console_server.url)
        yield console
    assert console.errors == []
