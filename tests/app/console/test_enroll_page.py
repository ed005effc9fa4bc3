import io

import pytest
from PIL import Image, ImageOps
from pillow_heif import register_heif_opener
from playwright.sync_api import expect

from tests.app.api.test_events import update_settings
from tests.app.console.capture_page import (
    DEVICES,
    GROUP_COLUMN_COUNT,
    GROUP_ROW_COUNT,
    create_large_group_image,
    encode_rotated_webp,
    get_sample_counts,
    open_capture_page,
)
from tests.photos import read_orl_image
from tests.pictures import create_faceless_image, create_group_image, encode_image

PAIR_IMAGE = create_group_image((3, 4, 2), (2, 1, 1.5))


@pytest.fixture(params=DEVICES)
def console(request, browser, console_server, collection):
    with open_capture_page(browser, console_server.url, request.param) as console:
        console.open_route(collection, "Enroll")
        console.fill_field("Name", "Ada")
        yield console


def test_press_on_a_face_in_a_large_group_stores_that_face(console, collection):
    # With margins, each face is about 14 px wide on the phone, as in a photo of whole bodies.
    group = Image.open(io.BytesIO(create_large_group_image()))
    padded = ImageOps.expand(group, (group.width // 2, 0), fill=(70, 70, 70))
    console.upload_images(group=encode_image(padded, "JPEG", quality=95))
    expect(console.page.locator(".face-box")).to_have_count(40)
    row, column = 1, 4
    x_fraction = 0.25 + 0.5 * (column + 0.5) / GROUP_COLUMN_COUNT
    console.press_picture(x_fraction, (row + 0.6) / GROUP_ROW_COUNT)
    if console.has_touch:
        console.expect_text("Tap the enlarged face to confirm")
        assert get_sample_counts(collection) == {}
        console.page.locator(".face-picker :focus").tap()
    console.expect_text("Ada is enrolled")
    assert collection.identify_name(read_orl_image(row * GROUP_COLUMN_COUNT + column + 1, 1))


def test_boxes_are_drawn_on_the_picture_that_the_server_decoded(console, collection):
    register_heif_opener()
    heic = encode_image(Image.open(io.BytesIO(PAIR_IMAGE)), "HEIF")
    console.upload_images(webp=encode_rotated_webp(PAIR_IMAGE), heic=heic)
    expect(console.page.locator(".face-box")).to_have_count(2)
    console.expect_picture(PAIR_IMAGE)
    console.click_button("Skip this photo")
    expect(console.page.locator(".face-box")).to_have_count(2)
    console.expect_picture(PAIR_IMAGE)
    console.press_picture(0.75, 0.5)
    console.expect_text("Ada is enrolled")
    assert collection.identify_name(read_orl_image(2, 1)) == "Ada"


def test_photos_chosen_during_a_batch_are_queued(console, collection):
    console.upload_images(pair=PAIR_IMAGE, second=read_orl_image(2, 2))
    expect(console.page.locator(".face-box")).to_have_count(2)
    console.upload_images(third=read_orl_image(2, 3))
    console.click_button("Face 2")
    console.expect_text("Ada is enrolled")
    assert get_sample_counts(collection) == {"Ada": 3}


def test_failed_and_stopped_photos_are_reported_on_screen(console, collection):
    console.upload_images(faceless=create_faceless_image())
    console.expect_on_screen("faceless: No face was found")
    console.upload_images(pair=PAIR_IMAGE, second=read_orl_image(2, 2))
    expect(console.page.locator(".face-box")).to_have_count(2)
    console.audit_page()
    console.click_button("Stop")
    console.expect_on_screen("Stopped: 2 photos not enrolled")
    assert get_sample_counts(collection) == {}


def test_name_edited_during_a_batch_applies_once_it_is_complete(console, collection):
    page = console.page
    with console.stall_face_responses() as wait_for_stall:
        console.upload_images(first=read_orl_image(2, 1), second=read_orl_image(2, 2))
        wait_for_stall()
        console.fill_field("Name", "Gra")
    console.expect_text("Finish the name")
    page.keyboard.type("ce\n")
    console.expect_text("Grace is enrolled")
    assert get_sample_counts(collection) == {"Grace": 2}


def test_new_face_under_an_existing_name_needs_confirmation(console, collection):
    collection.enroll(1, name="ADA")
    update_settings(collection, liveness="require_live")  # does not apply to enrollment
    question = console.page.get_by_role("dialog", name="Is this ADA?")
    console.upload_images(
        mated=read_orl_image(1, 4),
        skipped=read_orl_image(5, 1),
        confirmed=read_orl_image(6, 1),
        renamed=read_orl_image(2, 1),
        last=read_orl_image(2, 2),
    )
    for button, sample_count in (("Skip", 4), ("Same person", 4), ("Someone else", 5)):
        expect(question).to_be_visible()
        assert get_sample_counts(collection) == {"ADA": sample_count}
        console.click_button(button)
    expect(console.page.get_by_role("dialog", name="Who is this?")).to_be_visible()
    console.fill_field("Name", "Ada B")
    console.click_button("Enroll")
    console.expect_text("ADA and Ada B are enrolled")
    assert get_sample_counts(collection) == {"ADA": 5, "Ada B": 2}


def test_user_selects_among_people_with_an_ambiguous_name(console, collection):
    for number in (1, 2):
        collection.enroll(number, [1], name="Ada", external_id=f"E{number}")
    console.upload_images(face=read_orl_image(2, 2))
    expect(console.page.get_by_role("dialog", name="Which Ada is this?")).to_be_visible()
    console.audit_page()
    console.click_button("Ada E2 · 1 photo")
    console.expect_text("Ada (E2) is enrolled")
    people = collection.get("/v1/people")["items"]
    assert {person["external_id"]: person["sample_count"] for person in people} == {
        "E1": 1,
        "E2": 2,
    }


def test_undo_of_every_photo_removes_the_new_person(console, collection):
    undo_buttons = console.page.get_by_role("button", name="Undo")
    console.upload_images(first=read_orl_image(2, 1), second=read_orl_image(2, 2))
    console.expect_text("Ada is enrolled")
    undo_buttons.last.click()
    expect(undo_buttons).to_have_count(1)
    console.expect_text("Ada is enrolled")
    assert get_sample_counts(collection) == {"Ada": 1}
    undo_buttons.click()
    expect(console.page.get_by_text("Ada is enrolled")).to_have_count(0)
    assert get_sample_counts(collection) == {}


def test_camera_does_not_store_a_bystander(console, collection):
    absent = (4, 1, 0.02)
    update_settings(collection, liveness="require_live")  # does not apply to enrollment
    console.set_camera_scene(create_group_image((2, 1, 1.5), absent))
    console.click_button("Use the camera")
    console.expect_text("(2 of 3)")
    console.set_camera_scene(create_group_image(absent, (4, 1, 2.4)))
    console.expect_text("does not match the first photo")
    console.set_camera_scene(create_group_image((2, 2, 1.5), (4, 1, 2.4)))
    console.expect_text("Ada is enrolled")
    [person] = collection.get("/v1/people")["items"]
    samples = collection.get(f"/v1/people/{person['id']}")["samples"]
    assert len(samples) >= 2  # identical frames are stored once
    assert all(sample["box"]["x"] < 260 for sample in samples)
    update_settings(collection, liveness="off")
    assert collection.identify_name(read_orl_image(4, 1)) is None


def test_camera_asks_for_the_face_if_the_first_frame_has_several(console, collection):
    console.set_camera_scene(PAIR_IMAGE)
    console.click_button("Use the camera")
    expect(console.page.locator(".face-box")).to_have_count(2)
    console.press_picture(0.25, 0.5)  # the picture is mirrored
    console.expect_text("Ada is enrolled")
    assert collection.identify_name(read_orl_image(2, 1)) == "Ada"
    assert collection.identify_name(read_orl_image(3, 4)) is None
