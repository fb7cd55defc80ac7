"""Another connection holds a speaker's row lock or, on SQLite, the write lock."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from app.errors import LockTimeoutError
from app.services.erasures import erase_idle_speakers
from app.services.startup import open_runtime
from app.storage.columns import utc_now
from app.storage.database import Database
from app.storage.repositories import speakers
from tests.api.support import (
    encode_pcm,
    enroll,
    get_speaker_url,
    identify,
    list_items,
    load_wav,
    run_test_server,
    verify,
    verify_stream,
    wait_until,
)
from tests.audio.transcoding import example
from tests.faults.support import assert_unavailable, enroll_examples, require_postgresql
from tests.services.support import with_initial_model

COUNT_LOCK_WAITS = (
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
)


@pytest.fixture(scope="module")
def server(new_settings):
    with new_settings() as settings, run_test_server(with_initial_model(settings, max_failures=0)) as api:
        enroll_examples(api, "john", "cori")
        yield api, settings


@contextmanager
def hold_row(settings, speaker_id):
    with closing(Database(settings.database)) as database, database.begin_shared() as connection:
        if not database.is_sqlite:
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        speakers.lock_row(connection, speaker_id)
        yield database


def build_requests(api, voice):
    """One for each worker pool."""
    recording, samples = load_wav(voice), encode_pcm(example(voice, "probe-1"))
    return [
        lambda: verify(api, voice, recording),
        lambda: verify_stream(api, voice, samples, chunk_bytes=len(samples)),
        lambda: identify(api, recording, speaker_id=voice),
        lambda: enroll(api, voice, recording, force=True),
        lambda: api.post(f"{get_speaker_url(voice)}/unlock"),
    ]


def test_requests_for_a_held_row_get_503_within_5_seconds(server):
    api, settings = server
    requests = [*build_requests(api, "john"), lambda: api.delete(get_speaker_url("john"))]
    with hold_row(settings, "john"):
        duration_seconds = assert_unavailable(requests, max_seconds=5)
        assert api.get("/readyz").status_code == api.get(get_speaker_url("john")).status_code == 200
    assert list_items(api, "/v1/verifications", speaker_id="john") == []
    assert verify(api, "john", load_wav()).json()["verdict"] == "accept"
    print(f"{len(requests)} kinds of request got 503 within {duration_seconds:.1f} s")


def test_other_speakers_are_served_while_requests_wait_for_a_row(server, monkeypatch):
    api, settings = server
    require_postgresql(settings)
    monkeypatch.setattr("app.storage.database.LOCK_TIMEOUT_SECONDS", 120)  # so that no timeout frees a thread
    monkeypatch.setattr("app.storage.postgresql.RESPONSE_TIMEOUT_SECONDS", 120)
    monkeypatch.setattr("app.storage.locks.FAIL_FAST_TIMEOUT_SECONDS", 120)  # an earlier test may have timed out
    verify_request, *other_requests, unlock_request = build_requests(api, "john")
    requests = [verify_request] * 5 + other_requests * 2 + [unlock_request] * 45  # at least each pool's size
    with ThreadPoolExecutor(len(requests)) as pool, hold_row(settings, "john") as database:
        blocked = [pool.submit(request) for request in requests]
        with database.connect() as monitor:
            wait_until(lambda: monitor.exec_driver_sql(COUNT_LOCK_WAITS).scalar())
            verification, event, *responses = (request() for request in build_requests(api, "cori"))
            assert monitor.exec_driver_sql(COUNT_LOCK_WAITS).scalar() == 1
        assert verification.json()["verdict"] == event["verdict"] == "accept"
        assert [response.status_code for response in responses] == [200, 201, 200]
        assert not any(future.done() for future in blocked)
    results = [future.result() for future in blocked]
    assert all("verdict" in result if isinstance(result, dict) else result.is_success for result in results)
    print(f"another speaker was served while {len(requests)} requests waited")


def test_a_bulk_erasure_continues_after_a_held_row(server, monkeypatch):
    api, settings = server
    require_postgresql(settings)
    monkeypatch.setattr("app.storage.database.LOCK_TIMEOUT_SECONDS", 0.1)
    with open_runtime(settings) as runtime, hold_row(settings, "john"):
        with runtime.database.connect() as connection:
            records = speakers.list_records(connection)
        with pytest.raises(LockTimeoutError):
            erase_idle_speakers(runtime, records, utc_now())
    assert [speaker["id"] for speaker in list_items(api, "/v1/speakers")] == ["john"]
    enroll_examples(api, "cori")
