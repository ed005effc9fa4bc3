"""The pages that manage a gallery, each at a desktop and a phone width."""

import re
import uuid

import pytest
from playwright.sync_api import expect

from tests.app.console.console_page import HTML_NAME, ConsolePage
from tests.photos import read_orl_image
from tests.pictures import encode_image, open_orl_image
from tests.service import ADMIN_KEY, ApiClient

CONTEXT_OPTIONS = {
    "desktop": {"viewport": {"width": 1280, "height": 720}},
    "phone": {"viewport": {"width": 375, "height": 720}, "has_touch": True},
}


@pytest.fixture(params=CONTEXT_OPTIONS)
def console(request, browser, console_server):
    with browser.new_context(**CONTEXT_OPTIONS[request.param]) as context:
        console = ConsolePage(context.new_page(), console_server.url)
        console.has_touch = request.param == "phone"
        yield console
    assert console.errors == []


def send_admin_request(server, method, path, **body):
    headers = {"X-API-Key": ADMIN_KEY}
    return server.http.request(method, path, json=body or None, headers=headers).raise_for_status()


def create_collection(server, name=None):
    name = name or uuid.uuid4().hex[:8]
    send_admin_request(server, "POST", "/v1/collections", name=name)
    return ApiClient(server.http, name)


@pytest.fixture(scope="module")
def large_collection(console_server):
    """130 people, so three pages of the list, with one photo each. Tests do not change them."""
    api = create_collection(console_server)
    for index in range(130):
        face = encode_image(open_orl_image(index % 40 + 1, index // 40 + 1))
        name = f"n{index:03}" if index else "other"
        api.post_images("/v1/enroll", face, person=name, face="whole").raise_for_status()
    api.wait_until_idle()
    body = {"role": "admin", "collection": api.collection}
    api.key = send_admin_request(console_server, "POST", "/v1/admin/keys", **body).json()["key"]
    return api


def get_center(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def click_at(console, position):
    (console.page.touchscreen.tap if console.has_touch else console.page.mouse.click)(*position)


def test_second_click_of_a_double_click_does_not_reach_the_next_card(console, collection):
    page = console.page
    for person in (1, 2):
        collection.enroll(person, [1, 2, 3])
        collection.enroll(person, [4, 5], name=f"q{person}")
    collection.wait_until_idle()
    console.sign_in(collection.key)
    console.open_page("Review")
    console.expect_text("2 findings")
    dismiss_button = page.get_by_role("button", name="Dismiss").first
    dismiss_button.scroll_into_view_if_needed()
    page.mouse.click(*get_center(dismiss_button))
    console.expect_text("1 finding.")
    for name in ("Dismiss", "Merge into"):
        page.mouse.move(*get_center(page.get_by_role("button", name=name).first))
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
        assert page.locator("dialog, main [aria-disabled]").count() == 0
    page.get_by_role("button", name="Merge into").first.dblclick()
    expect(page.get_by_role("dialog")).to_contain_text("is erased")
    assert collection.get("/v1/review")["total"] == 1
    assert collection.get("/v1/people")["total"] == 4


def test_merge_shows_conflicting_metadata_and_keeps_the_chosen_values(console, collection):
    dialog = console.page.get_by_role("dialog")
    metadata = '{"badge": {"no.": 17}, "team": "red"}'
    target = collection.enroll(6, range(1, 6), name="p1", metadata=metadata)["person"]
    collection.enroll(6, [7, 8], name=HTML_NAME, metadata='{"badge": {"no.": 42}, "floor": 3}')
    collection.enroll(2, [1], metadata='"visitor"')
    collection.wait_until_idle()
    console.sign_in(collection.key)
    console.open_page("Review")
    for choice in ("Cancel", f"Keep {HTML_NAME}’s values"):
        assert collection.get("/v1/people")["total"] == 3
        console.click_button("Merge into p1")
        console.click_button("Merge")
        expect(dialog.locator("dt")).to_have_text(["badge.no.", "badge.no."])
        expect(dialog.locator("dd")).to_have_text(["17", "42"])
        console.expect_http_error(409)
        console.click_button(choice)
    console.expect_text("Merged into p1")
    merged = {"badge": {"no.": 42}, "team": "red", "floor": 3}
    assert collection.get(f"/v1/people/{target['id']}")["metadata"] == merged

    console.open_page("People")
    console.open_page("p2")
    console.click_button("Merge")
    console.click_button("p1 7 photos")
    console.click_button("Merge")
    expect(dialog.locator("dd")).to_contain_text(['"team": "red"', '"visitor"'])
    console.expect_http_error(409)
    console.audit_page()
    console.click_button("Keep p1’s values")
    console.expect_heading("p1")
    assert collection.get(f"/v1/people/{target['id']}")["metadata"] == merged


def test_dialogs_keep_their_input_and_show_a_readable_error(console, collection):
    page = console.page
    alert = page.get_by_role("dialog").get_by_role("alert")
    person = collection.enroll(1, [1])["person"]
    collection.enroll(2, [1])
    console.sign_in(collection.key)
    page.goto(f"{console.url}/#/person/{person['id']}")
    console.click_button("Rename")
    console.fill_field("Name", "P2")
    console.click_button("Save")
    expect(alert).to_have_text(
        "“p2” is enrolled already. Two people can share a name only if both have an ID."
    )
    expect(alert).to_be_in_viewport()
    expect(page.get_by_label("Name", exact=True)).to_have_value("P2")
    console.expect_http_error(409)
    console.fill_field("Name", "Ada")
    console.click_button("Save")
    console.expect_heading("Ada")

    console.open_page("Identify")
    console.upload_images(enrolled_as_p2=read_orl_image(2, 1))
    console.click_button("Add to someone else…")
    console.fill_field("Name", "Grace")
    console.click_button("Enroll as “Grace”")
    expect(alert).to_have_text("This face of this photo is enrolled under another name.")
    expect(page.get_by_label("Name", exact=True)).to_have_value("Grace")
    console.expect_http_error(409)

    collection("DELETE", f"/v1/people/{person['id']}").raise_for_status()
    page.go_back()
    console.expect_text("They may have been deleted or merged")
    console.expect_http_error(404)

    console.sign_in(ADMIN_KEY)
    page.goto(f"{console.url}/#/collections")
    console.click_button("New collection")
    console.fill_field("Name", "a/b")
    console.click_button("Create")
    expect(alert).to_contain_text("cannot be")
    expect(page.get_by_label("Name", exact=True)).to_have_value("a/b")
    console.expect_http_error(422)
    console.click_button("Cancel")

    console.open_page("Keys")
    console.click_button("New key")
    expect(page.get_by_role("dialog")).to_be_visible()
    console.fill_field("What it is for", "Front door")
    page.route("**/v1/admin/keys*", lambda route: route.fulfill(status=502, body="<h1>"), times=1)
    console.click_button("Create")
    expect(alert).to_contain_text("The server does not answer")
    expect(page.get_by_label("What it is for")).to_have_value("Front door")
    console.expect_http_error(502)
    console.audit_page()


def test_back_restores_the_search_and_the_scroll_position(console, large_collection):
    page = console.page
    console.sign_in(large_collection.key)
    console.open_page("People")
    console.fill_field("Search by name or ID", "n")
    console.expect_text("129 people")
    for loaded_count in (60, 120):
        page.locator(".person").nth(loaded_count - 1).scroll_into_view_if_needed()
        expect(page.locator(".person").nth(loaded_count)).to_be_attached()
    link = page.locator(".person").nth(124)
    link.evaluate("link => link.scrollIntoView({block: 'center'})")
    for go_back in (page.go_back, page.locator(".back-link").click):
        link.hover()
        expected_position = get_center(link)
        link.click()
        console.expect_heading("n125")
        assert page.evaluate("scrollY") == 0
        go_back()
        expect(page.get_by_label("Search by name or ID")).to_have_value("n")
        expect(link).to_be_in_viewport()
        assert get_center(link) == pytest.approx(expected_position, abs=2)
    console.open_page("Identify")
    console.open_page("People")
    console.expect_text("130 people")


def test_map_explains_itself_and_pins_a_point(console, large_collection):
    page = console.page
    console.sign_in(large_collection.key)
    page.goto(f"{console.url}/#/map")
    console.expect_text("Photos that look alike lie close together")
    points = large_collection.get("/v1/map")["items"]
    indexes = sorted(range(len(points)), key=lambda index: points[index]["x"])
    markers, name = page.locator(".plot circle"), points[indexes[0]]["person"]["name"]
    click_at(console, get_center(markers.nth(indexes[0])))
    page.mouse.move(*get_center(markers.nth(indexes[-1])), steps=10)
    link = page.locator(".map").get_by_role("link")
    expect(link).to_have_text(name)
    expect(link).to_be_in_viewport()
    expect(page.locator("face-chip img")).to_be_visible()
    link.click()
    console.expect_heading(name)
    page.go_back()
    expect(link).to_have_text(name)
    console.audit_page()
    console.click_button("Unpin")
    expect(link).to_have_count(0)


def test_retrain_progress_and_report_survive_navigation(console, collection):
    page = console.page
    collection.enroll_many([1, 2], shots=[1, 2])

    def report_as_running(route):
        """A retrain of so few photos ends before the browser can leave the page."""
        response = route.fetch()
        job = response.json()
        route.fulfill(response=response, json=job and job | {"state": "running", "report": None})

    job_url = re.compile("/v1/admin/(retrain|jobs)")
    page.route(job_url, report_as_running)
    console.sign_in(collection.key)
    console.open_page("Model")
    console.click_button("Retrain")
    expect(page.get_by_role("progressbar")).to_be_visible()
    console.open_page("People")
    console.open_page("Model")
    expect(page.get_by_role("progressbar")).to_be_visible()
    expect(page.get_by_role("button", name="Retrain")).to_be_disabled()
    page.unroute_all(behavior="wait")
    console.expect_text("Retrained with IKNDA")
    page.reload()
    expect(page.get_by_role("row", name="Score for a match")).to_be_visible()


def test_model_page_explains_its_figures_and_links_to_damaged_samples(console, collection):
    page = console.page
    samples = collection.enroll(1, [1, 2], name=HTML_NAME)["samples"]
    notice = (
        "1 stored samples are damaged and cannot be matched. Delete those in damaged_samples, "
        "and enroll their photos again. The embedder is not calibrated."
    )
    damage = {"damaged_samples": [samples[1]["id"]], "notice": notice}
    status = collection.wait_until_idle() | damage
    page.route("**/v1/model*", lambda route: route.fulfill(json=status))
    console.sign_in(collection.key)
    console.open_page("Model")
    console.expect_text(re.compile(r"About 1 in [\d,]+ photos of a stranger"))
    console.expect_text("It is not a probability")
    console.expect_text("1 stored photo is damaged and cannot be matched")
    console.expect_text("The embedder is not calibrated")
    expect(page.locator("main")).not_to_contain_text("damaged_samples")
    console.audit_page()
    console.open_page(HTML_NAME)
    expect(page.locator(".sample")).to_have_text(
        [re.compile("^(?!Damaged)"), re.compile("^Damaged")]
    )


@pytest.mark.parametrize("role", ["admin", "enroll"])
def test_tab_follows_a_renamed_collection_and_leaves_a_deleted_one(console, console_server, role):
    page = console.page
    api = create_collection(console_server)
    name, new_name = api.collection, f"{api.collection}-new"
    api.enroll(1, [1])
    body = {"role": role, "collection": "*"}
    console.sign_in(
        send_admin_request(console_server, "POST", "/v1/admin/keys", **body).json()["key"]
    )
    page.locator("button.collection").click()
    if role == "admin":
        console.click_button(f"Open {name}")
    else:
        console.fill_field("Name", "missing")
        console.click_button("Open")
        expect(page.get_by_role("alert")).to_contain_text("This collection does not exist")
        console.expect_http_error(404)
        console.fill_field("Name", name)
        console.click_button("Open")
    console.expect_heading("Identify")
    console.open_page("People")
    console.open_page("p1")

    send_admin_request(console_server, "PATCH", f"/v1/collections/{name}", name=new_name)
    create_collection(console_server, name)  # the tab must not switch to the old name's new owner
    console.click_button("Rename")
    console.fill_field("Name", "Ada")
    console.click_button("Save")
    console.expect_heading("Ada")
    expect(page.locator(".collection bdi")).to_have_text(new_name)
    page.locator("face-chip").scroll_into_view_if_needed()
    expect(page.locator("face-chip img")).to_be_visible()  # a later request would log a 404

    send_admin_request(console_server, "DELETE", f"/v1/collections/{new_name}")
    page.get_by_role("link", name="Review").click()
    console.click_button("Open the default collection")
    console.expect_http_error(404)
    console.expect_heading("Enroll")
    expect(page.locator(".collection bdi")).to_have_text("default")


def test_scoped_key_keeps_working_after_its_collection_is_renamed(
    console, console_server, collection
):
    collection.enroll(1, [1])
    console.sign_in(collection.key)
    console.open_page("People")
    console.expect_text("1 person")
    path = f"/v1/collections/{collection.collection}"
    send_admin_request(console_server, "PATCH", path, name=uuid.uuid4().hex)
    console.fill_field("Search by name or ID", "x")
    console.expect_text("Nobody found")


def test_new_key_covers_the_current_collection_unless_all_are_chosen(console, console_server):
    page = console.page
    name = create_collection(console_server).collection
    console.sign_in(ADMIN_KEY)
    page.locator("button.collection").click()
    console.click_button(f"Open {name}")
    console.expect_heading("Enroll")
    page.goto(f"{console.url}/#/keys")
    for expected_collection in (name, None):
        console.click_button("New key")
        expect(page.get_by_role("dialog")).to_be_visible()
        console.fill_field("What it is for", "Door")
        if expected_collection is None:
            page.get_by_role("combobox", name="Collection").select_option(label="All collections")
        console.click_button("Create")
        headers = {"X-API-Key": page.get_by_label("Key", exact=True).input_value()}
        console.click_button("Done")
        scope = console_server.http.get("/v1/key", headers=headers).json()
        assert scope["collection"] == expected_collection
