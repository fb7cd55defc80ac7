"""Loopback voxseal and PostgreSQL servers for the drills and benchmarks, each in its own directory."""

import http.client
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import httpx

ADMIN_KEY, ENCRYPTION_KEY = secrets.token_hex(16), secrets.token_hex(16)
VOXSEAL_EXECUTABLE = str(Path(sys.executable).with_name("voxseal"))
MULTIPART_CONTENT_TYPE = "multipart/form-data; boundary=voxseal-benchmark"
TIMEOUT_SECONDS = 60


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_until(condition: Callable[[], object], interval_seconds: float = 0.02) -> float:
    """Poll `condition` until it is true, and return the elapsed seconds. Raise TimeoutError after the timeout."""
    start = time.monotonic()
    while not condition():
        if time.monotonic() > start + TIMEOUT_SECONDS:
            raise TimeoutError(f"The condition was not met within {TIMEOUT_SECONDS} s.")
        time.sleep(interval_seconds)
    return time.monotonic() - start


def encode_multipart(*recordings: bytes) -> bytes:
    """Return a request body of MULTIPART_CONTENT_TYPE with one `audio` part for each of `recordings`."""
    files = [("audio", ("audio", recording)) for recording in recordings]
    return httpx.Request("POST", "/", files=files, headers={"Content-Type": MULTIPART_CONTENT_TYPE}).read()


@dataclass(frozen=True)
class Response:
    status: int  # 0 if the connection failed
    body: bytes = b""

    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def outcome(self) -> str:
        return f"{self.status} {self.json()['code']}" if self.status >= 500 else str(self.status or "no response")


class PostgresServer:
    def __init__(self, directory: Path) -> None:
        self.directory, self.port = directory, find_free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        self._user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL does not run as root
        directory.mkdir()
        if self._user:
            shutil.chown(directory, self._user)
        self._run_program(
            "initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync"
        )

    def start(self) -> None:
        self._run_program("pg_ctl", "start", "--log=/dev/null", f"--options=-h 127.0.0.1 -p {self.port} -k ''")

    def stop(self, mode: str) -> None:
        self._run_program("pg_ctl", "stop", f"--mode={mode}")

    def is_running(self) -> bool:
        return self._run_program("pg_ctl", "status", check=False) == 0

    def _run_program(self, name: str, *arguments: str, check: bool = True) -> int:
        program = shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=name)
        command = [program, *arguments, f"--pgdata={self.directory}"]
        return subprocess.run(command, cwd="/", user=self._user, check=check, stdout=subprocess.DEVNULL).returncode


@contextmanager
def run_postgres(directory: Path) -> Iterator[PostgresServer]:
    postgres = PostgresServer(directory / "postgres")
    postgres.start()
    try:
        yield postgres
    finally:
        if postgres.is_running():
            postgres.stop("immediate")


class Server:
    """A server subprocess. Its command must accept --port and --workers, and serve /readyz."""

    def __init__(self, command: list[str], environment: dict[str, str], log_path: Path, workers: int) -> None:
        self.log_path, self.port = log_path, find_free_port()
        self._command = [*command, "--port", str(self.port), "--workers", str(workers)]
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("VOXSEAL_")}
        self._environment = inherited | environment | {"TMPDIR": str(log_path.parent)}  # SIGKILL prevents cleanup

    def __enter__(self) -> Self:
        with self.log_path.open("a") as log_file:
            self.process = subprocess.Popen(
                self._command, env=self._environment, stdout=log_file, stderr=log_file, process_group=0
            )
        try:
            wait_until(self.is_ready)
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def kill(self) -> None:
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)  # includes the workers
        self.process.wait()

    def is_ready(self) -> bool:
        return self.send_request("GET", "/readyz").status == 200

    def send_request(self, method: str, path: str, body: bytes | None = None, **headers: str) -> Response:
        """Uses http.client, which takes less CPU time from the server than httpx does."""
        headers = {"Authorization": f"Bearer {ADMIN_KEY}"} | {
            name.replace("_", "-"): value for name, value in headers.items()
        }
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_SECONDS)
        with closing(connection), suppress(OSError, http.client.HTTPException):
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return Response(response.status, response.read())
        return Response(0)

    def list_items(self, path: str) -> list[Any]:
        items: list[Any] = []
        cursor = ""
        while cursor is not None:
            page = self.send_request("GET", f"{path}?limit=1000{cursor and f'&cursor={cursor}'}").json()
            items, cursor = items + page["items"], page["next_cursor"]
        return items

    def get_memory_mb(self, field: str = "VmRSS") -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) // 1024


class VoxsealServer(Server):
    def __init__(
        self, data_directory: Path, log_path: Path, postgres: PostgresServer | None, workers: int = 1, **settings: str
    ) -> None:
        settings |= {"data_dir": str(data_directory), "admin_key": ADMIN_KEY, "encryption_key": ENCRYPTION_KEY}
        if postgres:
            settings["database_url"] = postgres.url
        environment = {f"VOXSEAL_{name.upper()}": value for name, value in settings.items()}
        super().__init__([VOXSEAL_EXECUTABLE, "serve"], environment, log_path, workers)
