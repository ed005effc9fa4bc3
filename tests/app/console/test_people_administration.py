"""External ids, consent, expiry, bulk deletion and the audit log, in a time zone west of UTC."""

import json
import re
import zipfile
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.app.console.console_page import HTML_NAME, ConsolePage
from tests.photos import read_orl_image
from tests.service import ADMIN_KEY, wait_until

ID_LABEL = "ID (optional)"
EXPIRY_LABEL = "Erase on (optional)"
RETENTION_LABEL = "Erase people unseen for, in days (optional)"
CONSENT = {"given_at": "2026-03-01T00:00:00Z", "purpose": "Door access", "reference": "F-7"}


@pytest.fixture
def console(browser, console_server):
    with browser.new_context(timezone_id="America/New_York") as context:
        console = ConsolePage(context.new_page(), console_server.url)
        yield console
    # Chromium logs the responses with which the server reports a conflict or an erased person.
    assert [e for e in console.errors if not re.search("status of (404|409|422)", e)] == []


def get_people_by_external_id(api):
    return {person["external_id"]: person for person in api.get("/v1/people")["items"]}


def require_consent(api):
    path = f"/v1/collections/{api.collection}"
    api("PATCH", path, json={"require_consent": True}).raise_for_status()


@pytest.mark.parametrize("role", ["admin", "enroll"])
def test_namesakes_are_enrolled_with_ids_and_required_consent(console, collection, role):
    page = console.page
    dialog = page.get_by_role("dialog")
    require_consent(collection)
    console.sign_in(collection("POST", "/v1/admin/keys", json={"role": role}).json()["key"])
    upload_urls = []
    page.on("request", lambda request: request.method == "POST" and upload_urls.append(request.url))

    console.fill_field("Name", "Maria Garcia")
    console.fill_field(ID_LABEL, "007")
    console.upload_images(first=read_orl_image(1, 1), second=read_orl_image(1, 2))
    dialog.get_by_label("Consent was given (required)").check()
    assert bool(upload_urls) == (role == "enroll")  # only an admin can read the setting
    console.fill_field("Given on", "2026-03-01")
    console.fill_field(EXPIRY_LABEL, "2090-07-01")
    console.audit_page()
    console.click_button("Enroll")
    console.expect_text("Maria Garcia (007) is enrolled")
    first = get_people_by_external_id(collection)["007"]
    assert (first["sample_count"], first["expires_at"]) == (2, "2090-07-01T04:00:00Z")
    assert first["consent"]["given_at"] == CONSENT["given_at"]

    # Another name clears the previous person's values, and cannot take their id.
    console.fill_field("Name", "Mario Rossi")
    expect(page.get_by_label(ID_LABEL)).to_have_value("")
    expect(page.get_by_label("Consent was given")).not_to_be_checked()
    console.fill_field(ID_LABEL, "007")
    page.get_by_label("Consent was given").check()
    console.upload_images(mated=read_orl_image(1, 3), other=read_orl_image(2, 1))
    expect(dialog).to_contain_text("This ID is already enrolled")
    console.expect_text("mated: The ID 007 belongs to Maria Garcia.")
    console.click_button("Someone else")
    expect(page.get_by_role("dialog", name="Who is this?")).to_be_visible()
    console.fill_field("Name", "Maria Garcia")
    console.fill_field(ID_LABEL, "7")
    console.click_button("Enroll")
    console.expect_text("Maria Garcia (7) is enrolled")

    console.open_page("Identify")
    console.upload_images(face=read_orl_image(1, 1))
    expect(page.locator(".face-box")).to_have_text("Maria Garcia (007)")
    console.upload_images(face=read_orl_image(4, 1))
    expect(page.locator(".face-result:not(.match)")).to_be_visible()
    console.click_button("Add to someone else…")
    dialog.get_by_label("Name", exact=True).fill("Maria Garcia")
    console.fill_field(ID_LABEL, "8")
    if role == "enroll":
        console.click_button("Enroll as “Maria Garcia”")
        expect(dialog.get_by_role("alert")).to_contain_text("requires each person’s consent")
    dialog.get_by_label("Consent was given (required)").check()
    for external_id, message in (("", "Several people have this name"), ("7", "The ID 7 belongs")):
        console.fill_field(ID_LABEL, external_id)
        console.click_button("Enroll as “Maria Garcia”")
        expect(dialog.get_by_role("alert")).to_contain_text(message)
    console.audit_page()
    console.fill_field(ID_LABEL, "8")
    console.click_button("Enroll as “Maria Garcia”")
    console.expect_text("Added to Maria Garcia (8)")
    people = get_people_by_external_id(collection)
    assert people["007"] == first
    assert [people[id_]["expires_at"] for id_ in ("7", "8")] == [None, None]


