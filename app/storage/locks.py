"""Wait for a database lock without holding what other requests need: a connection, or a worker pool's slot."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event, Lock
from weakref import WeakValueDictionary

from app.errors import LockTimeoutError

LOCK_TIMEOUT_SECONDS = 3.5
# For this period after a timeout, waits for the same lock are short, so that a backlog of requests drains.
FAIL_FAST_PERIOD_SECONDS, FAIL_FAST_TIMEOUT_SECONDS = 1, 0.1
LOCK_TIMEOUT_MESSAGE = "Another transaction holds a database lock that this request needs. Try again shortly."

worker_slot_released = ContextVar[Event | None]("worker_slot_released", default=None)

logger = logging.getLogger(__name__)


def release_worker_slot() -> None:
    """Let the worker pool that runs this job, if any, start its next one."""
    if released := worker_slot_released.get():
        released.set()


class LockQueues:
    """One mutex for each database lock, so that only one thread of a process waits for it in the database."""

    def __init__(self, *, releases_worker_slot: bool) -> None:
        self._releases_worker_slot = releases_worker_slot
        self._guard = Lock()
        self._mutexes = WeakValueDictionary[str, Lock]()
        self._fail_fast_until: dict[str, float] = {}

    @contextmanager
    def acquire(self, name: str, timeout_seconds: float) -> Iterator[float]:
        """Yield the part of `timeout_seconds` that remains for the wait in the database."""
        deadline = time.monotonic() + self._limit_timeout(name, timeout_seconds)
        with self._guard:
            mutex = self._mutexes.setdefault(name, Lock())
        if self._releases_worker_slot and mutex.locked():
            release_worker_slot()
        if not mutex.acquire(timeout=max(0, deadline - time.monotonic())):
            logger.error("Database error: timeout while queued for a lock.")
            raise LockTimeoutError(LOCK_TIMEOUT_MESSAGE)
        try:
            yield max(FAIL_FAST_TIMEOUT_SECONDS, self._limit_timeout(name, deadline - time.monotonic()))
            self._fail_fast_until.pop(name, None)
        except LockTimeoutError:
            now = time.monotonic()
            with self._guard:
                current = {other: end for other, end in self._fail_fast_until.copy().items() if end > now}
                self._fail_fast_until = current | {name: now + FAIL_FAST_PERIOD_SECONDS}
            raise
        finally:
            mutex.release()

    def _limit_timeout(self, name: str, timeout_seconds: float) -> float:
        fails_fast = time.monotonic() < self._fail_fast_until.get(name, 0)
        return FAIL_FAST_TIMEOUT_SECONDS if fails_fast else timeout_seconds
