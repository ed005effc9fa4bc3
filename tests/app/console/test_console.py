import io
import re

from PIL import Image, ImageFilter
from playwright.sync_api import expect

from tests.app.console.console_page import HTML_NAME, INSECURE_HOST
from tests.photos import read_orl_image
from tests.pictures import create_faceless_image, create_group_image, encode_image, open_orl_image
from tests.service import ADMIN_KEY, run_server_process

# Records each camera stream and, per detect or identify request, [frame width, requests in flight].
# The requested constraints are overridden, so that the console has to downscale the frames.
INSTALL_SPY_SCRIPT = """() => {
  window.spy = { streams: [], frames: [], requests: new Set() };
  const originalGetUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  const originalFetch = fetch;
  navigator.mediaDevices.getUserMedia = async () => {
    spy.streams.push(await originalGetUserMedia({ video: { width: 800 } }));
    return spy.streams.at(-1);
  };
  window.fetch = async (url, options) => {
    if (!/identify|detect/.test(url)) return originalFetch(url, options);
    spy.requests.add(options);
    // Freeze aborts a frame's request and sends its own in one task, before that one rejects.
    const inFlightCount = [...spy.requests].filter(({ signal }) => !signal?.aborted).length;
    spy.frames.push([(await createImageBitmap(options.body.get("image"))).width, inFlightCount]);
    return originalFetch(url, options).finally(() => spy.requests.delete(options));
  };
}"""
DISPATCH_FILE_SCRIPT = """([type, bytes]) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(bytes)], "photo"));
  document.dispatchEvent(type === "drop" ? new DragEvent(type, { dataTransfer: data })
                                         : new ClipboardEvent(type, { clipboardData: data }));
}"""


def get_sample_counts(api):
    return {person["name"]: person["sample_count"] for person in api.get("/v1/people")["items"]}


def test_sign_in_link_camera_enrollment_and_live_identification(console, collection):
    page = console.page
    console.sign_in(collection.key)
    page.evaluate(INSTALL_SPY_SCRIPT)
    console.expect_heading("Enroll")
    assert collection.key not in page.url
    page.keyboard.type(HTML_NAME + "\n")
    console.expect_text("Turn a little to your left")
    console.expect_text(f"{HTML_NAME} is enrolled")
    console.audit_page()
    page.keyboard.press("Enter")
    console.disable_camera_liveness()
    expect(page.locator(".face-box.match")).to_have_text(HTML_NAME)
    console.click_button("Freeze")
    expect(page.get_by_role("button", name=f"Add to {HTML_NAME}")).to_be_visible()
    box, frame = (page.locator(selector).bounding_box() for selector in (".face-box", ".frame"))
    assert box["x"] + box["width"] / 2 > frame["x"] + frame["width"] / 2, "the box must be mirrored"
    console.audit_page()
    assert page.evaluate("spy.streams.map(stream => stream.active)") == [False, False]
    assert set(map(tuple, page.evaluate("spy.frames"))) == {(640, 1)}
    assert collection.identify_name(read_orl_image(1, 3)) == HTML_NAME
    history = page.context.new_cdp_session(page).send("Page.getNavigationHistory")["entries"]
    assert not [entry for entry in history if collection.key in entry["url"]]


def test_file_enrollment_shows_warnings_and_prompts_for_face_in_group_image(console, collection):
    collection.enroll(3)
    console.sign_in(collection.key)
    console.open_page("Enroll")
    blurred = encode_image(
        open_orl_image(2, 2).resize((276, 336)).filter(ImageFilter.GaussianBlur(9))
    )
    tiff = encode_image(Image.open(io.BytesIO(create_group_image((3, 4, 2), (2, 1, 1.5)))), "TIFF")
    console.upload_images(
        faceless=create_faceless_image(),
        group=tiff,
        blurred=blurred,
        other_person=read_orl_image(3, 5),
    )
    expect(console.page.get_by_role("dialog")).to_be_visible()
    console.fill_field("Name", "Two")
    console.click_button("Enroll")
    expect(console.page.get_by_role("img", name="Your photo")).to_be_visible()
    confirm_button = console.page.get_by_role("button", name="Same person")
    console.page.add_locator_handler(confirm_button, lambda: confirm_button.click())
    console.click_button("Face 2")
    console.expect_text("Two is enrolled")
    for text in ("faceless: No face was found", "It is blurred", "It looks like p3"):
        console.expect_text(text)
    console.page.get_by_role("button", name="Undo").first.click()
    console.expect_text("Photo removed")
    assert get_sample_counts(collection) == {"p3": 3, "Two": 2}
    assert collection.identify_name(read_orl_image(2, 1)) == "Two"


