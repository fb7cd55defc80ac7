"""Fault-injection and load tests that check for data loss. Exits with an error if a check fails.

Starts its own loopback servers. Requires Linux, curl and the PostgreSQL binaries. `disk` mounts a tmpfs, and requires
root. The drills that are named after a module of tests/faults run it with pytest.
"""

import argparse
import io
import json
import os
import random
import re
import secrets
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from shutil import disk_usage
from statistics import median
from threading import Event
from zipfile import ZipFile

import psycopg

from app.audio.decoding import decode
from benchmarks.servers import (
    ADMIN_KEY,
    MULTIPART_CONTENT_TYPE,
    PostgresServer,
    Response,
    VoxsealServer,
    encode_multipart,
    run_postgres,
    wait_until,
)
from benchmarks.speed.speech import encode_wav

EXAMPLES = Path(__file__).parents[1] / "examples"
KILL_COUNT, RESTART_COUNT, SOAK_REQUEST_COUNT = 20, 6, 50_000
FAULT_TESTS = {
    path.stem.removeprefix("test_").replace("_", "-"): path
    for path in sorted((Path(__file__).parents[1] / "tests/faults").glob("test_*.py"))
}
UNAVAILABLE, OVERLOADED = "503 storage_unavailable", "503 overloaded"


@cache
def load_example(name: str, voice: str = "john") -> bytes:
    return encode_wav(decode((EXAMPLES / voice / f"{name}.opus").read_bytes()))


def post_enrollment(server: VoxsealServer, speaker_id: str, *names: str) -> Response:
    return server.send_request(
        "POST",
        f"/v1/speakers/{speaker_id}/enrollments",
        encode_multipart(*map(load_example, names)),
        Content_Type=MULTIPART_CONTENT_TYPE,
    )


def post_verification(server: VoxsealServer, voice: str = "john", query: str = "") -> Response:
    return server.send_request("POST", f"/v1/speakers/john/verify{query}", load_example("probe-5", voice))


def require_condition(condition: object, message: object) -> None:
    if not condition:
        raise SystemExit(f"FAILED: {message}")


@dataclass
class WriteTracker:
    """Records acknowledged writes, for comparison with the stored data."""

    enrollment_counts: dict[str, int] = field(default_factory=dict)  # by speaker ID
    verification_ids: list[str] = field(default_factory=list)
    outcomes: list[str] = field(default_factory=list)

    def enroll_speaker(self, server: VoxsealServer) -> None:
        """Enroll a new speaker in two requests of two recordings each."""
        speaker_id = secrets.token_hex(8)
        for names in ("probe-1", "probe-2"), ("probe-3", "probe-4"):
            self.outcomes.append((response := post_enrollment(server, speaker_id, *names)).outcome)
            if response.status != 201:
                return
            self.enrollment_counts[speaker_id] = self.enrollment_counts.get(speaker_id, 0) + 2

    def verify_speaker(self, server: VoxsealServer) -> None:
        self.outcomes.append((response := post_verification(server)).outcome)
        if response.status == 200:
            self.verification_ids.append(response.json()["id"])

    def check_stored_data(self, server: VoxsealServer, *allowed: str) -> str:
        require_condition(
            self.enrollment_counts or self.verification_ids,
            f"no write was acknowledged, so data loss cannot be detected: {dict(Counter(self.outcomes))}",
        )
        stored = {
            item["id"]: _count_complete_enrollments(server, item["id"]) for item in server.list_items("/v1/speakers")
        }
        stored.pop("john", None)
        require_condition(set(stored.values()) <= {2, 4}, "a request was partially stored")
        require_condition(
            all(stored.get(speaker_id, 0) >= count for speaker_id, count in self.enrollment_counts.items()),
            "an enrollment was lost",
        )
        logged = {item["id"] for item in server.list_items("/v1/verifications")}
        require_condition(logged >= set(self.verification_ids), "a verdict is missing from the audit log")
        outcomes = dict(sorted(Counter(self.outcomes).items()))
        require_condition(outcomes.keys() <= {"200", "201", *allowed}, outcomes)
        unacknowledged_count = (sum(stored.values()) - sum(self.enrollment_counts.values())) // 2
        return f"{outcomes}; none lost, none partial; {unacknowledged_count} stored without a response"


