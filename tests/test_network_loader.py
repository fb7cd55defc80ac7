import json
import os
import subprocess
import sys
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from app.errors import NetworkUnavailableError
from app.network_loader import load_network
from tests.engine.neural.support import create_onnx_network


@pytest.mark.parametrize("source", ["net.onnx", "models/net.onnx", "/", "/dev/null", "./a/b", "a\0b"])
def test_invalid_source_is_not_requested_from_the_hub(source):
    with pytest.raises(NetworkUnavailableError, match="neither a file nor"):
        load_network(source)


class HubHandler(BaseHTTPRequestHandler):
    content = create_onnx_network()

    def do_GET(self):
        repository = next((name for name in ("one", "two") if f"/owner/{name}/" in self.path), None)
        files = ["README.md", "net.onnx", *(["large.onnx"] if repository == "two" else [])]
        listing = json.dumps([{"type": "file", "path": name, "size": 1, "oid": "0"} for name in files]).encode()
        body = listing if self.path.startswith("/api/") else self.content
        self.send_response(200 if repository else 404)
        for name, value in ("Content-Length", len(body)), ("ETag", '"1"'), ("X-Repo-Commit", "a" * 40):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET  # noqa: N815


def test_network_is_downloaded_by_hub_name(tmp_path):
    """In a process of its own, since the client reads its variables once."""
    program = """
import sys
from app.network_loader import NetworkUnavailableError, load_network
for source in sys.argv[1:]:
    try:
        print(load_network(source)[0])
    except NetworkUnavailableError as error:
        print(error)
"""
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        variables = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        variables |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path), "no_proxy": "*"}
        command = [sys.executable, "-c", program, "owner/one", "owner/two/large.onnx", "owner/two", "owner/none"]
        one, named, several, missing = subprocess.check_output(command, env=variables, text=True).splitlines()
        hub.shutdown()
    assert sha256(HubHandler.content).hexdigest() in one and "'owner/one/net.onnx'" in one
    assert "'owner/two/large.onnx'" in named
    assert "2 ONNX files, net.onnx, large.onnx" in several
    assert "owner/none is not a local file, and the download from Hugging Face failed" in missing
