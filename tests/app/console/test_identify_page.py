import io
from base64 import b64decode
from itertools import combinations

import pytest
from PIL import Image, ImageFilter
from playwright.sync_api import expect

from tests.app.console.capture_page import (
    DEVICES,
    compute_correlation,
    create_large_group_image,
    encode_rotated_webp,
    get_sample_counts,
    open_capture_page,
)
from tests.photos import read_orl_image
from tests.pictures import create_group_image, encode_image, open_orl_image

LONG_NAME = "María de los Ángeles Fernández-Villaverde"
# Returns the rectangles of the visible matching elements, and whether their text is clipped.
MEASURE_SCRIPT = """(elements) => elements.filter((e) => e.checkVisibility()).map((e) => (
  { ...e.getBoundingClientRect().toJSON(), isClipped: e.scrollWidth > e.clientWidth }))"""
# Collects the distinct texts of the first face box in `labels`, in their order of appearance.
RECORD_LABELS_SCRIPT = """() => {
  window.labels = new Set();
  new MutationObserver(() => {
    const box = document.querySelector(".face-box");
    if (box) labels.add(box.textContent);
  }).observe(document.body, { childList: true, subtree: true });
}"""


@pytest.fixture(params=DEVICES)
def console(request, browser, console_server, collection):
    with open_capture_page(browser, console_server.url, request.param) as console:
        console.open_route(collection, "Identify")
        yield console


def has_overlap(first, second):
    width = min(first["right"], second["right"]) - max(first["left"], second["left"])
    height = min(first["bottom"], second["bottom"]) - max(first["top"], second["top"])
    return width > 1 and height > 1


def assert_labels_are_readable(page):
    frame, labels, boxes = (
        page.locator(selector).evaluate_all(MEASURE_SCRIPT)
        for selector in (".frame", ".face-box > span", ".face-box")
    )
    assert labels
    for label in labels:
        assert not label["isClipped"]
        assert all(label[side] >= frame[0][side] - 1 for side in ("left", "top"))
        assert all(label[side] <= frame[0][side] + 1 for side in ("right", "bottom"))
        assert sum(has_overlap(label, box) for box in boxes) <= 1
    assert not any(has_overlap(*pair) for pair in combinations(labels, 2))


def test_name_is_removed_while_the_server_stalls(console, collection):
    page = console.page
    collection.enroll(2, name="Ada")
    console.set_camera_scene(create_group_image((2, 1, 2)))
    console.disable_camera_liveness()
    console.click_button("Start the camera")
    expect(page.locator(".face-box")).to_have_text("Ada")
    with console.stall_face_responses() as wait_for_stall:
        wait_for_stall()
        console.set_camera_scene(create_group_image((4, 1, 2)))
        expect(page.locator("main")).not_to_contain_text("Ada")
        console.expect_on_screen("The server is slow to answer")
        page.evaluate(RECORD_LABELS_SCRIPT)
    expect(page.locator(".face-box")).to_have_text("Unknown")
    assert page.evaluate("[...labels]")[-2:] == ["Checking…", "Unknown"]


def test_poor_view_is_distinguished_from_a_stranger(console, collection):
    collection.enroll(2, name="Ada", external_id="E1")
    face = open_orl_image(4, 1).resize((276, 336))
    card = console.page.locator(".face-result")
    console.upload_images(blurred=encode_image(face.filter(ImageFilter.GaussianBlur(9))))
    expect(card.locator("h2")).to_have_text("Poor view")
    expect(card).to_contain_text("It is blurred")
    console.upload_images(sharp=encode_image(face))
    expect(card.locator("h2")).to_have_text("Unknown")
    expect(card.locator(".candidate")).to_contain_text("Ada (E1)")
    expect(card.locator(".notice")).to_have_count(0)


def test_add_can_be_undone(console, collection):
    collection.enroll(2)
    console.upload_images(face=read_orl_image(2, 4))
    console.click_button("Add to p2")
    console.expect_text("Added to p2")
    console.click_button("Undo")
    console.click_button("Add to someone else…")
    console.fill_field("Name", "Ada")
    console.click_button("Enroll as “Ada”")
    console.expect_text("Added to Ada")
    assert get_sample_counts(collection) == {"p2": 3, "Ada": 1}
    console.click_button("Undo")
    expect(console.page.get_by_role("button", name="Add to p2")).to_be_visible()
    assert get_sample_counts(collection) == {"p2": 3}


def test_add_as_a_new_person_does_not_merge_into_an_existing_name(console, collection):
    console.upload_images(face=read_orl_image(4, 1))
    console.click_button("Add to someone else…")
    console.fill_field("Name", "Ada")
    expect(console.page.get_by_role("button", name="Enroll as “Ada”")).to_be_visible()
    collection.enroll(2, name="Ada")
    console.click_button("Enroll as “Ada”")
    console.expect_on_screen("“Ada” is enrolled already")
    expect(console.page.get_by_label("Name", exact=True)).to_have_value("Ada")
    assert get_sample_counts(collection) == {"Ada": 3}


def test_group_has_readable_labels_and_a_thumbnail_on_each_card(console, collection):
    page = console.page
    collection.enroll(3, name=LONG_NAME)
    pair_image = create_group_image((3, 4, 2), (2, 1, 1.5))
    console.upload_images(pair=encode_rotated_webp(pair_image))
    expect(page.locator(".face-box")).to_have_text([f"1 · {LONG_NAME}", "2 · Unknown"])
    assert_labels_are_readable(page)
    console.expect_picture(pair_image)
    for index, face in enumerate(collection.identify_faces(pair_image)):
        x, y, width, height = face["box"].values()
        center_x, center_y, radius = x + width / 2, y + height / 2, 0.625 * max(width, height)
        bounds = center_x - radius, center_y - radius, center_x + radius, center_y + radius
        expected = Image.open(io.BytesIO(pair_image)).crop(bounds)
        canvas = page.locator(".face-result canvas").nth(index)
        expect(canvas).to_be_visible()
        data = b64decode(canvas.evaluate("canvas => canvas.toDataURL()").partition(",")[2])
        assert compute_correlation(Image.open(io.BytesIO(data)), expected) > 0.9

    console.upload_images(group=create_large_group_image())
    expect(page.locator(".face-result canvas")).to_have_count(40)
    assert_labels_are_readable(page)
    console.expect_on_screen("40 faces, 1 match")
    console.press_picture(0.25, 0.125)
    expect(page.locator(".face-result:focus h2")).to_contain_text(LONG_NAME)


def test_errors_are_on_screen(console):
    console.upload_images(document=b"not an image")
    expect(console.page.locator(".caption.error")).to_be_in_viewport(ratio=1)
    console.expect_http_error(415)

    console.set_camera_scene(encode_image(open_orl_image(2, 1).resize((360, 640))))
    problem = {"code": "overloaded"}
    console.page.route(
        "**/v1/identify/frame*", lambda route: route.fulfill(status=503, json=problem)
    )
    console.click_button("Start the camera")
    console.expect_on_screen("The server is busy")
    console.open_page("People")
    console.errors = [error for error in console.errors if "status of 503" not in error]
