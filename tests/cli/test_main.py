"""The entry point: error handling and import time."""

import subprocess
import sys

import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from tests.cli.support import build_environment


@pytest.mark.parametrize(
    ("arguments", "variables", "expected_message"),
    [
        (["serve", "--no-migrate"], {}, "voxseal migrate"),
        (["serve"], {"VOXSEAL_ADMIN_KEY": "short"}, "VOXSEAL_ADMIN_KEY"),
        (["serve"], {"VOXSEAL_MODEL": "missing"}, "default"),
        (["serve"], {"VOXSEAL_FALSE_ACCEPT_RATE": "1e-12"}, "rate"),
        (["migrate"], {"VOXSEAL_DATA_DIR": __file__}, __file__),
        (["reset-admin-key"], {}, "VOXSEAL_DATA_DIR"),
    ],
)
def test_error_is_printed_as_one_line(tmp_path, arguments, variables, expected_message):
    result = CliRunner().invoke(cli, arguments, env=build_environment(tmp_path) | variables)
    [line] = result.stderr.splitlines()
    assert result.exit_code == 1
    assert line.startswith("Error: ")
    assert expected_message in line


def test_help_avoids_slow_imports():
    code = "import sys, app.cli.main; print(*{'numpy', 'fastapi', 'sqlalchemy', 'pydantic'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
