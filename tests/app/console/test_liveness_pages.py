"""Liveness in the console, with the real networks."""

import base64
import io

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.app.console.capture_page import open_capture_page
from tests.app.console.test_camera_pages import camera  # noqa: F401
from tests.models import require_liveness_model_paths
from tests.photos import require_shared_path
from tests.pictures import create_group_image, encode_image

SPOOF_LABEL = "Photo or screen"
# Shows the images in turn on the canvas of `set_camera_scene`.
CYCLE_SCENES_SCRIPT = """async (images) => {
  const scenes = await Array.fromAsync(images, (base64) =>
    createImageBitmap(new Blob([Uint8Array.fromBase64(base64)])));
  let index = 0;
  clearInterval(window.sceneTimer);
  window.sceneTimer = setInterval(() => (window.scene = scenes[index++ % scenes.length]), 100);
}"""
# Shortens the countdown and the delay between examples, but not the expiry of a result.
SHORTEN_DELAYS_SCRIPT = """() => {
  const originalSetTimeout = setTimeout;
  window.setTimeout = (callback, delay, ...rest) =>
    originalSetTimeout(callback, [500, 1000].includes(delay) ? 100 : delay, ...rest);
}"""


@pytest.fixture
def console(browser, console_server):
    require_liveness_model_paths()
    with open_capture_page(browser, console_server.url, "desktop") as console:
        yield console


def create_print_image(*portraits):
    """Grayscale faces in a frame with some color, which is how a print looks to the networks."""
    image = Image.open(io.BytesIO(create_group_image(*portraits)))
    image.paste("#3050a0", (0, 0, image.width, 20))
    return encode_image(image, "JPEG", quality=90)


def select_door_option(page, label):
    page.get_by_label("Does it open a door?").select_option(label=label)


def create_door_key(console, source):
    console.page.evaluate("location.assign('#/keys')")
    console.click_button("New key")
    console.fill_field("What it is for", "Door")
    console.fill_field("Source (optional)", source)
    select_door_option(console.page, "Yes: require a live face")
    console.audit_page()
    console.click_button("Create")
    api_key = console.page.get_by_label("Key", exact=True).input_value()
    console.click_button("Done")
    console.expect_text(f"records as {source} · requires a live face")
    return api_key


def test_spoof_is_neither_named_nor_offered_for_enrollment(console, collection, camera):  # noqa: F811
    page, image = console.page, create_print_image((2, 4, 2))
    camera.jpeg = create_print_image((2, 4, 2), (4, 1, 2))
    labels, card = page.locator(".face-box"), page.locator(".face-result")
    collection.enroll(2, name="Ada")
    console.open_route(collection, "Identify")
    console.set_camera_scene(image)
    console.click_button("Start the camera")
    expect(labels).to_have_text([SPOOF_LABEL])
    with page.expect_response("**/v1/identify?*"):
        console.click_button("Freeze")
    expect(card).to_contain_text("looks like a print or a screen")
    expect(card.get_by_role("button")).to_have_count(0)
    console.audit_page()
    console.upload_images(face=image)
    expect(card.get_by_role("button", name="Add to Ada")).to_be_visible()

    console.open_page("Cameras")
    console.click_button("Add a camera")
    console.fill_field("URL", camera.url)
    console.fill_field("Name", "gate")
    console.click_button("Add")
    expect(labels).to_have_text([SPOOF_LABEL] * 2)
    expect(page.locator(".track button:visible")).to_have_count(0)
    console.audit_page()
    console.click_button("Edit")
    select_door_option(page, "Yes: require a live face")
    console.click_button("Save")
    console.expect_text("Requires a live face")
    console.open_page("Calibrate liveness", "Calibrate gate")
    page.evaluate(SHORTEN_DELAYS_SCRIPT)
    console.click_button("Start")
    console.expect_text("Only one face may be in view")
    camera.jpeg = image
    console.expect_text("Keep moving slowly")
    console.click_button("Stop")
    console.audit_page()
    assert collection.get("/v1/admin/liveness")["items"] == []
    page.go_back()
    console.click_button("Disable")
    console.expect_text("This camera is disabled")

    console.open_page("Events")
    spoof_event = page.locator(".event", has_text=SPOOF_LABEL).first
    expect(spoof_event.get_by_role("button")).to_have_text(["Delete"])
    console.audit_page()
    console.open_page("Notifications")
    console.click_button("New webhook")
    console.fill_field("URL", f"http://127.0.0.1:{camera.server_port}/hook")
    page.get_by_label("Notify about").select_option(label="Photos and screens only")
    console.click_button("Create")
    console.click_button("Done")
    assert collection.get("/v1/admin/webhooks")["items"][0]["event_types"] == ["face.spoof"]

    console.set_camera_scene(image)
    kiosk_key = collection("POST", "/v1/admin/keys", json={"role": "identify", "source": "lobby"})
    page.evaluate("key => location.assign(`#key=${key}`)", kiosk_key.json()["key"])
    console.expect_heading("Photos and screens are not accepted")
    console.sign_in(collection.key)

    page.evaluate("location.assign('#/collections')")
    console.click_button(f"Edit {collection.collection}")
    page.get_by_label("Liveness").select_option(label="Require a live face")
    console.audit_page()
    console.click_button("Save")
    console.expect_text("requires a live face")
    console.open_page("Identify")
    expect(page.get_by_role("checkbox")).to_be_disabled()
    console.upload_images(small=create_group_image((2, 4, 0.45)))
    expect(card).to_contain_text("Only a live face is named here")
    expect(card.get_by_role("button")).to_have_count(0)
    console.audit_page()