def test_dropped_or_pasted_face_is_enrolled_for_selected_person(console, collection):
    collection.enroll(3)
    console.sign_in(collection.key)
    console.expect_heading("Identify")
    console.page.evaluate(
        DISPATCH_FILE_SCRIPT, ["drop", list(create_group_image((2, 1, 2), (3, 4, 1.5)))]
    )
    expect(console.page.locator(".face-box")).to_have_text(["1 · Unknown", "2 · p3"])
    console.page.get_by_role("button", name="Add to p3").last.click()
    console.expect_text("Added to p3")
    assert collection.identify_name(read_orl_image(2, 1)) is None
    console.page.evaluate(DISPATCH_FILE_SCRIPT, ["paste", list(encode_image(open_orl_image(2, 2)))])
    expect(console.page.locator(".face-box")).to_have_text(["Unknown"])
    console.click_button("Add to someone else…")
    console.fill_field("Name", "Two")
    console.click_button("Enroll as “Two”")
    console.expect_text("Added to Two")
    assert get_sample_counts(collection) == {"p3": 4, "Two": 1}


def test_resolve_findings_show_map_and_retrain_model(console, collection):
    collection.enroll_many([1, 3, 4, 5, 6])
    collection.enroll(2, range(1, 6), name=HTML_NAME)
    collection.enroll(2, [7], name="p5")
    collection.enroll(6, [7, 8], name="Six")
    collection.enroll(30, [1], name="p4")
    collection.wait_until_idle()
    console.sign_in(collection.key)
    console.open_page("Review")
    console.audit_page()
    console.click_button(f"Move to {HTML_NAME}")
    console.expect_text("2 findings")
    console.click_button("Merge into p6")
    console.click_button("Merge")
    console.expect_text("1 finding.")
    console.click_button("Dismiss")
    console.expect_text("Nothing to review")
    assert get_sample_counts(collection) == {
        "p1": 5,
        HTML_NAME: 6,
        "p3": 5,
        "p4": 6,
        "p5": 5,
        "p6": 7,
    }

    collection.wait_until_idle()
    console.open_page("Map")
    expect(console.page.locator(".plot circle")).to_have_count(34)
    console.page.get_by_label("Highlight").select_option(label=HTML_NAME)
    expect(console.page.locator(".selected circle")).to_have_count(6)
    console.audit_page()

    console.open_page("Model")
    console.page.get_by_label("Method").select_option("giltsa")
    console.click_button("Retrain")
    console.expect_text("Retrained")
    console.audit_page()
    assert collection.get("/v1/model")["method"] == "giltsa"


def test_user_selects_the_surviving_name_and_the_correct_photo(console, collection):
    collection.enroll_many([1, 6])
    collection.enroll(6, [7, 8], name="Six")
    collection.enroll(7, [1], name=HTML_NAME)
    kept = collection.enroll(30, [1], name=HTML_NAME)
    collection.post_images("/v1/enroll", create_faceless_image(), person="p1", face="whole")
    collection.wait_until_idle()
    console.sign_in(collection.key)
    console.open_page("Review")
    console.expect_text(f"Which one is {HTML_NAME}?")
    console.audit_page()
    console.click_button("Merge into p6")
    console.expect_text("the name Six is erased")
    console.click_button("Cancel")
    console.click_button("Merge into Six")
    console.expect_text("the name p6 is erased")
    console.click_button("Merge")
    console.expect_text("2 findings")
    console.click_button("Keep photo 2")
    console.expect_text("Delete photo 1?")
    console.click_button("Delete")
    console.expect_text("1 finding.")
    console.expect_text("Not a face?")
    console.click_button("Delete photo")
    console.click_button("Delete")
    console.expect_text("Nothing to review")
    assert get_sample_counts(collection) == {"p1": 5, "Six": 7, HTML_NAME: 1}
    [sample] = collection.get(f"/v1/people/{kept['person']['id']}")["samples"]
    assert sample["id"] == kept["samples"][0]["id"]


def test_model_page_shows_the_summary_and_no_rate_from_too_few_photos(console, collection):
    collection.enroll_many([1], shots=[1])
    status = collection.get("/v1/model")
    console.sign_in(collection.key)
    console.open_page("Model")
    expect(console.page.locator(".metrics").first).to_contain_text("too few photos to estimate")
    expect(console.page.locator("main")).to_contain_text(status["summary"])
    console.click_button("Retrain")
    expect(console.page.get_by_role("cell", name="too few photos to estimate")).to_have_count(4)
    console.audit_page()


