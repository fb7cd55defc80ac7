"""Helpers for testing the commands that call the HTTP API."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from typer.testing import CliRunner

from app.cli.main import cli
from app.settings import Settings
from tests.audio.transcoding import EXAMPLES

ADMIN_KEY = "a" * 32
JOHN_PROBE, CORI_PROBE = EXAMPLES / "john/probe-1.opus", EXAMPLES / "cori/probe-1.opus"


def build_service_settings(directory):
    return Settings(
        data_dir=directory, admin_key=ADMIN_KEY, encryption_key="e" * 32, replay_check=False, path_prefix="/voice"
    )


def run_cli(*arguments, input=None, **variables):
    return CliRunner().invoke(cli, list(map(str, arguments)), input=input, env=variables, catch_exceptions=False)


def run_cli_json(*arguments, **variables):
    return json.loads(run_cli(*arguments, "--json", **variables).stdout)


def get_error_line(result):
    """Assert that the command failed with a single error line, and return that line."""
    (line,) = result.stderr.splitlines()
    assert (result.exit_code, result.stdout, line[:7]) == (1, "", "Error: ")
    return line


@contextmanager
def run_stub_server(handler):
    """Yield the URL of an HTTP server that responds with `handler(request, body)`: (status, headers, body)."""

    class Handler(BaseHTTPRequestHandler):
        def handle_request(self):
            status, headers, body = handler(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_DELETE = handle_request  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
