"""Periodic background jobs. Every worker runs them, so they are idempotent."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

from app.errors import VoxsealError
from app.services import rebuilds, replicas, retention
from app.services.runtime import Runtime

REBUILD_INTERVAL_SECONDS = PURGE_INTERVAL_SECONDS = KEY_USAGE_INTERVAL_SECONDS = 10
RETENTION_INTERVAL_SECONDS = 3600

type Job = Callable[[Runtime, Event], None]  # returns early once the event is set

logger = logging.getLogger(__name__)


@contextmanager
def run_maintenance(runtime: Runtime) -> Iterator[None]:
    with (
        _run_periodically(rebuilds.rebuild_voiceprints, runtime, REBUILD_INTERVAL_SECONDS, runtime.rebuild_requested),
        _run_periodically(retention.enforce_retention, runtime, RETENTION_INTERVAL_SECONDS, Event()),
        _run_periodically(purge_deleted_data, runtime, PURGE_INTERVAL_SECONDS, Event()),
        _run_periodically(replicas.renew_registration, runtime, replicas.RENEWAL_INTERVAL_SECONDS, Event()),
        _run_periodically(flush_key_usage, runtime, KEY_USAGE_INTERVAL_SECONDS, runtime.key_usage.flush_requested),
    ):
        yield


def flush_key_usage(runtime: Runtime, _: Event) -> None:
    runtime.key_usage.flush_uses(runtime.database)


def purge_deleted_data(runtime: Runtime, _: Event) -> None:
    """Remove deleted rows from SQLite's files, and erased speakers from the projection cache."""
    if runtime.database.needs_scrub:
        runtime.database.scrub_deleted_rows()
    if runtime.projections.is_loaded:
        with runtime.database.connect() as connection:
            runtime.projections.get_galleries(connection, runtime.keyring)


@contextmanager
def _run_periodically(job: Job, runtime: Runtime, interval_seconds: float, wakeup: Event) -> Iterator[None]:
    stop = Event()

    def run_loop() -> None:
        while not stop.is_set():
            try:
                job(runtime, stop)
            except VoxsealError as error:
                logger.warning("The maintenance job %s is postponed: %s", job.__name__, error)
            except Exception:
                logger.exception("The maintenance job %s failed, and will be retried.", job.__name__)
            wakeup.wait(interval_seconds)
            wakeup.clear()

    thread = Thread(target=run_loop, name=f"maintenance {job.__name__}", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        wakeup.set()
        thread.join()
