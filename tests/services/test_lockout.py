"""The arithmetic of lockout, on a clock that the tests move."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.engine.scoring.decision import Reason
from app.services import lockout
from app.services.lockout import DAY_SECONDS, FAILURE_WEIGHTS, LockoutPolicy

POLICY = LockoutPolicy(5)


class Speaker:
    def __init__(self, patch):
        self.time, self.failures = 1e9, []
        patch.setattr(lockout, "get_current_time", lambda: self.time)

    def make_attempt(self, reason):
        """Advance the clock past any lock first. Return the remaining attempts and the seconds of the new lock."""
        self.time += POLICY.compute_lock_seconds(self.failures)
        POLICY.require_unlocked(self.failures)
        self.failures = POLICY.count_attempt(self.failures, reason)
        return POLICY.count_remaining_attempts(self.failures), POLICY.compute_lock_seconds(self.failures)


@pytest.fixture
def speaker(monkeypatch):
    return Speaker(monkeypatch)


def test_the_lock_doubles_from_30_s_to_an_hour_and_the_twentieth_failure_ends_the_day(speaker):
    remaining, locks = zip(*(speaker.make_attempt(Reason.MISMATCH) for _ in range(20)), strict=True)
    assert remaining == (4, 3, 2, 1, *[0] * 16)
    assert locks[:-1] == (0, 0, 0, 0, 30, 60, 120, 240, 480, 960, 1920, *[3600] * 8)
    assert sum(locks) == DAY_SECONDS


def test_inconclusive_is_half_a_failure_and_unusable_audio_none(speaker):
    assert {speaker.make_attempt(reason) for reason in set(Reason) - set(FAILURE_WEIGHTS)} == {(5, 0)}
    assert [speaker.make_attempt(Reason.INCONCLUSIVE)[0] for _ in range(10)] == [5, 4, 4, 3, 3, 2, 2, 1, 1, 0]
    assert speaker.make_attempt(Reason.NO_SPEECH) == (1, 0)  # it neither locks again nor ends the run
    assert speaker.make_attempt(Reason.MATCH) == (5, 0)


def test_failures_expire_after_a_day(speaker):
    for _ in range(4):
        speaker.make_attempt(Reason.MISMATCH)
    speaker.time += DAY_SECONDS
    assert speaker.make_attempt(Reason.MISMATCH) == (4, 0)


def test_accepts_do_not_lift_the_daily_limit(speaker):
    for _ in range(19):
        speaker.make_attempt(Reason.MISMATCH)
        remaining, _ = speaker.make_attempt(Reason.MATCH)
    assert remaining == 1
    assert speaker.make_attempt(Reason.INCONCLUSIVE) == (0, DAY_SECONDS)  # a reject would make it 20.5


@given(
    st.lists(
        st.tuples(st.sampled_from([*FAILURE_WEIGHTS, Reason.MATCH]), st.integers(0, 3000)), min_size=60, max_size=120
    )
)
def test_no_day_holds_more_than_twenty_failures(attempts):
    with pytest.MonkeyPatch.context() as patch:
        speaker, history = Speaker(patch), []
        for reason, pause in attempts:
            speaker.time += pause
            speaker.make_attempt(reason)
            history.append((speaker.time, FAILURE_WEIGHTS.get(reason, 0)))
            assert sum(weight for time, weight in history if time > speaker.time - DAY_SECONDS) <= 20
