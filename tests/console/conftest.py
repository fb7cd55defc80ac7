"""Fixtures: a server, and Chromium with a fake microphone that plays a clip of john."""

import os
import secrets
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from app.settings import Settings
from tests.api.support import enroll, load_wav, reset_server, run_test_server
from tests.console.support import INSECURE_HOST, Tab
from tests.golden.support import FIXED_MODEL

PREFIX = "/api/voice"


def create_settings(data_directory, **overrides):
    """SQLite only: the console does not depend on the database."""
    return Settings(data_dir=data_directory, admin_key=secrets.token_hex(16), model=FIXED_MODEL, **overrides)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with run_test_server(create_settings(tmp_path_factory.mktemp("data"), replay_check=False)) as api:
        yield api


@pytest.fixture(scope="module")
def prefixed_api(tmp_path_factory):
    """Unlike `api`, it has the replay check on."""
    with run_test_server(create_settings(tmp_path_factory.mktemp("data"), path_prefix=PREFIX)) as api:
        yield api


@pytest.fixture
def api(server):
    yield server
    reset_server(server)


@pytest.fixture
def john(api):
    enroll(api, "john", load_wav("john", "enroll")).raise_for_status()


# Not session-scoped: while Playwright runs, no other test can start an event loop in this thread.
@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    executable_path = os.environ.get("VOXSEAL_TEST_CHROMIUM") or shutil.which("chromium")
    if not executable_path:
        pytest.skip("chromium is not on PATH, and VOXSEAL_TEST_CHROMIUM is not set")
    voice = tmp_path_factory.mktemp("microphone") / "john.wav"
    voice.write_bytes(load_wav("john", "probe-5"))
    flags = [
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={voice}",
        "--deny-permission-prompts",
        "--disable-gpu",
        "--no-proxy-server",
        f"--host-resolver-rules=MAP {INSECURE_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    expect.set_options(timeout=20_000)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable_path, args=flags) as browser,
    ):
        yield browser


@pytest.fixture
def tab(browser, api):
    """Also asserts that the page logged no error and sent requests only to its own origin."""
    with browser.new_context(permissions=["microphone"], timezone_id="Asia/Tokyo", locale="en-US") as context:
        tab = Tab(context.new_page(), api)
        yield tab
        assert tab.errors == []
        assert [url for url in tab.requests if not url.startswith((f"{tab.root}/", "blob:", "data:"))] == []
