"""Page object for the web console."""

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

# Chromium resolves this to the test server, but does not treat it as a secure context.
INSECURE_HOST = "faceroll.test"
# A person's name that adds an element and opens an alert if it is parsed as HTML.
HTML_NAME = "<img src=x onerror=alert(1)>"


class ConsolePage:
    """Drives one tab. `errors` collects logged errors, uncaught exceptions and native dialogs."""

    def __init__(self, page, url):
        self.page = page
        self.url = url.rstrip("/")
        self.errors = []
        page.on("console", self._record_log_message)
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("dialog", self._record_native_dialog)

    def _record_log_message(self, message):
        if message.type == "error":
            self.errors.append(message.text)

    def _record_native_dialog(self, dialog):
        self.errors.append(f"unexpected native dialog of type {dialog.type}")
        dialog.dismiss()

    def _get_active_scope(self):
        """Locate the open modal dialogs, or the body if there is none, at each retry."""
        return self.page.locator("dialog[open], body:not(:has(dialog[open]))")

    def sign_in(self, api_key):
        self.page.goto(f"{self.url}/#key={api_key}")
        expect(self.page.get_by_role("button", name="Sign out")).to_be_visible()
        expect(self.page.locator("h1")).to_be_visible()

    def open_page(self, title, heading=None):
        self.page.get_by_role("link", name=title).first.click()
        self.expect_heading(heading or title)

    def click_button(self, name):
        self._get_active_scope().get_by_role("button", name=name, exact=True).click()

    def fill_field(self, label, text):
        self._get_active_scope().get_by_label(label, exact=True).fill(text)

    def upload_images(self, **images_by_name):
        files = [
            {"name": name, "mimeType": "", "buffer": data} for name, data in images_by_name.items()
        ]
        # set_input_files would also accept the inert page that a navigation is about to replace.
        expect(self.page.locator("main")).not_to_have_attribute("aria-busy", "true")
        self.page.locator("input[type=file]").last.set_input_files(files)

    def disable_camera_liveness(self):
        """The liveness networks judge some of ORL's photos to be spoofs."""
        self.page.get_by_label("Reject photos and screens on camera").uncheck()

    def expect_heading(self, title):
        expect(self.page.locator("h1")).to_have_text(title)

    def expect_text(self, text):
        expect(self.page.get_by_text(text).first).to_be_visible()

    def expect_http_error(self, status):
        """Remove from `errors` the entry that Chromium must have logged for a 4xx response."""
        self.errors.remove(next(error for error in self.errors if f"status of {status}" in error))

    def audit_page(self):
        """Assert no axe violation or horizontal overflow in either theme, and no injected HTML."""
        page = self.page
        expect(self._get_active_scope().locator("[aria-busy], [aria-disabled]")).to_have_count(0)
        if not page.evaluate("'axe' in window"):
            page.evaluate(Axe().axe_script)
        for theme, width in (("dark", 375), ("light", 1280)):
            page.emulate_media(color_scheme=theme)
            page.set_viewport_size({"width": width, "height": 720})
            violations = page.evaluate(
                "axe.run({resultTypes: ['violations']}).then(result => result.violations)"
            )
            assert not violations, [
                (violation["id"], [node["html"] for node in violation["nodes"]])
                for violation in violations
            ]
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("img[src=x]").count() == 0