def _count_complete_enrollments(server: VoxsealServer, speaker_id: str) -> int:
    archive = ZipFile(io.BytesIO(server.send_request("GET", f"/v1/speakers/{speaker_id}/export").body))
    record = json.loads(archive.read("speaker.json"))
    enrollments, files = record["enrollments"], Counter(name.partition("/")[0] for name in archive.namelist())
    seconds = sum(item["speech_seconds"] for item in enrollments)
    require_condition(
        (files["audio"], files["voiceprints"]) == (len(enrollments), 1), f"audio or voiceprint missing: {files}"
    )
    require_condition(
        abs(seconds - record["speaker"]["speech_seconds"]) < 0.05, "a voiceprint is not the sum of its recordings"
    )
    # Deleting one enrollment reads the statistics of all the others.
    deletion = server.send_request("DELETE", f"/v1/speakers/{speaker_id}/enrollments/{enrollments[0]['id']}")
    require_condition(deletion.status == 204, "statistics are missing")
    return len(enrollments)


@contextmanager
def run_in_background(*jobs: Callable[[], object], interval_seconds: float = 0.02) -> Iterator[None]:
    stop = Event()

    def run_until_stopped(job: Callable[[], object]) -> None:
        while not stop.wait(interval_seconds):
            job()

    with ThreadPoolExecutor(len(jobs)) as pool:
        results = pool.map(run_until_stopped, jobs)
        try:
            yield
        finally:
            stop.set()
        list(results)


def run_kill_drill(data_directory: Path, log_path: Path, postgres: PostgresServer | None) -> str:
    """SIGKILL under load. Every second kill waits for an open write transaction, which random timing rarely hits."""
    server, tracker, rng = VoxsealServer(data_directory, log_path, postgres), WriteTracker(), random.Random(0)
    for index in range(KILL_COUNT):
        with server, run_in_background(*[lambda: tracker.enroll_speaker(server)] * 4, interval_seconds=0.05):
            time.sleep(rng.uniform(0.5, 1.5))
            if index % 2:
                _wait_for_write_transaction(data_directory, postgres)
            server.kill()
    with server:
        return f"{KILL_COUNT} kills: {tracker.check_stored_data(server, 'no response')}"


def _wait_for_write_transaction(data_directory: Path, postgres: PostgresServer | None) -> None:
    if postgres:
        with psycopg.connect(postgres.url, autocommit=True) as connection:
            query = "SELECT 1 FROM pg_stat_activity WHERE backend_xid IS NOT NULL AND query LIKE 'INSERT%'"
            wait_until(lambda: connection.execute(query).fetchone(), interval_seconds=0.001)
        return

    def is_locked() -> bool:
        with closing(sqlite3.connect(data_directory / "voxseal.db", timeout=0)) as connection:
            try:
                connection.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError:
                return True
        return False

    wait_until(is_locked, interval_seconds=0.001)