def test_person_is_edited_exported_merged_and_erased_with_an_audit_trail(console, collection):
    page = console.page
    dialog = page.get_by_role("dialog")
    fields = {"name": HTML_NAME, "consent": json.dumps(CONSENT), "metadata": '{"team": "red"}'}
    target = collection.enroll(1, [1], external_id="E1", **fields)["person"]
    collection.enroll(1, [2], name="Ada", metadata='{"team": "blue"}')
    console.sign_in(collection.key)
    page.goto(f"{console.url}/#/enroll/{target['id']}")
    expect(page.get_by_label(ID_LABEL)).to_have_value("E1")
    console.upload_images(**{"badge.png": read_orl_image(1, 3)})
    console.open_page(f"{HTML_NAME} (E1)", heading=HTML_NAME)
    console.expect_text("Given Mar 1, 2026 · Door access · F-7")
    expect(page.locator(".sample").last).to_contain_text("badge.png")
    with page.expect_download() as download:
        console.click_button("Download their data")
    with zipfile.ZipFile(download.value.path()) as archive:
        assert sum(name.endswith(".jpg") for name in archive.namelist()) == 2

    console.open_page("People")
    console.open_page("Ada")
    console.click_button("Edit details")
    console.fill_field(ID_LABEL, "E1")
    console.fill_field(EXPIRY_LABEL, "2090-01-15")
    console.click_button("Save")
    expect(dialog.get_by_role("alert")).to_have_text(f"The ID E1 belongs to {HTML_NAME}.")
    console.fill_field(ID_LABEL, "E2")
    console.click_button("Save")
    console.expect_text("Jan 15, 2090, 12:00 AM")
    console.audit_page()
    console.click_button("Merge")
    dialog.get_by_label("Name", exact=True).fill("e1")
    console.click_button(f"{HTML_NAME} E1 · 2 photos")
    console.click_button("Merge")
    expect(dialog.locator("dd")).to_have_text(
        ["E1", "Never", '"red"', "E2", "Jan 15, 2090, 12:00 AM", '"blue"']
    )
    console.click_button("Keep Ada (E2)’s values")
    console.expect_heading(HTML_NAME)
    assert get_people_by_external_id(collection)["E2"]["consent"] == CONSENT

    console.open_page("Audit entries", heading="Audit")
    expect(page.locator("tbody tr").last).to_contain_text(f"Person enrolled{HTML_NAME} (E2)")
    expect(page.locator("tbody")).not_to_contain_text("Erased")
    page.go_back()
    console.click_button("Edit details")
    console.fill_field(EXPIRY_LABEL, "2020-01-01")
    console.click_button("Save")
    page.get_by_role("dialog", name="now?").get_by_role("button", name="Cancel").click()
    assert get_people_by_external_id(collection)["E2"]["expires_at"] == "2090-01-15T05:00:00Z"
    console.click_button("Save")
    console.click_button("Erase now")
    console.expect_heading("People")
    wait_until(lambda: not collection.get("/v1/people")["total"])
    console.open_page("Audit")
    expect(page.locator("tbody tr").first).to_contain_text(f"automaticallyErased {target['id']}")
    console.audit_page()


