"""The API client: configuration errors, unexpected responses and proxies."""

import socket
from pathlib import Path

import pytest

from tests.cli.client_support import (
    ADMIN_KEY,
    JOHN_PROBE,
    get_error_line,
    run_cli,
    run_cli_json,
    run_stub_server,
)


@pytest.mark.parametrize("speaker_id", ["", "..", "john/enrollments", "\udcff"])
def test_invalid_speaker_id_is_rejected(api, speaker_id):
    assert run_cli_json("speakers", "show", speaker_id)["code"] == "invalid_request"


@pytest.mark.parametrize(
    ("variables", "expected_message"),
    [
        ({"VOXSEAL_API_KEY": "wrong"}, "rejected the API key in VOXSEAL_API_KEY"),
        ({"VOXSEAL_API_KEY": " "}, "VOXSEAL_API_KEY: it is empty"),
        ({"VOXSEAL_API_KEY": f"Bearer {ADMIN_KEY}"}, "must hold only the key"),
        ({"VOXSEAL_API_KEY": None}, "There is no key in"),
        ({"VOXSEAL_URL": "voxseal"}, "VOXSEAL_URL: "),
    ],
)
def test_invalid_setting_is_reported(api, variables, expected_message):
    assert expected_message in get_error_line(run_cli("speakers", "list", **variables))


def test_wrong_url_is_reported(api):
    assert "no route /v1/v1/speakers" in get_error_line(
        run_cli("speakers", "list", VOXSEAL_URL=str(api.base_url.join("/v1")))
    )
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert f"No response from {url}" in get_error_line(run_cli("speakers", "list", VOXSEAL_URL=url))


@pytest.mark.parametrize(
    "response", [(200, {}, b"<html>"), (200, {}, b'{"ok": 1}'), (502, {}, b"[]"), (302, {"Location": "/login"}, b"")]
)
def test_unexpected_response_is_an_error(api, response):
    with run_stub_server(lambda *_: response) as url:
        for command in [("verify", "john", JOHN_PROBE), ("speakers", "erase", "john", "--yes"), ("speakers", "list")]:
            assert "not a voxseal response" in get_error_line(run_cli(*command, VOXSEAL_URL=url))


def test_local_admin_key_bypasses_proxy(api):
    Path("data").mkdir()
    Path("data/admin.key").write_text(f"{ADMIN_KEY}\n")
    with run_stub_server(lambda *_: (502, {}, b"")) as proxy:
        variables = {"http_proxy": proxy, "all_proxy": proxy, "no_proxy": "", "VOXSEAL_API_KEY": None}
        assert run_cli_json("speakers", "list", **variables)["items"] == []
