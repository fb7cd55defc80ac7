import mimetypes

import httpx
import pytest

from app.console.routes import STATIC_DIRECTORY
from tests.api.support import assert_problem, build_auth_headers, create_key_headers

INVALID_KEY = build_auth_headers("none")


def test_static_files_are_public_and_have_strict_csp(api, monkeypatch):
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")  # as on some Windows machines
    types = {"": "text/html", "html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
    for name in "", *(file.relative_to(STATIC_DIRECTORY).as_posix() for file in STATIC_DIRECTORY.rglob("*.*")):
        headers = api.get(f"/console/{name}", headers=INVALID_KEY).raise_for_status().headers
        assert headers["Content-Type"] == f"{types[name.rpartition('.')[2]]}; charset=utf-8"
        assert (headers["X-Content-Type-Options"], headers["Cache-Control"]) == ("nosniff", "no-cache")
        policy = headers["Content-Security-Policy"]
        assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy.split("; "))
        assert "unsafe" not in policy


@pytest.mark.parametrize("name", ["missing.js", "views", "%2e%2e/routes.py"])
def test_other_paths_return_404(api, name):
    assert_problem(api.get(f"/console/{name}"), 404, "not_found")


@pytest.mark.parametrize("received", ["/api/voice/console", "/console"], ids=["kept", "stripped"])
def test_redirect_preserves_path_prefix(prefixed_api, received):
    location = prefixed_api.get(received).headers["Location"]
    assert httpx.URL("https://example.com/api/voice/console").join(location) == "https://example.com/api/voice/console/"
    assert "<title>voxseal</title>" in prefixed_api.get(f"{received}/").text


def test_session_returns_role_without_secrets(api):
    session = api.get("/console/session", headers=create_key_headers(api, "client")).json()
    assert session == {"id": session["id"], "name": "client", "role": "client", "enrollment_seconds": 10}
    assert_problem(api.get("/console/session", headers=INVALID_KEY), 401, "unauthenticated")
