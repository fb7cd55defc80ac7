"""Benchmark voxseal and baseline systems on the same audio and cores, and print Markdown tables. Requires Linux."""

import argparse
import os
import platform
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from benchmarks.speed import commands, em, engine, http, inputs, scale, startup
from benchmarks.speed.context import BenchmarkContext
from benchmarks.speed.timing import limit_cpu_affinity

BENCHMARKS = {
    "engine": engine,
    "http": http,
    "em": em,
    "scale": scale,
    "inputs": inputs,
    "start": startup,
    "commands": commands,
}
EXAMPLES = Path(__file__).parents[2] / "examples"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    add_argument = parser.add_argument
    add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)}; default: all")
    add_argument("--speech", type=Path, default=EXAMPLES, metavar="DIR", help="a corpus with two sessions per speaker")
    add_argument("--kaldi", type=Path, metavar="DIR", help="the directory of Kaldi's binaries, if not on PATH")
    add_argument("--resemblyzer", metavar="PYTHON", help="a Python interpreter with Resemblyzer installed")
    add_argument(
        "--postgres", nargs="?", const="", metavar="URL", help="also run `http` on PostgreSQL (default: a new server)"
    )
    add_argument("--cores", type=int, default=2, help="shared by servers and clients (default: 2)")
    add_argument("--quick", action="store_true", help="smoke test with minimal sizes")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - BENCHMARKS.keys():
        parser.error(f"unknown benchmark {min(unknown)!r}; choose from {', '.join(BENCHMARKS)}")
    return arguments


def describe_hardware() -> str:
    _, found, rest = Path("/proc/cpuinfo").read_text().partition("model name\t: ")
    processor = rest.splitlines()[0] if found else platform.machine()
    return (
        f"{processor}, {len(os.sched_getaffinity(0))} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"Python {platform.python_version()}, NumPy {np.__version__}. Load before the run: {os.getloadavg()[0]:.1f}."
    )


def main() -> None:
    options = parse_arguments()
    for name in [name for name in os.environ if name.startswith("VOXSEAL_")]:
        del os.environ[name]  # benchmark the default settings
    with (
        limit_cpu_affinity(options.cores),
        threadpool_limits(1),
        tempfile.TemporaryDirectory(prefix="voxseal-speed-") as directory,
    ):
        Path(directory).chmod(0o755)  # the postgres user must be able to traverse it
        context = BenchmarkContext(
            Path(directory), options.speech, options.quick, options.kaldi, options.resemblyzer, options.postgres
        )
        print(describe_hardware(), *["Smoke test: the results are not representative."] * options.quick)
        for name in options.names or BENCHMARKS:
            print(f"\n## {name}", flush=True)
            start_time = time.monotonic()
            BENCHMARKS[name].run_benchmark(context)
            print(f"\n({name} took {time.monotonic() - start_time:.0f} s)", flush=True)


if __name__ == "__main__":
    main()