def run_restart_drill(data_directory: Path, log_path: Path, postgres: PostgresServer | None) -> str:
    if postgres is None:
        return "nothing to restart"
    tracker, recovery_seconds = WriteTracker(), []
    with (
        VoxsealServer(data_directory, log_path, postgres) as first,
        VoxsealServer(data_directory, log_path, postgres) as second,
    ):
        post_enrollment(first, "john", "enroll")
        with run_in_background(
            *(
                partial(job, server)
                for job in (tracker.enroll_speaker, tracker.verify_speaker)
                for server in (first, second)
            )
        ):
            for mode in ["fast", "immediate"] * (RESTART_COUNT // 2):  # clean shutdown, and simulated crash
                time.sleep(1.5)
                postgres.stop(mode)
                time.sleep(1)
                require_condition(
                    not first.is_ready() and first.send_request("GET", "/healthz").status == 200,
                    "/readyz must fail and /healthz must succeed",
                )
                postgres.start()
                recovery_seconds.append(
                    wait_until(lambda: post_verification(first).status == post_verification(second).status == 200)
                )
        result = tracker.check_stored_data(second, UNAVAILABLE)
        return f"{RESTART_COUNT} restarts, recovered within {max(recovery_seconds):.1f} s: {result}"


def run_disk_drill(data_directory: Path, log_path: Path, postgres: PostgresServer | None) -> str:
    tracker, filler = WriteTracker(), data_directory / "filler"
    with VoxsealServer(data_directory, log_path, postgres) as server:
        post_enrollment(server, "john", "enroll")
        filler.write_bytes(bytes(disk_usage(data_directory).free - 3 * 2**20))
        with run_in_background(lambda: tracker.enroll_speaker(server), lambda: tracker.verify_speaker(server)):
            wait_until(lambda: tracker.outcomes.count(UNAVAILABLE) >= 50)
        filler.unlink()
        if stopped := postgres and not postgres.is_running():  # PostgreSQL exits if its write-ahead log cannot grow
            postgres.start()
        wait_until(lambda: post_verification(server).status == 200)
        require_condition(
            post_enrollment(server, "later", "probe-1", "probe-2").status == 201,
            "enrollment fails after disk space is freed",
        )
        tracker.enrollment_counts["later"] = 2
        result = tracker.check_stored_data(server, UNAVAILABLE)
    if postgres is None:
        with closing(sqlite3.connect(data_directory / "voxseal.db")) as connection:
            require_condition(
                connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)],
                "the SQLite integrity check failed",
            )
    cause = next(json.loads(line)["message"] for line in log_path.read_text().splitlines() if "Database error" in line)
    return f"{result}; {'PostgreSQL had to be started; ' if stopped else ''}logged: {cause}"


def run_soak_drill(data_directory: Path, log_path: Path, postgres: PostgresServer | None) -> str:
    # More clients than queue slots, so that some requests are rejected as overloaded.
    with (
        VoxsealServer(data_directory, log_path, postgres, queue_requests="10") as server,
        ThreadPoolExecutor(12) as pool,
    ):
        post_enrollment(server, "john", "enroll")
        send_request, speaker = server.send_request, "/v1/speakers/john"
        request_mix: list[tuple[float, Callable[[int], Response]]] = [
            (6, lambda index: post_verification(server, query=f"?reference=private-{index}")),
            (1, lambda index: post_verification(server, "cori")),
            (1, lambda index: send_request("POST", f"{speaker}/unlock")),
            (0.3, lambda index: post_enrollment(server, f"private-{index % 20}", "probe-1")),
            (0.3, lambda index: send_request("DELETE", f"/v1/speakers/private-{index % 20}")),
            (4, lambda index: send_request("POST", f"{speaker}/verify", random.Random(index).randbytes(2000))),
            (6, lambda index: send_request("POST", f"/v1/speakers/private-{index}/verify", load_example("probe-5"))),
            (
                10,
                lambda index: send_request(
                    "POST", f"{speaker}/verify", b"audio", Authorization=f"Bearer private-{index}"
                ),
            ),
            (25, lambda index: send_request("GET", speaker)),
            (5, lambda index: send_request("PATCH", speaker, b'{"metadata": {"private": %d}}' % index)),
            (5, lambda index: send_request("PATCH", speaker, b"{private")),
            (5, lambda index: send_request("GET", "/v1/verifications?speaker_id=john&limit=5")),
            (10, lambda index: send_request("GET", f"/private-{index}")),
            (10, lambda index: send_request("GET", "/readyz")),
            (11, lambda index: send_request("GET", "/healthz")),
            (0.4, lambda index: send_request("GET", "/metrics")),
        ]
        weights, senders = zip(*request_mix, strict=True)
        plan, start = random.Random(0).choices(senders, weights, k=SOAK_REQUEST_COUNT), time.monotonic()
        outcomes, memory = Counter[str](), []
        for completed_count, outcome in enumerate(
            pool.map(lambda index: plan[index](index).outcome, range(SOAK_REQUEST_COUNT)), start=1
        ):
            outcomes[outcome] += 1
            if completed_count % (SOAK_REQUEST_COUNT // 100) == 0:
                memory.append(server.get_memory_mb())
    decile_medians = [round(median(memory[index : index + 10])) for index in range(0, 100, 10)]
    result = (
        f"{time.monotonic() - start:.0f} s: {dict(sorted(outcomes.items()))}; median MB per decile: {decile_medians}"
    )
    require_condition(all(outcome == OVERLOADED or outcome[0] in "24" for outcome in outcomes), result)
    require_condition(decile_medians[-1] < 1.1 * decile_medians[2], f"memory grows: {result}")
    require_condition(
        not any(word in log_path.read_text() for word in ("private", "john", ADMIN_KEY)),
        "the log contains private data",
    )
    return result


def run_flood_drill(data_directory: Path, log_path: Path, postgres: PostgresServer | None) -> str:
    """300 concurrent clients: first with normal probes, then with 40 MB bodies."""
    results = []
    with VoxsealServer(data_directory, log_path, postgres) as server, ThreadPoolExecutor(300) as pool:
        post_enrollment(server, "john", "enroll")
        for body, count in (load_example("probe-5"), 3000), (bytes(40 * 2**20), 300):
            with _sample_health_latency(server) as latencies:
                responses = pool.map(partial(server.send_request, "POST", "/v1/speakers/john/verify"), [body] * count)
                outcomes = dict(Counter(response.outcome for response in responses))
            require_condition(outcomes.keys() <= {"200", "415", OVERLOADED}, outcomes)
            health = f"/healthz median {1000 * median(latencies):.0f} ms, worst {1000 * max(latencies):.0f} ms"
            results.append(
                f"{count} of {len(body) // 1024} KB: {outcomes}, {health}, {server.get_memory_mb('VmHWM')} MB"
            )
    return "; ".join(results)


@contextmanager
def _sample_health_latency(server: VoxsealServer) -> Iterator[list[float]]:
    """Sample /healthz latency on new connections. Uses curl, whose timing is unaffected by this process's threads."""
    latencies: list[float] = []
    command = ["curl", "-sf", "--noproxy", "*", "-o", "/dev/null", "-w", "%{time_total}"]
    url = f"http://127.0.0.1:{server.port}/healthz"
    with run_in_background(lambda: latencies.append(float(subprocess.check_output([*command, url])))):
        yield latencies


@contextmanager
def mount_small_tmpfs(directory: Path) -> Iterator[None]:
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128m,mode=755", "tmpfs", directory], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", directory], check=True)


