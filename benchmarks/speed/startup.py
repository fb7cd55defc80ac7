"""Startup time, and the memory use of a worker."""

import subprocess
import sys
from contextlib import ExitStack
from functools import partial

from benchmarks.servers import VOXSEAL_EXECUTABLE
from benchmarks.speed.client import LoadClient, build_request, build_verify_request, create_client_key
from benchmarks.speed.context import BenchmarkContext
from benchmarks.speed.databases import BenchmarkDatabase, create_database
from benchmarks.speed.processes import wait_until_idle
from benchmarks.speed.speech import PROBE_COUNT, encode_wav
from benchmarks.speed.timing import format_ms, measure_interleaved, measure_seconds, print_table

LONG_UPLOAD_COUNT = 8


def run_benchmark(context: BenchmarkContext) -> None:
    benchmark_startup(context)
    benchmark_memory(context)


def benchmark_startup(context: BenchmarkContext) -> None:
    def time_startup(database: BenchmarkDatabase, workers: int = 1) -> float:
        with ExitStack() as stack:
            return measure_seconds(stack.enter_context, database.create_server(workers))

    def time_first_startup(_: int) -> float:
        with create_database(context) as database:
            return time_startup(database)

    def time_command(*arguments: str) -> float:
        return measure_seconds(partial(subprocess.run, arguments, stdout=subprocess.DEVNULL, check=True))

    with create_database(context) as initialized_database:
        systems = {
            "`voxseal serve` to ready, first start": time_first_startup,
            "`voxseal serve` to ready, later start": lambda _: time_startup(initialized_database),
            "The same with 2 workers": lambda _: time_startup(initialized_database, 2),
            "`voxseal --help`": lambda _: time_command(VOXSEAL_EXECUTABLE, "--help"),
            "Python alone": lambda _: time_command(sys.executable, "-c", ""),
        }
        durations = measure_interleaved(systems, round_count := context.select_size(3, 1))
    print_table(
        f"One worker unless stated otherwise, median of {round_count}.",
        ["Start", "Time"],
        [[name, format_ms(duration)] for name, duration in durations.items()],
    )


def benchmark_memory(context: BenchmarkContext) -> None:
    speakers = range(context.select_size(100, 5))
    long_wav = encode_wav(context.voices[0].get_samples(context.select_size(300, 30)))
    with create_database(context) as database:
        database.add_speakers(speakers)
        with database.create_server() as server:
            key = create_client_key(server)
            trials = [
                build_verify_request(context.create_trial(speaker, probe_index), key)
                for probe_index in range(PROBE_COUNT)
                for speaker in speakers
            ]
            enrollments = [
                build_request("POST", f"/v1/speakers/new-{index}/enrollments", long_wav)
                for index in range(LONG_UPLOAD_COUNT)
            ]
            loads = {
                "Idle": [],
                f"After {len(trials)} concurrent verifications": trials,
                f"After {LONG_UPLOAD_COUNT} concurrent enrollments of {context.select_size(300, 30)} s": enrollments,
            }
            rows = []
            for name, requests in loads.items():
                LoadClient(server).measure_throughput(requests, caller_count=24, max_seconds=60)
                wait_until_idle(server)
                rows.append([name, f"{server.get_memory_mb()} MB", f"{server.get_memory_mb('VmHWM')} MB"])
    print_table("A server with one worker.", ["Memory", "Resident", "Peak so far"], rows)
