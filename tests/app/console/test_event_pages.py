"""The Events, Unknowns, Attendance and Notifications pages, and the kiosk."""

import base64
import csv
import re
import typing
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from faceroll.audit_actions import AuditAction
from tests.app.console.capture_page import SET_SCENE_SCRIPT, STALL_SCRIPT
from tests.app.console.console_page import HTML_NAME
from tests.photos import read_orl_image
from tests.pictures import create_group_image
from tests.service import wait_until
from tests.webhook_receiver import run_receiver

# Makes `disconnectStream()` abort the event stream and refuse it until `isOffline` is false.
INTERCEPT_STREAM_SCRIPT = """() => {
  const originalFetch = fetch;
  window.fetch = async (url, options) => {
    if (!url.includes("stream")) return originalFetch(url, options);
    if (window.isOffline) throw new TypeError("isOffline is true");
    const controller = new AbortController();
    window.disconnectStream = () => (window.isOffline = true) && controller.abort();
    const signal = AbortSignal.any([options.signal, controller.signal]);
    return originalFetch(url, { ...options, signal });
  };
}"""


def list_events(api, **filters):
    return api.get("/v1/events", **filters)["items"]


def record_event(api, person, source, shot=5):
    event_count = len(list_events(api))
    api.identify_faces(read_orl_image(person, shot), source=source)
    wait_until(lambda: len(list_events(api)) > event_count)


def wait_for_clusters(api, event_counts):
    """Events are clustered in the background, after they are listed."""
    wait_until(lambda: [c["event_count"] for c in api.get("/v1/unknowns")["items"]] == event_counts)


def expect_event_images(page):
    """An image request that is still pending when its event is erased would log a 404."""
    expect(page.locator("face-chip[data-event-id]:not(:has(img))")).to_have_count(0)


def get_people(api):
    return {person["name"]: person for person in api.get("/v1/people")["items"]}


def test_timeline_streams_resumes_filters_and_corrects_events(console, collection):
    page, titles = console.page, console.page.locator(".event h2")
    collection.enroll(1, name=HTML_NAME)
    collection.enroll(2)
    console.sign_in(collection.key)
    page.evaluate(INTERCEPT_STREAM_SCRIPT)
    console.open_page("Events")
    console.expect_text("Nothing is recorded without a source")
    expect(page.locator(".heading .badge")).to_have_text("Live")
    record_event(collection, 1, HTML_NAME)
    expect(titles).to_have_text([HTML_NAME])
    expect(page.locator(".event img")).to_be_visible()
    page.evaluate("disconnectStream()")
    console.expect_text("Reconnecting")
    record_event(collection, 2, "garage")
    record_event(collection, 3, "door")
    page.evaluate("isOffline = false")
    expect(titles).to_have_text(["Unknown", "p2", HTML_NAME])
    console.audit_page()

    console.click_button(f"Confirm: {HTML_NAME}")
    console.audit_page()
    console.click_button("Confirm")
    console.expect_text("Confirmed as")
    console.click_button("Change: p2")
    console.fill_field("Name", "Twin")
    console.fill_field("ID (optional)", "E2")
    page.get_by_text("Consent and expiry").click()
    console.fill_field("Erase on (optional)", "2999-01-02")
    console.click_button("Enroll as “Twin”")
    expect(titles).to_have_text(["Unknown", "Twin (E2)", HTML_NAME])
    people = get_people(collection)
    assert (people[HTML_NAME]["sample_count"], people["Twin"]["sample_count"]) == (4, 1)
    assert people["Twin"]["expires_at"].startswith("2999-01")

    page.get_by_label("Result").select_option("match")
    expect(titles).to_have_text(["Twin (E2)", HTML_NAME])
    record_event(collection, 4, "door")
    console.click_button("Reject: Twin (E2)")
    expect_event_images(page)
    console.click_button("Reject")
    expect(titles).to_have_text([HTML_NAME])
    page.get_by_label("Result").select_option("")
    console.fill_field("Source", "garage")
    page.keyboard.press("Enter")
    expect(titles).to_have_text(["Unknown"])
    console.click_button("Delete: Unknown")
    console.click_button("Delete")
    console.expect_text("Nothing matches these filters")
    assert list_events(collection, source="garage") == []

    page.evaluate("id => location.assign(`#/person/${id}`)", people[HTML_NAME]["id"])
    page.get_by_role("switch", name="Mute notifications").check()
    console.expect_text("Notifications are muted")
    assert get_people(collection)[HTML_NAME]["muted"]
    console.open_page("Their events", "Events")
    expect(titles).to_have_text([HTML_NAME])
    console.fill_field("Day", "2020-01-01")
    console.expect_text("Nothing matches these filters")

    console.open_page("Audit")
    console.expect_text(re.compile(r"^1–\d+ of"))
    expect(page.locator("tr", has_text="Event confirmed").first).not_to_contain_text("Erased")
    options = page.get_by_label("Action").locator("option")
    labelled_actions = options.evaluate_all("options => options.map(option => option.value)")
    assert set(labelled_actions) == {"", *typing.get_args(AuditAction)}


