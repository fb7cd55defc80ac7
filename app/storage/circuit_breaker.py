"""Fail fast while the database is unresponsive, or every queued request would wait for a timeout of its own."""

import time
from collections.abc import Callable
from threading import Lock

HEALTH_CHECK_WAIT_SECONDS = 0.5


class CircuitBreaker:
    def __init__(self, check_health: Callable[[], None]) -> None:
        self.is_open = False
        self._check_health = check_health
        self._check_lock = Lock()
        self._check_started_at = 0.0

    def allow_request(self) -> bool:
        """While open, one caller at a time runs `check_health`, which raises or closes the breaker."""
        if not self.is_open:
            return True
        wait_seconds = max(0, self._check_started_at + HEALTH_CHECK_WAIT_SECONDS - time.monotonic())
        if not self._check_lock.acquire(timeout=wait_seconds):
            return False
        try:
            if self.is_open:
                self._check_started_at = time.monotonic()
                self._check_health()
                self.is_open = False
        finally:
            self._check_lock.release()
        return True