def read_frames(directory):
    paths = sorted((directory / "part1").iterdir())[:6]
    return [encode_image(Image.open(path).resize((400, 300)), "JPEG", quality=95) for path in paths]


def set_camera_frames(console, images):
    console.set_camera_scene(images[0])
    console.page.evaluate(CYCLE_SCENES_SCRIPT, [base64.b64encode(i).decode() for i in images])


def capture_step(console, title, images):
    heading = console.page.locator(".card h2")
    set_camera_frames(console, images)
    expect(heading).to_contain_text(title)
    console.click_button("Start")
    expect(heading).not_to_contain_text(title, timeout=120_000)


def test_webcam_is_calibrated_and_its_kiosk_greets_only_a_live_face(console, collection):
    directory = require_shared_path("data/liveness/webcam")
    live_images, attack_images = (read_frames(directory / kind) for kind in ("live", "attack"))
    attack_images.append(live_images.pop())  # an attack that gets in, so that the rates differ
    page, source = console.page, "floor 1/door"
    fields, files = {"person": "Ada", "face": "largest"}, {"image": live_images[0]}
    collection("POST", "/v1/enroll", data=fields, files=files).raise_for_status()
    console.sign_in(collection.key)
    door_key = create_door_key(console, source)
    console.set_camera_scene(live_images[0])
    console.open_page("Liveness")
    console.click_button("Calibrate a camera")
    console.fill_field("Source", source)
    console.click_button("Continue")
    page.evaluate(SHORTEN_DELAYS_SCRIPT)
    capture_step(console, "Show your face", live_images)
    console.click_button("Skip")
    console.click_button("Skip")
    console.expect_text("Not kept yet")

    console.click_button("Add more examples")
    console.click_button("Skip")
    console.click_button("Skip")
    capture_step(console, "Show a phone screen", attack_images)
    console.expect_text("Photos and screens that get in")
    [calibration] = collection.get("/v1/admin/liveness")["items"]
    outcome = "Kept. It beats the default" if calibration["kept"] else "Not kept"
    expect(page.locator(".card .notice")).to_contain_text(outcome)
    assert calibration["source"] == source
    displayed_rates = [float(text[:-1]) / 100 for text in page.locator("td").all_inner_texts()]
    rate_names = ("apcer", "default_apcer", "bpcer", "default_bpcer")
    assert displayed_rates == pytest.approx([calibration[name] for name in rate_names], abs=0.001)
    console.audit_page()

    set_camera_frames(console, attack_images[4:5])
    page.evaluate("key => location.assign(`#key=${key}`)", door_key)
    console.expect_heading("Photos and screens are not accepted")
    set_camera_frames(console, live_images[:1])
    console.expect_heading("Hello, Ada")

    console.sign_in(collection.key)
    page.evaluate("location.assign('#/liveness')")
    expect(page.locator(".calibration")).to_contain_text(outcome)
    console.audit_page()
    console.click_button(f"Delete: {source}")
    console.click_button("Delete")
    console.expect_text("Every camera uses the default")