def test_unknown_faces_are_kept_on_request_then_named_or_deleted(console, collection):
    page = console.page
    collection.enroll(1)
    console.sign_in(collection.key)
    console.open_page("Events")
    console.open_page("Unknowns")
    console.expect_text("unknown_retention_days")
    console.open_page("Edit the collection", "Collections")
    console.click_button(f"Edit {collection.collection}")
    console.fill_field("Keep strangers’ faces for, in days", "7")
    console.fill_field("Keep events for, in days", "14")
    console.click_button("Save")
    console.click_button("Shorten and erase")
    console.expect_text("keeps events 14 days · keeps strangers’ faces 7 days")

    for person, source, shot in [(2, "door", 1), (2, "garage", 2), (3, "door", 1)]:
        record_event(collection, person, source, shot)
    wait_for_clusters(collection, [1, 2])
    console.open_page("Events")
    console.open_page("Unknowns")
    expect(page.locator(".cluster h2")).to_have_text(["1 visit", "2 visits"])
    expect(page.locator(".cluster img")).to_have_count(3)
    console.audit_page()
    record_event(collection, 3, "garage", 2)  # is not displayed, so it must not be deleted
    wait_for_clusters(collection, [2, 2])
    page.get_by_role("button", name="Delete: 1 visit").click()
    expect_event_images(page)
    console.click_button("Delete")
    console.expect_text("1 visit deleted")
    page.get_by_role("button", name="Name: 2 visits").click()
    console.fill_field("Name", "Two")
    expect(page.get_by_role("button", name="Enroll as “Two”")).to_be_visible()
    console.audit_page()
    console.click_button("Enroll as “Two”")
    console.expect_text("Saved as Two")
    expect(page.locator(".cluster h2")).to_have_text(["1 visit"])
    names = [event["person"] and event["person"]["name"] for event in list_events(collection)]
    assert names == [None, "Two", "Two"]


def test_attendance_uses_the_browsers_time_zone(console, collection):
    page, rows = console.page, console.page.locator("tbody tr")
    # At any instant, one of the two zones is on another day than UTC, and far from midnight.
    is_afternoon = datetime.now(ZoneInfo("UTC")).hour >= 11
    zone = ZoneInfo("Pacific/Kiritimati" if is_afternoon else "Etc/GMT+12")
    cdp_session = page.context.new_cdp_session(page)
    cdp_session.send("Emulation.setTimezoneOverride", {"timezoneId": zone.key})
    collection.enroll(1, name=HTML_NAME)
    collection.enroll(2, external_id="E2")
    record_event(collection, 1, "door")
    time = datetime.fromisoformat(list_events(collection)[0]["time"]).astimezone(zone)
    today = time.date()
    console.sign_in(collection.key)
    console.open_page("Events")
    console.open_page("Attendance")
    expect(rows).to_have_text([re.compile(f"{time:%-I:%M\\s%p}1$"), "p2 (E2)Absent"])
    console.audit_page()
    page.get_by_label("Show").select_option("absent")
    expect(rows).to_have_text(["p2 (E2)Absent"])
    console.fill_field("Source", "garage")
    page.keyboard.press("Enter")
    console.expect_text("0 present · 2 absent")
    console.fill_field("Source", "")

    console.fill_field("Until (optional)", str(today - timedelta(days=1)))
    console.expect_text("The last day is before the first")
    console.fill_field("Day", str(today - timedelta(days=31)))
    console.expect_text("Events are kept for 30 days")
    console.fill_field("Until (optional)", str(today))
    console.fill_field("Day", str(today - timedelta(days=7)))
    expect(page.get_by_text("Events are kept")).to_be_hidden()
    console.click_button("Show more days")
    expect(page.locator(".attendance-day")).to_have_count(8)
    expect(page.locator(".attendance-day").last).to_contain_text("1 present · 1 absent")
    with page.expect_download() as download:
        console.click_button("Download CSV")
    items = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert len(items) == 16
    assert [item["first_time"] for item in items if item["first_time"]] == [f"{time:%F %T}"]


