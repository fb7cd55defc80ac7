"""Two servers on one database: lockout, and what one must see of the other."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sqlalchemy import Engine, event

from app.api import executors
from app.services import lockout, verifications
from tests.api.support import (
    assert_problem,
    create_key_headers,
    encode_wav,
    enroll,
    get_speaker_url,
    list_items,
    load_wav,
    run_test_server,
    verify,
)
from tests.services.support import run_replicas, with_initial_model, with_thresholds


@pytest.fixture(scope="module")
def servers(new_settings):
    with new_settings() as settings, run_replicas(with_initial_model(settings)) as pair:
        yield pair


@pytest.fixture
def pair(servers, monkeypatch):
    """With john enrolled, and lockout's clock stopped."""
    now = time.time()
    monkeypatch.setattr(lockout, "get_current_time", lambda: now)
    enroll(servers[0], "john", load_wav("john", "enroll")).raise_for_status()
    yield servers
    servers[0].delete(get_speaker_url("john"))


def run_in_parallel(pair, count, request):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda number: request(pair[number % 2], number), range(count)))


def trigger_lockout(api):
    return [verify(api, "john", load_wav("cori"), reference=f"try-{n}").json() for n in range(5)]


def test_five_rejects_lock_out_even_the_owner_until_an_admin_unlocks(pair, monkeypatch):
    first, second = pair
    assert verify(first, "john", encode_wav(np.zeros(32000))).json()["attempts_remaining"] == 5
    assert [result["attempts_remaining"] for result in trigger_lockout(first)] == [4, 3, 2, 1, 0]
    with monkeypatch.context() as patch:
        patch.delattr(verifications, "verify_probe")  # nothing is scored
        for response in verify(second, "john", b"not audio"), verify(second, "john", load_wav(), reference="new"):
            assert "30 s" in assert_problem(response, 429, "speaker_locked")
            assert response.headers["Retry-After"] == "30"
    assert second.post(f"{get_speaker_url('john')}/unlock").json()["id"] == "john"
    result = verify(first, "john", load_wav()).json()
    assert (result["verdict"], result["attempts_remaining"]) == ("accept", 5)


def test_the_lock_ends_by_itself_and_the_next_is_twice_as_long(pair, monkeypatch):
    trigger_lockout(pair[0])
    later = lockout.get_current_time() + 30
    monkeypatch.setattr(lockout, "get_current_time", lambda: later)
    assert verify(pair[1], "john", load_wav("cori")).json()["verdict"] == "reject"
    assert verify(pair[0], "john", load_wav()).headers["Retry-After"] == "60"


def test_of_fifty_parallel_rejects_five_get_a_verdict(pair):
    responses = run_in_parallel(pair, 50, lambda api, _: verify(api, "john", load_wav("cori")))
    assert Counter(response.status_code for response in responses) == {200: 5, 429: 45}
    assert len(list_items(pair[0], "/v1/verifications", speaker_id="john")) == 5


def test_of_fifty_parallel_inconclusive_verifications_ten_get_a_verdict(settings):
    with run_replicas(with_initial_model(settings, with_thresholds(1e6, -1e6))) as pair:
        enroll(pair[0], "john", load_wav("john", "enroll")).raise_for_status()
        responses = run_in_parallel(pair, 50, lambda api, _: verify(api, "john", load_wav()))
    assert Counter(response.status_code for response in responses) == {200: 10, 429: 40}


def test_an_accept_is_withheld_if_the_speaker_is_locked_while_it_is_scored(pair, inject_before_call):
    inject_before_call(verifications, "verify_probe", lambda: trigger_lockout(pair[1]))
    assert_problem(verify(pair[0], "john", load_wav()), 429, "speaker_locked")
    assert list_items(pair[0], "/v1/verifications", speaker_id="john", verdict="accept") == []


def test_a_slow_verification_blocks_no_other(pair, inject_before_call):
    results = []
    inject_before_call(verifications, "verify_probe", lambda: results.append(verify(pair[0], "john", load_wav("cori"))))
    results.append(verify(pair[0], "john", load_wav()))
    assert [result.json()["verdict"] for result in results] == ["reject", "accept"]


