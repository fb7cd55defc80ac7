"""Clients generated from the OpenAPI schema. Installing the generators needs a package index: VOXSEAL_TEST_INSTALL."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.api.support import load_wav

CLIENTS_DIRECTORY = Path(__file__).with_name("clients")
EXPECTED_OUTPUT = ["enrolled", "accept", "speaker_not_found"]

requires_install = pytest.mark.skipif(
    not os.environ.get("VOXSEAL_TEST_INSTALL"), reason="VOXSEAL_TEST_INSTALL is not set"
)


@pytest.fixture
def client_arguments(api, tmp_path, monkeypatch):
    """Change to a directory with the schema, the client scripts and two recordings."""
    monkeypatch.chdir(shutil.copytree(CLIENTS_DIRECTORY, tmp_path / "client"))
    Path("openapi.json").write_bytes(api.get("/openapi.json").content)
    Path("enroll.wav").write_bytes(load_wav("john", "enroll"))
    Path("probe.wav").write_bytes(load_wav())
    return str(api.base_url), api.headers["Authorization"].removeprefix("Bearer "), "enroll.wav", "probe.wav"


def run_command(*command):
    return subprocess.check_output(command, text=True)


def test_every_error_response_references_the_problem_schema(api):
    schema = api.get("/openapi.json").json()
    references = {
        response["content"]["application/problem+json"]["schema"]["$ref"]
        for methods in schema["paths"].values()
        for operation in methods.values()
        for status, response in operation["responses"].items()
        if status >= "400"
    }
    assert references == {"#/components/schemas/Problem"}
    assert "code" in schema["components"]["schemas"]["Problem"]["required"]


@requires_install
def test_a_python_client_enrolls_verifies_and_parses_a_404(client_arguments):
    run_command("uv", "venv", "--quiet", "--python", sys.executable, "venv")
    run_command("uv", "pip", "install", "--quiet", "--python", "venv", "openapi-python-client")
    Path("config.json").write_text(
        '{"post_hooks": [], "content_type_overrides": {"application/zip": "application/octet-stream"}}'
    )
    options = "--path=openapi.json", "--config=config.json", "--meta=none", "--fail-on-warning"
    run_command("venv/bin/openapi-python-client", "generate", *options)
    assert run_command("venv/bin/python", "client.py", *client_arguments).split() == EXPECTED_OUTPUT


@requires_install
def test_a_typescript_client_enrolls_verifies_and_parses_a_404(client_arguments):
    Path("package.json").write_text('{"type": "module"}')
    packages = "@hey-api/openapi-ts", "typescript@6", "@types/node"  # the generator needs the API that version 7 lacks
    run_command("npm", "install", "--no-audit", "--no-fund", *packages)
    Path("tsconfig.json").write_text(
        '{"compilerOptions": {"strict": true, "module": "nodenext", "noEmit": true, "types": ["node"],'
        ' "allowImportingTsExtensions": true, "skipLibCheck": true}}'
    )
    Path("openapi-ts.config.js").write_text(
        'export default {input: "./openapi.json", output: {path: "voxseal", module: {extension: ".ts"}}};'
    )
    run_command("npx", "--no", "openapi-ts")
    run_command("npx", "--no", "tsc")
    assert run_command("node", "client.mts", *client_arguments).split() == EXPECTED_OUTPUT
