"""Verification throughput and latency over HTTP, with the default settings."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from statistics import median

from sqlalchemy import text

from app.storage.database import Database
from app.storage.repositories.fingerprints import MAX_RECENT_FINGERPRINTS
from benchmarks.servers import run_postgres
from benchmarks.speed.client import LoadClient, build_verify_request, create_client_key
from benchmarks.speed.context import BenchmarkContext, Trial
from benchmarks.speed.databases import create_database
from benchmarks.speed.processes import wait_until_idle
from benchmarks.speed.speech import PROBE_COUNT
from benchmarks.speed.timing import (
    Measurement,
    format_counts,
    format_ms,
    format_ratio,
    measure_interleaved,
    measure_seconds,
    print_table,
)

BASELINE_NAME = "FastAPI, librosa and scikit-learn"
CALLER_COUNTS = 4, 24, 64
SQLITE_WAL_BYTES, POSTGRESQL_WAL_BYTES = 24_000, 2_400  # approximate WAL bytes per accepted verification


def run_benchmark(context: BenchmarkContext) -> None:
    with ExitStack() as stack:
        databases: dict[str, str | None] = {"SQLite": None}
        if context.postgres is not None:
            databases["PostgreSQL"] = context.postgres or stack.enter_context(run_postgres(context.directory)).url
        benchmark_throughput(context, databases)
        for name, url in databases.items():
            benchmark_latency(context, name, url)
    if context.postgres is None:
        print("\nPostgreSQL was skipped. Pass `--postgres` with a URL, or without one if its binaries are installed.")


def benchmark_throughput(context: BenchmarkContext, databases: dict[str, str | None]) -> None:
    round_count, speaker_count, max_seconds = context.select_size((5, 192, 2.5), (1, 10, 0.5))
    clients: dict[tuple[str, int], tuple[LoadClient, str]] = {}
    client_cpu_shares = []

    def measure_throughput(client: LoadClient, key: str, caller_count: int, round_index: int) -> float:
        """Each measurement uses new speakers, and sends no speaker the same probe twice."""
        first_speaker = (round_index * len(CALLER_COUNTS) + CALLER_COUNTS.index(caller_count)) * speaker_count
        speaker_ids = range(first_speaker, first_speaker + speaker_count)
        # Grouped, so that a run that hits the time limit still includes later probes, whose replay check costs more.
        groups = (speaker_ids[start : start + 2 * caller_count] for start in range(0, speaker_count, 2 * caller_count))
        trials = [
            context.create_trial(speaker, probe_index)
            for group in groups
            for probe_index in range(PROBE_COUNT)
            for speaker in group
        ]
        requests = [build_verify_request(trial, key) for trial in trials]
        start_time = time.monotonic()
        start_cpu_time = time.process_time()
        rate = client.measure_throughput(requests, caller_count, max_seconds)
        client_cpu_shares.append((time.process_time() - start_cpu_time) / (time.monotonic() - start_time))
        return rate

    with ExitStack() as stack:
        for workers in context.select_size((1, 2, 3), (2,)):
            for name, url in databases.items():
                benchmark_database = stack.enter_context(create_database(context, url))
                benchmark_database.add_speakers(range((round_count + 1) * len(CALLER_COUNTS) * speaker_count))
                server = stack.enter_context(benchmark_database.create_server(workers))
                clients[f"voxseal, {name}", workers] = LoadClient(server), create_client_key(server)
            clients[BASELINE_NAME, workers] = (
                LoadClient(stack.enter_context(context.baseline.create_server(context.directory, workers))),
                "none",
            )
        for client, _ in clients.values():
            wait_until_idle(client.server)
        systems = {
            (system, caller_count): partial(measure_throughput, *clients[system], caller_count)
            for caller_count in CALLER_COUNTS
            for system in clients
        }
        rates = measure_interleaved(systems, round_count)
    best_baseline = {
        caller_count: max(rates[system, caller_count] for system in clients if system[0] == BASELINE_NAME)
        for caller_count in CALLER_COUNTS
    }

    def format_cell(system: tuple[str, int], caller_count: int) -> str:
        rate = rates[system, caller_count]
        return f"{rate:.0f}, {format_ratio(rate / best_baseline[caller_count])}"

    print_table(
        f"Verifications of 5 s audio per second on {len(os.sched_getaffinity(0))} cores, and the ratio to the best "
        f"baseline, median of {round_count} rounds. The client used at most {max(client_cpu_shares):.0%} of one core.",
        ["Service", "Workers", *(f"{caller_count} callers" for caller_count in CALLER_COUNTS), "Reasons"],
        [
            [*system, *(format_cell(system, count) for count in CALLER_COUNTS), format_counts(client.reasons)]
            for system, (client, _) in sorted(clients.items())
        ],
    )


def benchmark_latency(context: BenchmarkContext, name: str, url: str | None) -> None:
    round_count, batch_size = context.select_size((7, 20), (1, 3))
    variants = {  # worker count, multipart, and the number of stored fingerprints for the replay check
        "Raw body": (1, False, 0),
        "Multipart": (1, True, 0),
        f"Raw body, {MAX_RECENT_FINGERPRINTS - 1} stored fingerprints": (1, False, MAX_RECENT_FINGERPRINTS - 1),
        "Raw body, 2 workers": (2, False, 0),
    }
    speaker_count = (round_count + 1) * batch_size
    stride = speaker_count * len(context.voices)  # each variant has its own speakers, with the same voices

    def create_trials(round_index: int) -> list[Trial]:
        return [
            context.create_trial(speaker, round_index % PROBE_COUNT)
            for speaker in range(round_index * batch_size, (round_index + 1) * batch_size)
        ]

    def measure_http_latency(client: LoadClient, first_speaker: int, multipart: bool, round_index: int) -> float:
        offset_trials = (trial._replace(speaker=first_speaker + trial.speaker) for trial in create_trials(round_index))
        return median(
            client.measure_latencies([build_verify_request(trial, key, multipart=multipart) for trial in offset_trials])
        )

    with create_database(context, url) as benchmark_database, ExitStack() as stack:
        for index, (_, _, probe_fingerprint_count) in enumerate(variants.values()):
            benchmark_database.add_speakers(
                range(index * stride, index * stride + speaker_count), probe_fingerprint_count=probe_fingerprint_count
            )
        clients = {
            workers: LoadClient(stack.enter_context(benchmark_database.create_server(workers))) for workers in (1, 2)
        }
        key = create_client_key(clients[1].server)
        systems: dict[str, Measurement] = {
            variant: partial(measure_http_latency, clients[workers], index * stride, multipart)
            for index, (variant, (workers, multipart, _)) in enumerate(variants.items())
        }
        systems["engine"] = lambda round_index: median(
            measure_seconds(context.verify_trial, trial) for trial in create_trials(round_index)
        )
        durable, non_durable = (
            stack.enter_context(closing(Database(benchmark_database.settings.database))) for _ in range(2)
        )
        commit_row = _create_commit_function(durable, durable=True)
        commit_without_sync = _create_commit_function(non_durable, durable=False)
        systems["durable"] = lambda _: median(measure_seconds(commit_row) for _ in range(batch_size))
        systems["non-durable"] = lambda _: median(measure_seconds(commit_without_sync) for _ in range(batch_size))
        wait_until_idle(clients[2].server)
        durations = measure_interleaved(systems, round_count)
    engine_seconds, fsync_seconds = durations.pop("engine"), durations.pop("durable") - durations.pop("non-durable")
    print_table(
        f"One verification on an idle server with {name}, median of {round_count * batch_size}. The engine alone takes "
        f"{format_ms(engine_seconds)}, and a commit waits {format_ms(fsync_seconds)} for fsync. "
        f"Reasons: {format_counts(clients[1].reasons + clients[2].reasons)}.",
        ["Request", "Total", "Excluding the engine", "Excluding the engine and fsync"],
        [
            [
                variant,
                format_ms(total),
                format_ms(total - engine_seconds),
                format_ms(total - engine_seconds - fsync_seconds),
            ]
            for variant, total in durations.items()
        ],
    )


def _create_commit_function(database: Database, *, durable: bool) -> Callable[[], None]:
    """Return a function that commits one row. The durable minus the non-durable time is the fsync latency."""
    with database.connect() as connection:
        connection.exec_driver_sql("CREATE TABLE IF NOT EXISTS commits (content bytea)")
        if not durable:
            connection.exec_driver_sql("PRAGMA synchronous=OFF" if database.is_sqlite else "SET synchronous_commit=off")
    row = {"content": os.urandom(SQLITE_WAL_BYTES if database.is_sqlite else POSTGRESQL_WAL_BYTES)}

    def commit_row() -> None:
        with database.begin() as connection:
            connection.execute(text("INSERT INTO commits VALUES (:content)"), row)

    return commit_row