def test_people_are_filtered_and_deleted_in_bulk_and_the_log_is_paged(console, collection):
    page = console.page
    dialog, names = page.get_by_role("dialog"), page.locator(".person > span > bdi")
    expiry = (datetime.now(UTC) + timedelta(days=5)).isoformat()
    collection.enroll(1, [1], external_id="001", consent=json.dumps(CONSENT), expires_at=expiry)
    for number in range(2, 6):
        person = collection.enroll(number, [1], external_id=f"00{number}")["person"]
    for index in range(45):
        collection("PATCH", f"/v1/people/{person['id']}", json={"metadata": index})
    key = collection("POST", "/v1/admin/keys", json={"role": "admin", "label": "HR desk"}).json()
    console.sign_in(key["key"])
    console.open_page("People")
    expect(page.locator(".person .warning")).to_contain_text(["Expires"] + ["No consent"] * 4)
    page.get_by_label("Show").select_option("Expiring within 30 days")
    expect(names).to_have_text(["p1"])
    page.get_by_label("Show").select_option("Without consent")
    expect(names).to_have_text(["p2", "p3", "p4", "p5"])
    console.click_button("Import…")
    console.expect_text("faceroll import")
    console.click_button("Done")

    console.click_button("Delete by ID…")
    console.fill_field("IDs, one per line", "2")
    console.click_button("Continue")
    expect(dialog.get_by_role("alert")).to_contain_text("None of these people is enrolled")
    console.fill_field("IDs, one per line", " 002\n\n3\n002\n")
    console.click_button("Continue")
    expect(page.get_by_label("People to delete")).to_have_text("p2 (002)")
    expect(page.get_by_label("Unknown IDs")).to_have_text("3")
    assert len(get_people_by_external_id(collection)) == 5
    console.click_button("Delete 1 person")
    expect(names).to_have_text(["p3", "p4", "p5"])

    page.get_by_label("Select p3 (003)").check()
    console.click_button("Select all")
    console.expect_text("3 selected")
    page.get_by_label("Select p5 (005)").uncheck()
    console.audit_page()
    console.click_button("Delete…")
    expect(dialog.get_by_role("listitem")).to_have_text(["p3 (003)", "p4 (004)"])
    console.audit_page()
    console.click_button("Delete 2 people")
    expect(names).to_have_text(["p5"])
    assert list(get_people_by_external_id(collection)) == ["001", "005"]

    console.open_page("Audit")
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(50)
    console.click_button("Older")
    expect(rows.last).to_contain_text("Collection created")
    page.get_by_label("Action").select_option("Person deleted")
    expect(rows).to_have_text([re.compile("Person deletedErased .*HR desk")] * 3)


def test_collection_settings_are_edited_and_audited(console, collection):
    page, name = console.page, collection.collection
    collection.enroll(1, [1])
    console.sign_in(ADMIN_KEY)
    page.goto(f"{console.url}/#/collections")
    console.click_button(f"Edit {name}")
    page.get_by_label("Require consent").check()
    console.fill_field(RETENTION_LABEL, "365")
    console.audit_page()
    console.click_button("Save")
    console.expect_text("consent required · erases people unseen for 365 days")
    console.click_button(f"Edit {name}")
    console.fill_field(RETENTION_LABEL, "30")
    console.click_button("Save")
    console.click_button("Shorten and erase")
    console.expect_text("unseen for 30 days")
    console.click_button(f"Edit {name}")
    console.fill_field(RETENTION_LABEL, "")
    console.click_button("Save")
    expect(page.locator("main")).not_to_contain_text("unseen for")
    [settings] = collection.get("/v1/collections")["items"]
    assert (settings["require_consent"], settings["person_retention_days"]) == (True, None)

    console.open_page("Audit")
    expect(page.locator("tbody")).not_to_contain_text("settings changed")
    page.get_by_role("combobox", name="Collection").select_option("All collections")
    expect(page.locator("tbody tr").first).to_contain_text(f"settings changedin {name}")
    expect(page.locator("tbody tr").nth(3)).to_contain_text(f"Photo addedin {name}p1")
