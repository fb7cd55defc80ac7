"""Verifications that are processed as one batch."""

import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import batched, starmap

import numpy as np
import pytest
from sqlalchemy import func, select

from app import errors
from app.audio.limits import MAX_SECONDS
from app.engine import SAMPLE_RATE
from app.services import api_keys, enrollments, erasures, lockout, verifications
from app.services.recording import Recording
from app.services.startup import initialize_database, open_runtime
from app.services.verifications import VerificationRequest, verify_batch
from app.storage import tables
from app.storage.repositories.api_keys import Role
from app.storage.repositories.events import COMMAND_LINE
from tests.api.support import encode_wav, load_wav
from tests.audio.transcoding import transcode
from tests.services.support import update_settings, verify_and_commit

SPEAKERS = ("john", "cori")


@contextmanager
def open_enrolled_runtime(settings, **changes):
    """Yield a runtime with the replay check and `SPEAKERS`, and a factory of requests."""

    def build_request(speaker_id, audio, reference=None):
        return VerificationRequest(key, speaker_id, Recording(audio), reference)

    initialize_database(settings := update_settings(settings, **{"replay_check": True, **changes}))
    with open_runtime(settings) as runtime:
        for name in SPEAKERS:
            enrollments.enroll_speaker(runtime, COMMAND_LINE, name, [Recording(load_wav(name, "enroll"))])
        key, _ = api_keys.create_key(runtime, COMMAND_LINE, "app", Role.CLIENT, evidence=False)
        yield runtime, build_request


def summarize_batch(runtime, requests):
    """Return each request's error code, or its reason and remaining attempts."""
    return [
        result.code if isinstance(result, Exception) else (str(result.decision.reason), result.attempts_remaining)
        for result in verify_and_commit(runtime, requests)
    ]


def count_audit_entries(runtime):
    with runtime.database.connect() as connection:
        return connection.execute(select(func.count()).select_from(tables.verifications)).scalar()


def test_batched_and_sequential_results_are_equal(new_settings, monkeypatch):
    def run_in_batches(arguments, batch_size):
        with new_settings() as settings, open_enrolled_runtime(settings) as (runtime, build_request):
            batches = batched(starmap(build_request, arguments), batch_size, strict=False)
            return [each for batch in batches for each in summarize_batch(runtime, batch)], count_audit_entries(runtime)

    rng, now, seen_reasons = random.Random(0), lockout.get_current_time(), set()
    monkeypatch.setattr(lockout, "get_current_time", lambda: now)
    probes = [load_wav(name, f"probe-{number}") for name in SPEAKERS for number in (1, 2, 3)]
    probes.append(encode_wav(np.zeros(32000)))
    for _ in range(3):
        arguments = [(rng.choice(SPEAKERS), rng.choice(probes), rng.choice([None, "login"])) for _ in range(48)]
        summaries, entry_count = run_in_batches(arguments, 12)
        assert (summaries, entry_count) == run_in_batches(arguments, 1)
        seen_reasons |= {each if isinstance(each, str) else each[0] for each in summaries}
    assert seen_reasons >= {"match", "mismatch", "replayed_audio", "speaker_locked"}


def test_replay_detection_and_lockout_apply_within_a_batch(settings):
    with open_enrolled_runtime(settings) as (runtime, build_request):
        copies, impostors = [build_request("john", load_wav())] * 3, [build_request("cori", load_wav())] * 6
        assert summarize_batch(runtime, [*copies, *impostors, build_request("cori", load_wav("cori"))]) == [
            ("match", 5),
            *[("replayed_audio", 5)] * 2,
            *[("mismatch", remaining) for remaining in (4, 3, 2, 1, 0)],
            *["speaker_locked"] * 2,
        ]
        assert count_audit_entries(runtime) == 8


def test_a_failed_request_does_not_affect_the_others(settings, inject_before_call):
    with open_enrolled_runtime(settings) as (runtime, build_request):
        inject_before_call(verifications, "verify_probe", lambda: erasures.erase_speaker(runtime, COMMAND_LINE, "cori"))
        arguments = ("nobody", load_wav()), ("john", b"text"), ("cori", load_wav("cori")), ("john", load_wav())
        summaries = summarize_batch(runtime, list(starmap(build_request, arguments)))
        assert summaries == ["speaker_not_found", "audio_undecodable", "speaker_not_found", ("match", 5)]
        assert count_audit_entries(runtime) == 1


@pytest.mark.parametrize("seconds", [verifications.MAX_BATCH_AUDIO_SECONDS, MAX_SECONDS + 1])
def test_a_batch_ends_at_its_audio_budget(settings, seconds):
    with open_enrolled_runtime(settings) as (runtime, build_request):
        login, long = (
            build_request("john", load_wav()),
            build_request("cori", encode_wav(np.zeros(seconds * SAMPLE_RATE))),
        )
        assert len(verify_batch(runtime, [login, long, long, login])) == 2


def test_failed_requests_retain_no_decoded_audio(settings, monkeypatch):
    monkeypatch.setattr(verifications, "MAX_BATCH_AUDIO_SECONDS", np.inf)
    too_long = transcode(np.zeros((MAX_SECONDS + 1) * SAMPLE_RATE, np.float32), "flac-streamed")
    with open_enrolled_runtime(settings) as (runtime, build_request):
        tracemalloc.start()
        results = verify_batch(runtime, [build_request("john", too_long)] * 4)
        retained_bytes, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert retained_bytes < MAX_SECONDS * SAMPLE_RATE  # a quarter of one probe
        assert [error.code for error in results] == ["audio_too_long"] * 4


def test_batches_with_speakers_in_opposite_orders_do_not_deadlock(settings):
    with open_enrolled_runtime(settings, replay_check=False) as (runtime, build_request), ThreadPoolExecutor(4) as pool:
        batch = [build_request(name, encode_wav(np.zeros(100))) for name in SPEAKERS]
        results = pool.map(lambda requests: summarize_batch(runtime, requests), [batch, batch[::-1]] * 50)
        assert {summary for summaries in results for summary in summaries} == {("no_speech", 5)}


def test_a_failed_write_withholds_every_verdict_of_the_batch(settings):
    trigger = """CREATE FUNCTION t() RETURNS trigger AS $$ BEGIN RAISE disk_full; END $$ LANGUAGE plpgsql;
        CREATE TRIGGER t BEFORE INSERT ON verifications FOR EACH ROW WHEN (NEW.reference = 'x') EXECUTE FUNCTION t()"""
    with open_enrolled_runtime(settings) as (runtime, build_request):
        if runtime.database.is_sqlite:
            trigger = """CREATE TRIGGER t BEFORE INSERT ON verifications WHEN NEW.reference = 'x'
                BEGIN SELECT abs(-9223372036854775807 - 1); END"""
        with runtime.database.connect() as connection:
            connection.exec_driver_sql(trigger)
        valid_request = build_request("john", load_wav())
        with pytest.raises(errors.StorageUnavailableError):
            verify_batch(runtime, [valid_request, build_request("cori", load_wav("cori"), "x")])
        assert count_audit_entries(runtime) == 0
        assert summarize_batch(runtime, [valid_request]) == [("match", 5)]
