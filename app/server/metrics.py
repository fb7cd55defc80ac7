"""Prometheus metrics. Each worker writes its own file, and a scrape sums all files."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics
from prometheus_client.multiprocess import MultiProcessCollector

from app.engine.scoring.decision import Decision

DIRECTORY_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"  # the library reads it when a worker imports it
TMPFS_DIRECTORY = Path("/dev/shm")  # on a full disk, a write to a mapped file would kill the worker

disable_created_metrics()  # type: ignore[no-untyped-call]
_process_registry = CollectorRegistry()

REQUESTS = Counter(
    "voxseal_requests", "Completed requests.", ["method", "route", "status", "code"], registry=_process_registry
)
DURATIONS = Histogram(
    "voxseal_request_duration_seconds",
    "From the request headers to the end of the response.",
    ["method", "route"],
    buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60),
    registry=_process_registry,
)
VERDICTS = Counter(
    "voxseal_verdicts", "Verdicts given, retries included.", ["verdict", "reason"], registry=_process_registry
)


def count_verdict(decision: Decision) -> None:
    VERDICTS.labels(decision.verdict, decision.reason).inc()


def get_registry() -> CollectorRegistry:
    if DIRECTORY_VARIABLE not in os.environ:
        return _process_registry
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return registry


@contextmanager
def enable_multiprocess_metrics() -> Iterator[None]:
    """Apply to workers started in this context. Files of dead workers are kept, so that no counter decreases."""
    parent = TMPFS_DIRECTORY if os.access(TMPFS_DIRECTORY, os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="voxseal-metrics-", dir=parent) as directory:
        os.environ[DIRECTORY_VARIABLE] = directory
        yield
