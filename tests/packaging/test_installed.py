"""The installed package. Requires uv, git and a package index; enabled by VOXSEAL_TEST_INSTALL."""

import os
import re
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.api.support import enroll, load_wav, verify
from tests.cli.support import run_server

pytestmark = pytest.mark.skipif(not os.environ.get("VOXSEAL_TEST_INSTALL"), reason="VOXSEAL_TEST_INSTALL is not set")

ROOT = Path(__file__).parents[2]


def run_command(*command, cwd):
    return subprocess.check_output(command, cwd=cwd, text=True)


def copy_working_tree(directory):
    """Copy the working tree, including uncommitted changes, to a new Git repository in `directory`."""
    for name in run_command("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name)
    run_command("git", "init", "--quiet", cwd=directory)
    run_command("git", "add", ".", cwd=directory)
    run_command(
        "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "Copy", cwd=directory
    )
    return directory


def build_wheel(source):
    run_command("uv", "build", "--quiet", cwd=source)  # builds from the sdist, so that is tested too
    return next((source / "dist").glob("*.whl"))


def get_git_url(source):
    return f"git+{source.as_uri()}"


# The wheel gets the Docker image's pinned versions, and the git URL the latest releases.
@pytest.mark.parametrize(
    ("package", "options"), [(build_wheel, ["--constraints", ROOT / "requirements.txt"]), (get_git_url, [])]
)
def test_installed_package_enrolls_and_verifies(tmp_path, monkeypatch, package, options):
    source, program = copy_working_tree(tmp_path / "source"), tmp_path / "bin/voxseal"
    monkeypatch.setenv("UV_TOOL_DIR", str(tmp_path / "tools"))
    monkeypatch.setenv("UV_TOOL_BIN_DIR", str(program.parent))
    install_command = re.search(r"`(uv tool install .*?) \.`", (ROOT / "README.md").read_text())[1].split()
    # The test's own interpreter comes first on PATH, and would hide a wrong default version.
    assert install_command[-2:] == ["--python", (ROOT / ".python-version").read_text().strip()]
    run_command(*install_command, package(source), "--quiet", *options, cwd=tmp_path)
    shutil.rmtree(source)

    assert run_command(program, "--version", cwd=tmp_path) == f"voxseal {version('voxseal')}\n"
    with run_server(tmp_path, program=program) as api:
        assert enroll(api, "john", load_wav("john", "enroll")).json()["status"] == "enrolled"
        assert verify(api, "john", load_wav()).json()["verdict"] == "accept"
        assert api.get("/docs/static/swagger-ui-bundle.js").status_code == 200
        assert api.get("/console/views/verify.js").status_code == 200
