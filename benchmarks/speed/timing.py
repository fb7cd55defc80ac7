"""Interleaved measurements, and their Markdown formatting."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from statistics import median

type Measurement = Callable[[int], float]  # maps the round index to the measured value


@contextmanager
def limit_cpu_affinity(core_count: int) -> Iterator[None]:
    """Set the CPU affinity of this thread, and of the threads and processes that it starts."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[-core_count:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def measure_seconds(function: Callable[..., object], *arguments: object) -> float:
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


def measure_interleaved[Name](
    systems: Mapping[Name, Measurement], round_count: int, *, warm_up: bool = True
) -> dict[Name, float]:
    """Return each system's median. The order reverses every round, so that drift affects all systems equally."""
    results: dict[Name, list[float]] = {name: [] for name in systems}
    for round_index in range(warm_up + round_count):
        for name in list(systems)[:: -1 if round_index % 2 else 1]:
            results[name].append(systems[name](round_index))
    return {name: median(values[warm_up:]) for name, values in results.items()}


def format_ms(duration: float) -> str:
    return f"{1000 * duration:,.{2 if duration < 0.1 else 0}f} ms"


def format_ratio(ratio: float) -> str:
    return f"{ratio:.2f}x"


def format_counts(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())


def print_table(caption: str, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = ("| " + " | ".join(map(str, row)) + " |" for row in (headers, ["---"] * len(headers), *rows))
    print(f"\n{caption}\n", *lines, sep="\n", flush=True)
