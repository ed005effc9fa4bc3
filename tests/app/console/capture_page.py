"""Page object and images for the tests of the Enroll and Identify pages."""

import base64
import io
from contextlib import contextmanager

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from tests.app.console.console_page import ConsolePage
from tests.pictures import encode_image, open_orl_image

DEVICES = {
    "desktop": {"viewport": {"width": 1280, "height": 720}},
    "phone": {"viewport": {"width": 375, "height": 600}, "has_touch": True, "is_mobile": True},
}
GROUP_COLUMN_COUNT, GROUP_ROW_COUNT = 10, 4

# Replaces the camera with a canvas, which shows `scene` and keeps emitting frames.
SET_SCENE_SCRIPT = """async (base64) => {
  const scene = await createImageBitmap(new Blob([Uint8Array.fromBase64(base64)]));
  if (!window.scene) {
    const canvas = document.createElement("canvas");
    Object.assign(canvas, { width: scene.width, height: scene.height });
    setInterval(() => canvas.getContext("2d").drawImage(window.scene, 0, 0), 100);
    navigator.mediaDevices.getUserMedia = async () => canvas.captureStream();
  }
  window.scene = scene;
}"""
STALL_SCRIPT = """() => {
  const originalFetch = fetch;
  window.stall = Promise.withResolvers();
  window.fetch = async (url, options) => {
    const response = await originalFetch(url, options);
    if (!/identify|detect/.test(url)) return response;
    document.documentElement.dataset.stalled = true;
    return stall.promise.then(() => response);
  };
}"""
# True if the element is within the viewport, and not under the fixed navigation bar.
IS_ON_SCREEN_SCRIPT = """(element) => {
  const { left, top, width, bottom } = element.getBoundingClientRect();
  const isTopmostAt = (y) => element.contains(document.elementFromPoint(left + width / 2, y));
  return isTopmostAt(top + 2) && isTopmostAt(bottom - 2);
}"""


def create_large_group_image():
    """All 40 ORL people in rows, shoulder to shoulder."""
    frame = Image.new("RGB", (120 * GROUP_COLUMN_COUNT, 140 * GROUP_ROW_COUNT), (70, 70, 70))
    for index in range(GROUP_COLUMN_COUNT * GROUP_ROW_COUNT):
        row, column = divmod(index, GROUP_COLUMN_COUNT)
        face = open_orl_image(index + 1, 1).resize((115, 140))
        frame.paste(face, (120 * column, 140 * row))
    return encode_image(frame, "JPEG", quality=95)


def encode_rotated_webp(data):
    """Return the image `data` stored upside down, with the EXIF orientation that corrects it."""
    exif = Image.Exif()
    exif[0x0112] = 3
    return encode_image(Image.open(io.BytesIO(data)).rotate(180), "WEBP", exif=exif, quality=95)


def compute_correlation(first, second):
    pixels = [np.ravel(image.convert("L").resize((48, 48))) for image in (first, second)]
    return np.corrcoef(pixels)[0, 1]


class CapturePage(ConsolePage):
    def __init__(self, page, url, has_touch):
        super().__init__(page, url)
        self.has_touch = has_touch

    def open_route(self, api, title):
        self.sign_in(api.key)
        self.open_page(title)

    def set_camera_scene(self, image):
        self.page.evaluate(SET_SCENE_SCRIPT, base64.b64encode(image).decode())

    def press_picture(self, x_fraction, y_fraction):
        """Tap or click a point of the picture, whichever element is there."""
        self.page.locator(".frame").scroll_into_view_if_needed()
        frame = self.page.locator(".frame").bounding_box()
        press = self.page.touchscreen.tap if self.has_touch else self.page.mouse.click
        press(frame["x"] + x_fraction * frame["width"], frame["y"] + y_fraction * frame["height"])

    def capture_element(self, locator):
        return Image.open(io.BytesIO(locator.screenshot()))

    def expect_picture(self, data):
        overlay = self.page.locator(".frame > :last-child")
        overlay.evaluate("element => element.style.opacity = 0")
        displayed = self.capture_element(self.page.locator(".frame"))
        overlay.evaluate("element => element.style.opacity = null")
        assert compute_correlation(displayed, Image.open(io.BytesIO(data))) > 0.8

    def expect_on_screen(self, text):
        element = self.page.get_by_text(text).first
        expect(element).to_be_visible()
        assert element.evaluate(IS_ON_SCREEN_SCRIPT)

    @contextmanager
    def stall_face_responses(self):
        """Delay the responses until the block exits. Yields a function that waits for the first."""
        self.page.evaluate(STALL_SCRIPT)
        yield lambda: expect(self.page.locator("html")).to_have_attribute("data-stalled", "true")
        self.page.evaluate("stall.resolve()")


@contextmanager
def open_capture_page(browser, url, device):
    with browser.new_context(**DEVICES[device]) as context:
        console = CapturePage(context.new_page(), url, DEVICES[device].get("has_touch", False))
        yield console
    # Chromium logs each 409, with which the server reports that a typed name exists.
    assert [error for error in console.errors if "status of 409" not in error] == []


def get_sample_counts(api):
    return {person["name"]: person["sample_count"] for person in api.get("/v1/people")["items"]}