def test_a_verification_that_exceeds_the_queue_timeout_is_rejected_and_not_counted(pair, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(executors, "QUEUE_TIMEOUT_SECONDS", -1)
        assert_problem(verify(pair[0], "john", load_wav("cori")), 503, "overloaded")
    assert list_items(pair[0], "/v1/verifications", speaker_id="john") == []


def test_a_retry_gets_the_same_response_and_changes_no_count(pair):
    first, second = pair
    accepted = verify(first, "john", load_wav(), reference="login").json()
    results = trigger_lockout(first)
    assert verify(second, "john", load_wav("cori"), reference="try-4").json() == results[4]
    assert verify(second, "john", load_wav(), reference="login").json() == accepted
    assert verify(second, "john", load_wav(), reference="try-4").headers["Retry-After"] == "30"


def test_replacing_enrollments_does_not_unlock(pair):
    trigger_lockout(pair[0])
    enroll(pair[1], "john", load_wav("john", "enroll"), replace=True).raise_for_status()
    assert_problem(verify(pair[0], "john", load_wav()), 429, "speaker_locked")


def test_enrollment_mismatches_count_toward_lockout(pair):
    responses = run_in_parallel(pair, 8, lambda api, _: enroll(api, "john", load_wav("cori")))
    assert Counter(response.json()["code"] for response in responses) == {"voice_mismatch": 5, "speaker_locked": 3}
    assert_problem(enroll(pair[0], "john", load_wav()), 429, "speaker_locked")
    assert_problem(verify(pair[0], "john", load_wav()), 429, "speaker_locked")
    assert len(list_items(pair[0], f"{get_speaker_url('john')}/enrollments")) == 1


def test_lockout_can_be_turned_off(settings):
    with run_test_server(with_initial_model(settings, max_failures=0)) as api:
        enroll(api, "john", load_wav("john", "enroll")).raise_for_status()
        results = [verify(api, "john", load_wav("cori")).json() for _ in range(22)]
    assert {(result["verdict"], result["attempts_remaining"]) for result in results} == {("reject", None)}


def test_an_accept_without_the_replay_check_takes_five_statements(pair):
    def record_statement(_connection, _cursor, statement, *_):
        if "maintenance" not in threading.current_thread().name:
            statements.append(statement.split()[0])

    statements = []
    verify(pair[0], "john", load_wav())
    event.listen(Engine, "before_cursor_execute", record_statement)
    verify(pair[0], "john", load_wav())
    event.remove(Engine, "before_cursor_execute", record_statement)
    assert statements == ["SELECT", "SELECT", "BEGIN", "SELECT", "INSERT"]


def test_parallel_enrollments_all_count(pair):
    clips = [load_wav("john", f"probe-{number}") for number in range(1, 6)]
    responses = run_in_parallel(pair, 10, lambda api, n: enroll(api, "john", clips[n % 5], force=True))
    assert {response.status_code for response in responses} == {201}
    enrollments = list_items(pair[1], f"{get_speaker_url('john')}/enrollments")
    assert len(enrollments) == 6
    total = sum(enrollment["speech_seconds"] for enrollment in enrollments)
    assert pair[0].get(get_speaker_url("john")).json()["speech_seconds"] == pytest.approx(total, abs=0.03)


def test_a_revoked_key_and_an_erased_speaker_are_rejected_by_the_other_replica_immediately(pair):
    first, second = pair
    key = create_key_headers(first, "client")
    assert verify(second, "john", load_wav(), key).json()["verdict"] == "accept"
    first.delete(f"/v1/keys/{list_items(first, '/v1/keys')[-1]['id']}").raise_for_status()
    assert_problem(verify(second, "john", load_wav(), key), 401, "unauthenticated")
    first.delete(get_speaker_url("john")).raise_for_status()
    assert_problem(verify(second, "john", load_wav()), 404, "speaker_not_found")
