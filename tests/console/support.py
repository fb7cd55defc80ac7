"""A page object for the console. Elements are located by ARIA role and accessible name."""

import re
from contextlib import contextmanager

from playwright.sync_api import expect

from tests.audio.transcoding import EXAMPLES

INSECURE_HOST = "console.test"

TRACK_SPY_SCRIPT = """
    window.tracks = [];
    const open = navigator.mediaDevices?.getUserMedia.bind(navigator.mediaDevices);
    if (open) navigator.mediaDevices.getUserMedia = async (constraints) => {
        const stream = await open(constraints);
        tracks.push(...stream.getTracks());
        return stream;
    };
"""

# The key that moves the focus toward an element, or null if it has the focus.
NEXT_KEY_SCRIPT = """(element) => {
    if (element === document.activeElement) return null;
    const position = document.activeElement.compareDocumentPosition(element);
    return position & Node.DOCUMENT_POSITION_PRECEDING ? "Shift+Tab" : "Tab";
}"""


def get_api_key(api):
    return api.headers["Authorization"].removeprefix("Bearer ")


def create_key(api, role, name="a key"):
    return api.post("/v1/keys", json={"name": name, "role": role}).raise_for_status().json()


class Tab:
    """With `is_keyboard_only`, controls are reached with Tab and operated with Enter or Space."""

    def __init__(self, page, api):
        self.page, self.errors, self.requests = page, [], []
        self.root, self.admin_key = str(api.base_url).rstrip("/"), get_api_key(api)
        self.is_keyboard_only = False
        page.add_init_script(TRACK_SPY_SCRIPT)
        page.on("console", self._record_console_message)
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("request", lambda request: self.requests.append(request.url))

    def _record_console_message(self, message):
        is_lookup_miss = "404" in message.text and re.search("/v1/speakers/[^/]+$", message.location["url"])
        if message.type in ("error", "warning") and not is_lookup_miss:
            self.errors.append(message.text)

    def open_console(self, route="", key=None):
        self.page.goto(f"{self.root}/console/#{route}")
        self.sign_in(key or self.admin_key)
        expect(self.get_by_role("navigation")).to_be_visible()

    def sign_in(self, key):
        self.fill_field("Key", key)
        self.click_button("Sign in")

    def get_by_role(self, role, name=None):
        return self.page.get_by_role(role, name=name, exact=True)

    def activate_control(self, control, key="Enter"):
        if self.is_keyboard_only:
            self.focus_with_tab_key(control)
            self.page.keyboard.press(key)
        else:
            control.click()

    def navigate_to(self, title):
        self.activate_control(self.get_by_role("navigation").get_by_role("link", name=title))
        expect(self.page.get_by_role("heading", level=1)).to_have_text(title)

    def fill_field(self, label, text):
        control = self.page.get_by_label(label, exact=True)
        if self.is_keyboard_only:
            self.focus_with_tab_key(control)
        control.fill(text)

    def click_button(self, name):
        self.activate_control(self.get_by_role("button", name))

    def click_dialog_button(self, name):
        self.activate_control(self.get_by_role("dialog").get_by_role("button", name=name))
        expect(self.get_by_role("dialog")).to_have_count(0)

    def choose_files(self, *clips):
        """`clips` are example names such as "john/probe-1", or paths."""
        with self.page.expect_file_chooser() as chooser:
            self.click_button(re.compile("^Choose"))
        chooser.value.set_files([EXAMPLES / f"{clip}.opus" if isinstance(clip, str) else clip for clip in clips])

    def record_audio(self, seconds):
        self.click_button("Record")
        expect(self.get_by_role("timer")).to_have_text(re.compile(f"^([{seconds}-9]|\\d\\d) s$"))

    def get_track_states(self):
        return self.page.evaluate("tracks.map((track) => track.readyState)")

    def expect_text(self, role, text):
        expect(self.get_by_role(role).filter(has_text=text)).to_be_visible()

    def expect_value(self, label, value):
        expect(self.page.get_by_label(label, exact=True)).to_have_value(value)

    def expect_row_count(self, count):
        expect(self.page.locator("tbody tr")).to_have_count(count)

    def get_description(self, name):
        return self.page.locator(f"dt:text-is('{name}') + dd")

    @contextmanager
    def expect_http_error(self, status):
        """Expect the console message that Chromium logs for a response with `status`."""
        with self.page.expect_console_message(lambda message: str(status) in message.text) as logged:
            yield
        self.errors.remove(logged.value.text)

    @contextmanager
    def delay_first_request(self, pattern):
        """Delay the first request that matches `pattern` until the block exits."""
        delayed_routes = []
        self.page.route(pattern, lambda route: route.continue_() if delayed_routes else delayed_routes.append(route))
        yield
        delayed_routes[0].continue_()

    def focus_with_tab_key(self, target):
        for _ in range(60):
            if not (key := target.evaluate(NEXT_KEY_SCRIPT)):
                return
            self.page.keyboard.press(key)
        raise AssertionError(f"The Tab key does not reach {target}")

    def measure_overflow(self):
        """Return the largest horizontal overflow of the page, a card or a dialog, in pixels."""
        elements = self.page.locator("html, .card, dialog")
        return max(elements.evaluate_all("(nodes) => nodes.map((node) => node.scrollWidth - node.clientWidth)"))