def run_fault_tests(path: Path, _data_directory: Path, _log_path: Path, postgres: PostgresServer | None) -> str:
    """Run a module of tests/faults, and return the measurements that it prints."""
    command = [sys.executable, "-m", "pytest", "-n0", "-q", "-s", "-k", "postgresql" if postgres else "not postgresql"]
    environment = os.environ | {"VOXSEAL_TEST_POSTGRES_URL": postgres.url if postgres else ""}
    result = subprocess.run([*command, str(path)], env=environment, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode:
        raise SystemExit(f"FAILED: {result.stdout}")
    return "; ".join(filter(None, (re.sub(r"^[.s]*$|^\.+", "", line) for line in result.stdout.splitlines())))


def main() -> None:
    drills: dict[str, Callable[[Path, Path, PostgresServer | None], str]] = {
        "kill": run_kill_drill,
        "restart": run_restart_drill,
        "disk": run_disk_drill,
        "soak": run_soak_drill,
        "flood": run_flood_drill,
        **{name: partial(run_fault_tests, path) for name, path in FAULT_TESTS.items()},
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drills", nargs="+", choices=drills)
    parser.add_argument("--database", choices=["sqlite", "postgresql"], help="default: both")
    arguments = parser.parse_args()
    for name in arguments.drills:
        for database in [arguments.database] if arguments.database else ["sqlite", "postgresql"]:
            with ExitStack() as stack:
                directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="voxseal-drill-")))
                directory.chmod(0o755)  # the postgres user must be able to traverse it
                (data_directory := directory / "data").mkdir()
                stack.enter_context(mount_small_tmpfs(data_directory) if name == "disk" else nullcontext())
                postgres = stack.enter_context(run_postgres(data_directory)) if database == "postgresql" else None
                print(f"{name}, {database}: {drills[name](data_directory, directory / 'log', postgres)}", flush=True)


if __name__ == "__main__":
    main()