# The networks judge some ORL photos to be spoofs. test_liveness_pages.py has the setting on.
OMIT_LIVENESS_SCRIPT = """() => {
  const originalFetch = fetch;
  window.fetch = (url, options) => {
    if (options.body instanceof FormData) options.body.delete("liveness");
    return originalFetch(url, options);
  };
}"""


def test_kiosk_greets_only_the_nearest_face_and_records_under_its_source(console, collection):
    page = console.page

    def set_scene(*faces):
        page.evaluate(SET_SCENE_SCRIPT, base64.b64encode(create_group_image(*faces)).decode())

    collection.enroll(1, name=HTML_NAME, external_id="E1")
    console.sign_in(collection.key)
    page.evaluate("location.assign('#/kiosk')")
    console.expect_text("A kiosk needs an identify key")
    console.open_page("Keys")
    console.click_button("New key")
    console.fill_field("What it is for", "Lobby")
    console.fill_field("Source (optional)", "lobby")
    console.click_button("Create")
    kiosk_key = page.get_by_label("Key", exact=True).input_value()
    console.click_button("Done")
    console.expect_text("records as lobby")

    set_scene((1, 4, 2), (2, 1, 1.5))
    page.evaluate(OMIT_LIVENESS_SCRIPT)
    page.evaluate("key => location.assign(`#key=${key}`)", kiosk_key)
    expect(page.locator("body")).to_have_text(f"Hello, {HTML_NAME}", use_inner_text=True)
    expect(page.locator("a:visible, button:visible")).to_have_count(0)
    console.audit_page()
    wait_until(lambda: list_events(collection, source="lobby", decision="match"))
    set_scene((2, 1, 2), (1, 4, 1.5))
    expect(page.locator("body")).to_have_text("Look at the camera", use_inner_text=True)
    set_scene((1, 4, 2), (2, 1, 1.5))
    console.expect_heading(f"Hello, {HTML_NAME}")
    page.evaluate(STALL_SCRIPT)
    expect(page.locator("html")).to_have_attribute("data-stalled", "true")
    console.expect_heading("Look at the camera")


def test_webhook_is_created_tested_enabled_again_and_deleted(console, collection):
    page, statuses = console.page, [204]
    console.sign_in(collection.key)
    console.open_page("Events")
    console.open_page("Notifications")
    console.expect_text("FACEROLL_MQTT_URL")
    with run_receiver(lambda _: (statuses[-1], {})) as receiver:
        console.click_button("New webhook")
        console.fill_field("URL", receiver.url.replace("http", "ftp"))
        console.click_button("Create")
        console.expect_text("The URL must have the form")
        console.expect_http_error(422)
        console.fill_field("URL", receiver.url)
        page.get_by_label("Notify about").select_option(label="Strangers only")
        console.audit_page()
        console.click_button("Create")
        receiver.secret = page.get_by_label("Signing secret", exact=True).input_value()
        console.click_button("Done")
        console.click_button(f"Send a test: {receiver.url}")
        console.expect_text("The test was delivered")
        assert [attempt.body["type"] for attempt in receiver.accepted] == ["webhook.test"]
        assert receiver.secret not in page.content()

        statuses.append(410)
        record_event(collection, 2, "door")
        wait_until(lambda: not collection.get("/v1/admin/webhooks")["items"][0]["enabled"])
        page.reload()
        expect(page.locator(".webhook .notice")).to_contain_text("410")
        console.audit_page()
        console.click_button(f"Enable: {receiver.url}")
        expect(page.get_by_role("button", name="Disable")).to_be_visible()
        [webhook] = collection.get("/v1/admin/webhooks")["items"]
        assert (webhook["enabled"], webhook["event_types"]) == (True, ["face.unknown"])
        console.click_button(f"Delete: {receiver.url}")
        console.click_button("Delete")
        console.expect_text("No webhooks yet")
