"""The Cameras pages, against a snapshot server on loopback, and a video file on Identify."""

import base64
import io
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.app.console.capture_page import get_sample_counts, open_capture_page
from tests.app.console.console_page import HTML_NAME
from tests.pictures import create_group_image, encode_image

PASSWORD = "s3cret-word"
AUTHORIZATION = "Basic " + base64.b64encode(f"viewer:{PASSWORD}".encode()).decode()


def create_scene(*portraits):
    return Image.open(io.BytesIO(create_group_image(*portraits)))


class SnapshotHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        is_authorized = self.headers["Authorization"] == AUTHORIZATION
        body = self.server.jpeg if is_authorized else b""
        self.send_response(self.server.status if is_authorized else 401)
        self.send_header("WWW-Authenticate", 'Basic realm="camera"')
        self.send_header("Content-Type", "image/jpeg")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def camera():
    """Shows ORL person 2 on the left, and person 4 on the right."""
    with ThreadingHTTPServer(("127.0.0.1", 0), SnapshotHandler) as server:
        server.jpeg = encode_image(create_scene((2, 4, 2), (4, 1, 1.8)), "JPEG", quality=95)
        server.status = 200
        server.url = f"http://viewer:{PASSWORD}@127.0.0.1:{server.server_port}/snapshot.jpg"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def console(browser, console_server):
    with open_capture_page(browser, console_server.url, "phone") as console:
        yield console


def get_region(api):
    return api.get("/v1/cameras")["items"][0]["region"]


def drag_across_region_editor(page, start, end, *, with_touch):
    box = page.get_by_role("application").bounding_box()
    points = [
        {"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]}
        for x, y in (start, end)
    ]
    if with_touch:
        session = page.context.new_cdp_session(page)
        for kind, touches in (("Start", points[:1]), ("Move", points[1:]), ("End", [])):
            session.send(
                "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": touches}
            )
    else:
        page.mouse.move(**points[0])
        page.mouse.down()
        page.mouse.move(**points[1])
        page.mouse.up()


def test_camera_is_added_watched_used_to_enroll_and_deleted(console, collection, camera):
    page = console.page
    labels = page.locator(".face-box")
    collection.enroll(2, name=HTML_NAME)
    collection(
        "PATCH", f"/v1/collections/{collection.collection}", json={"require_consent": True}
    ).raise_for_status()
    console.open_route(collection, "Cameras")
    page.set_viewport_size({"width": 320, "height": 600})
    for link in page.locator("header nav a").all():
        expect(link).to_be_in_viewport(ratio=1)
        assert link.evaluate("link => link.scrollWidth <= link.clientWidth")
    console.click_button("Add a camera")
    for url, message in (
        (camera.url.replace("http", "ftp"), "The URL must have the form"),
        (camera.url.replace(PASSWORD, "wrong"), "rejected the user name or password"),
        (camera.url, "Connected: 520 × 320"),
    ):
        console.fill_field("URL", url)
        console.click_button("Test the connection")
        console.expect_text(message)
    console.expect_http_error(422)
    expect(page.locator("dialog canvas")).to_be_visible()
    console.fill_field("Name", "door")
    door_select = page.get_by_label("Does it open a door?")
    expect(door_select).to_have_value("reject_spoof")
    door_select.select_option("off")  # the liveness networks judge some ORL photos to be spoofs
    console.audit_page()
    console.click_button("Add")
    expect(labels).to_have_text([HTML_NAME, "Unknown"])
    console.audit_page()

    page.locator(".track", has_text="Unknown").get_by_role("button").click()
    console.fill_field("Name", "Ada")
    page.get_by_label("Consent was given (required)").check()
    console.click_button("Enroll as “Ada”")
    expect(labels).to_have_text([HTML_NAME, "Ada"])
    assert get_sample_counts(collection) == {HTML_NAME: 3, "Ada": 1}
    console.click_button("Undo")
    console.expect_text("Photo removed")
    assert get_sample_counts(collection) == {HTML_NAME: 3}

    console.click_button("Region")
    drag_across_region_editor(page, (0.9, 0.9), (0.5, 0.2), with_touch=False)
    console.expect_text("40% wide, 70% high, 50% from the left, 20% from the top")
    drag_across_region_editor(page, (0.1, 0.1), (0.5, 0.9), with_touch=True)
    page.get_by_role("application").press("ArrowLeft")
    page.get_by_role("application").press("Shift+ArrowUp")
    console.audit_page()
    console.click_button("Save")
    expect(labels).to_have_text([HTML_NAME])
    expected_region = {"x": 0.08, "y": 0.1, "width": 0.4, "height": 0.78}
    assert get_region(collection) == pytest.approx(expected_region, abs=0.01)

    console.click_button("Edit")
    assert PASSWORD not in page.content() + page.get_by_label("URL").input_value()
    console.click_button("Test the connection")
    console.expect_text("Connected")
    console.fill_field("Name", "gate")
    console.click_button("Save")
    console.expect_heading("gate")
    expect(labels).to_have_text([HTML_NAME])

    page.route("**/view?*", lambda _: None)  # never answered
    console.expect_text("The server is slow to answer")
    expect(labels).to_have_count(0)
    page.unroute_all()
    console.open_page("Cameras")
    expect(page.locator(".camera canvas")).to_be_visible()
    camera.status = 404
    expect(page.locator(".camera")).to_contain_text("no stream at this path")
    console.audit_page()
    console.open_page("gate")
    console.click_button("Disable")
    console.expect_text("This camera is disabled")
    console.click_button("Delete")
    console.click_button("Delete")
    console.expect_text("No cameras yet")


def test_video_file_lists_its_tracks_and_shows_their_boxes(console, collection, tmp_path):
    page, path = console.page, tmp_path / "clip.webm"
    with av.open(path, "w") as container:
        stream = container.add_stream("libvpx", rate=5, width=260, height=320, bit_rate=10**6)
        for scene in [create_scene((2, 4, 2))] * 5 + [Image.new("RGB", (260, 320))] * 5:
            container.mux(stream.encode(av.VideoFrame.from_image(scene)))
        container.mux(stream.encode())
    collection.enroll(2, name="Ada")
    console.open_route(collection, "Identify")
    with page.expect_file_chooser() as chooser:
        console.click_button("Choose a file")
    chooser.value.set_files(path)
    expect(page.locator(".track h2")).to_have_text(["Ada"])
    page.locator("video").evaluate("video => video.currentTime = 1.8")
    expect(page.locator(".face-box")).to_have_count(0)
    page.locator(".track button").click()
    expect(page.locator(".face-box.match")).to_have_text("Ada")
    console.audit_page()

    console.upload_images(**{"broken.mp4": b"not a video"})
    expect(page.locator(".caption.error")).to_contain_text("video")
    console.expect_http_error(415)
