"""Run the `voxseal` command in a subprocess."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.api.support import create_client

PROGRAM = Path(sys.executable).with_name("voxseal")


def build_environment(directory):
    return {**os.environ, "VOXSEAL_DATA_DIR": str(directory / "data")}


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def run_server(directory, *options, program=PROGRAM):
    """Run `voxseal serve` and yield an admin client. Its data and its `log` file are written to `directory`."""
    with run_server_process(directory, *options, program=program) as (client, _):
        yield client


@contextmanager
def run_server_process(directory, *options, program=PROGRAM, **variables):
    """Like `run_server`, but yield the client and the process."""
    port = find_free_port()
    command = [program, "serve", "--port", str(port), "--workers", "1", *options]
    with (
        (directory / "log").open("a") as log,
        subprocess.Popen(
            command, cwd=directory, env=build_environment(directory) | variables, stdout=log, stderr=log
        ) as process,
    ):
        try:
            assert _wait_until_ready(process, port), (directory / "log").read_text()
            key = variables.get("VOXSEAL_ADMIN_KEY") or (directory / "data/admin.key").read_text().strip()
            with create_client(port, key) as client:
                yield client, process
        finally:
            process.terminate()


def _wait_until_ready(process, port):
    deadline = time.monotonic() + 120
    with create_client(port, "none") as client:
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                return client.get("/readyz").is_success
            time.sleep(0.05)
    return False


def is_listening(port):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0