def test_every_page_shows_the_fallback_notice_once(console, tmp_path):
    notice = console.page.get_by_text("faceroll models fetch")
    with run_server_process(tmp_path / "data", profile="auto", models_dir=tmp_path / "none") as api:
        console.url = api.url.rstrip("/")
        console.sign_in(ADMIN_KEY)
        for title in ("Identify", "Enroll", "People", "Review", "Map", "Model", "Keys"):
            console.open_page(title)
            expect(notice).to_have_count(1)
        console.sign_in(api("POST", "/v1/admin/keys", json={"role": "identify"}).json()["key"])
        console.expect_heading("Identify")
        expect(notice).to_be_visible()
        console.audit_page()


def test_search_rename_move_merge_and_delete_people(console, collection):
    page = console.page
    for person in (1, 2, 3):
        collection.enroll(person, [1, 2])
    console.sign_in(collection.key)
    console.open_page("People")
    expect(page.locator("face-chip img")).to_have_count(3)
    console.audit_page()
    console.fill_field("Search by name or ID", "P2")
    expect(page.locator(".person")).to_have_count(1)
    console.open_page("p2")
    console.click_button("Rename")
    console.fill_field("Name", HTML_NAME)
    console.click_button("Save")
    console.expect_heading(HTML_NAME)
    console.audit_page()
    console.click_button("Move photo 1")
    console.click_button("p1 2 photos")
    console.expect_text("1 photo ·")
    console.click_button("Merge")
    console.expect_text("p3")  # in the dialog
    console.audit_page()
    console.click_button("p3 2 photos")
    console.click_button("Merge")
    console.expect_heading("p3")
    console.click_button("Delete person")
    console.click_button("Cancel")
    assert get_sample_counts(collection) == {"p1": 3, "p3": 3}
    console.click_button("Delete person")
    console.click_button("Delete")
    console.expect_text("1 person")
    assert get_sample_counts(collection) == {"p1": 3}


def test_people_list_loads_next_page_on_scroll(console, collection):
    for index in range(62):
        face = open_orl_image(index % 40 + 1, index // 40 + 1)
        collection.post_images(
            "/v1/enroll", encode_image(face), person=f"n{index:02}", face="whole"
        )
    console.page.set_viewport_size({"width": 375, "height": 720})
    console.sign_in(collection.key)
    console.open_page("People")
    expect(console.page.locator("face-chip img").first).to_be_visible()
    assert console.page.locator("face-chip img").count() < 20
    assert console.page.locator(".person").count() == 60
    console.page.keyboard.press("End")
    expect(console.page.locator(".person bdi")).to_have_text(
        [f"n{index:02}" for index in range(62)]
    )


def test_admin_creates_collection_and_key_restricted_to_identify_page(console, console_server):
    page = console.page
    page.goto(console.url)
    console.fill_field("Key", "wrong")
    console.click_button("Sign in")
    console.expect_text("That key was not accepted")
    console.expect_http_error(401)
    console.audit_page()
    console.fill_field("Key", ADMIN_KEY)
    console.click_button("Sign in")
    console.click_button("Collection default")
    console.click_button("New collection")
    console.fill_field("Name", "entrance")
    console.click_button("Create")
    console.click_button("Edit entrance")
    console.fill_field("Strangers who may get a name, in % (optional)", "0.1")
    console.click_button("Save")
    console.expect_text("up to 0.1% false matches")
    console.audit_page()
    console.open_page("Keys")
    console.click_button("New key")
    expect(page.get_by_role("dialog")).to_be_visible()
    console.fill_field("What it is for", HTML_NAME)
    page.get_by_role("combobox", name="Collection").select_option("entrance")
    console.click_button("Create")
    api_key = page.get_by_label("Key", exact=True).input_value()
    console.click_button("Done")
    console.expect_text(HTML_NAME)
    console.audit_page()

    console.sign_in(api_key)
    console.expect_heading("Identify")
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Identify"])
    page.goto(f"{console.url}/#/people")
    expect(page).to_have_url(re.compile("#/identify$"))
    console.upload_images(face=encode_image(open_orl_image(1, 1)))
    console.expect_text("A match needs")
    expect(page.get_by_role("button", name="Add")).to_have_count(0)

    console_server("DELETE", "/v1/collections/entrance").raise_for_status()
    console.upload_images(face=encode_image(open_orl_image(1, 1)))
    console.expect_heading("Sign in to faceroll")
    console.expect_http_error(401)


def test_insecure_context_shows_camera_notice_and_offers_native_capture(console, collection):
    console.url = console.url.replace("127.0.0.1", INSECURE_HOST)
    console.sign_in(collection.key)
    console.expect_text("Browsers block the live camera")
    console.fill_field("Name", "One")
    with console.page.expect_file_chooser() as chooser:
        console.click_button("Take a photo")
    assert chooser.value.element.get_attribute("capture") == "user"
    chooser.value.set_files({"name": "one", "mimeType": "", "buffer": read_orl_image(1, 1)})
    console.expect_text("One is enrolled")
