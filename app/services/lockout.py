"""Lockout: count a speaker's failed attempts, and derive the lock from them. They are stored in the speaker's row."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from app.engine.scoring.decision import Reason
from app.errors import SpeakerLockedError
from app.storage.repositories.speakers import Failure, Speaker

FAILURE_WEIGHTS = {Reason.MISMATCH: 1.0, Reason.INCONCLUSIVE: 0.5}  # unscored audio tells an impostor nothing
INITIAL_LOCK_SECONDS, MAX_LOCK_SECONDS = 30, 3600
DAY_SECONDS = 24 * 3600
MAX_FAILURES_PER_DAY = 20


def get_current_time() -> float:
    return time.time()


@dataclass(frozen=True)
class LockoutPolicy:
    max_failures: int  # consecutive; 0 disables lockout

    def count_attempt(self, failures: Sequence[Failure], reason: Reason) -> Sequence[Failure]:
        """Return `failures` after an attempt. An accept resets the consecutive count, but not the daily one."""
        if not self.max_failures:
            return failures
        now = get_current_time()
        recent = [failure for failure in failures if failure.time + DAY_SECONDS > now]
        if reason is Reason.MATCH:
            return [failure._replace(is_consecutive=False) for failure in recent]
        return [*recent, Failure(now, FAILURE_WEIGHTS[reason])] if reason in FAILURE_WEIGHTS else recent

    def compute_lock_seconds(self, failures: Sequence[Failure]) -> int:
        """Return the remaining duration of the lock, or 0."""
        return max(0, math.ceil(self._compute_lock_end(failures) - get_current_time()))

    def annotate_speaker(self, speaker: Speaker) -> Speaker:
        """Return `speaker` with `locked_until` set."""
        end_time = self._compute_lock_end(speaker.failures)
        is_locked = end_time > get_current_time()
        return replace(speaker, locked_until=datetime.fromtimestamp(end_time, UTC) if is_locked else None)

    def _compute_lock_end(self, failures: Sequence[Failure]) -> float:
        """Return the Unix time at which both the exponential backoff and the daily limit allow an attempt."""
        if not self.max_failures or not failures:
            return 0
        end_times = [0.0]
        if (excess := _count_consecutive(failures) - self.max_failures) >= 0:
            end_times.append(failures[-1].time + min(INITIAL_LOCK_SECONDS * 2 ** int(excess), MAX_LOCK_SECONDS))
        # Each of these failures must expire before the daily limit allows a whole failure more.
        end_times += [
            failure.time + DAY_SECONDS
            for index, failure in enumerate(failures)
            if _compute_daily_allowance(failures[index:]) < 1
        ]
        return max(end_times)

    def require_unlocked(self, failures: Sequence[Failure]) -> None:
        if lock_seconds := self.compute_lock_seconds(failures):
            raise SpeakerLockedError(
                f"This speaker is locked after too many failed attempts. Try again in {lock_seconds} s, "
                "or have an admin unlock them.",
                lock_seconds,
            )

    def count_remaining_attempts(self, failures: Sequence[Failure]) -> int | None:
        """Return the number of rejects until the next lock: 1 after a lock has expired, None if lockout is off."""
        if not self.max_failures:
            return None
        if self.compute_lock_seconds(failures):
            return 0
        consecutive_allowance = max(1, math.ceil(self.max_failures - _count_consecutive(failures)))
        return min(consecutive_allowance, math.floor(_compute_daily_allowance(failures)))


def _count_consecutive(failures: Sequence[Failure]) -> float:
    return sum(failure.weight for failure in failures if failure.is_consecutive)


def _compute_daily_allowance(failures: Sequence[Failure]) -> float:
    return MAX_FAILURES_PER_DAY - sum(failure.weight for failure in failures)
