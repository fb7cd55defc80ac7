"""The programs in examples/, each against a real server with the default checks."""

import os
import shutil
import subprocess
import sys

import pytest

from app.settings import Settings
from tests.api.support import create_key_headers, enroll, list_items, load_wav, run_test_server, wait_until
from tests.audio.transcoding import EXAMPLES
from tests.cli.support import find_free_port, is_listening

CHROMIUM = shutil.which("chromium")


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    settings = Settings(data_dir=tmp_path_factory.mktemp("data"), admin_key="a" * 32, encryption_key="e" * 32)
    with run_test_server(settings) as client:
        enroll(client, "john", load_wav("john", "enroll")).raise_for_status()
        yield client


def build_environment(api, role):
    key = create_key_headers(api, role)["Authorization"].removeprefix("Bearer ")
    return os.environ | {"VOXSEAL_URL": str(api.base_url), "VOXSEAL_API_KEY": key, "no_proxy": "*"}


def run_example(api, role, *command):
    return subprocess.run(command, env=build_environment(api, role), capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(
            [EXAMPLES / "curl.sh"],
            marks=pytest.mark.skipif(not all(map(shutil.which, ["curl", "jq"])), reason="needs curl and jq"),
            id="curl",
        ),
        pytest.param([sys.executable, EXAMPLES / "python.py"], id="python"),
    ],
)
def test_script_accepts_target_rejects_impostor_and_erases_speaker(api, command):
    result = run_example(api, "enroller", *command)
    assert result.returncode == 0, result
    enrolled, *verdicts = result.stdout.splitlines()
    assert "enrolled" in enrolled
    assert verdicts == ["john/probe-1.opus: let in", "cori/probe-1.opus: kept out"]
    assert [speaker["id"] for speaker in list_items(api, "/v1/speakers")] == ["john"]


@pytest.mark.parametrize(("speaker_id", "exit_code", "last_line"), [("john", 0, "accept"), ("nobody", 1, "error: ")])
def test_telephone_example_verifies_stream(api, speaker_id, exit_code, last_line):
    result = run_example(
        api, "client", sys.executable, EXAMPLES / "telephone.py", speaker_id, EXAMPLES / "john/probe-3.opus"
    )
    assert (result.returncode, result.stderr) == (exit_code, "")
    assert result.stdout.splitlines()[-1].startswith(last_line)


@pytest.mark.skipif(CHROMIUM is None, reason="needs chromium")
def test_browser_example_verifies_without_exposing_key(api, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    (voice := tmp_path / "voice.wav").write_bytes(load_wav("john", "probe-4"))
    microphone = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    port, variables = find_free_port(), build_environment(api, "client")
    command = [sys.executable, EXAMPLES / "browser.py", "john", "--port", str(port)]
    with subprocess.Popen(command, env=variables) as server, sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(
                executable_path=CHROMIUM, args=[*microphone, f"--use-file-for-fake-audio-capture={voice}"]
            )
            page, requests = browser.new_page(), []
            page.on("request", lambda request: requests.append(request))
            wait_until(lambda: server.poll() is not None or is_listening(port))
            page.goto(f"http://127.0.0.1:{port}/")
            page.get_by_role("button").click()
            expect(page.get_by_role("button")).to_be_enabled(timeout=60_000)
            assert page.get_by_role("status").inner_text() == "Welcome."
            assert variables["VOXSEAL_API_KEY"] not in page.content() + str([request.headers for request in requests])
        finally:
            server.terminate()
