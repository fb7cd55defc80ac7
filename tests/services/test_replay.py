from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from app.engine import SAMPLE_RATE
from app.services.key_rotation import rotate_encryption_key
from app.services.startup import open_runtime
from app.settings import Settings
from app.storage.repositories import fingerprints
from tests.api.support import encode_wav, enroll, get_speaker_url, load_wav, run_test_server, verify
from tests.audio.transcoding import example
from tests.services.support import run_replicas, update_settings

FRESH = [load_wav("john", f"probe-{number}") for number in range(1, 6)]


@pytest.fixture
def replay_settings(settings):
    return update_settings(settings, replay_check=Settings.model_fields["replay_check"].default)


def get_reason(api, audio, **options):
    return verify(api, "john", audio, **options).json()["reason"]


def test_enrolled_and_accepted_audio_is_detected_as_a_replay(replay_settings):
    with run_test_server(update_settings(replay_settings, keep_audio=False)) as api:
        enroll(api, "john", load_wav("john", "enroll")).raise_for_status()
        excerpt = encode_wav(0.3 * example("john", "enroll")[70_001 : 70_001 + 5 * SAMPLE_RATE])
        result = verify(api, "john", excerpt).json()
        assert (result["verdict"], result["reason"], result["score"]) == ("undecided", "replayed_audio", None)
        assert (result["frames"], result["attempts_remaining"]) == (None, 5)

        assert [get_reason(api, FRESH[0], reference=name) for name in "aab"] == ["match", "match", "replayed_audio"]
        assert get_reason(api, FRESH[1]) == "match"
        assert [get_reason(api, load_wav("cori")) for _ in range(2)] == ["mismatch"] * 2

        enroll(api, "john", *FRESH[2:], replace=True).raise_for_status()
        assert get_reason(api, excerpt) == "replayed_audio"

        api.delete(get_speaker_url("john")).raise_for_status()
        enroll(api, "john", load_wav("john", "enroll")).raise_for_status()
        assert get_reason(api, FRESH[0]) == "match"


def test_of_one_probe_sent_to_two_replicas_concurrently_one_is_accepted(replay_settings):
    with run_replicas(replay_settings) as both, ThreadPoolExecutor(8) as pool:
        enroll(both[0], "john", load_wav("john", "enroll")).raise_for_status()
        assert sorted(pool.map(lambda api: get_reason(api, FRESH[0]), both * 4)) == ["match"] + 7 * ["replayed_audio"]


def test_only_the_latest_probes_are_kept_but_every_enrollment_and_they_survive_key_rotation(
    replay_settings, monkeypatch
):
    monkeypatch.setattr(fingerprints, "MAX_RECENT_FINGERPRINTS", 2)
    with run_test_server(replay_settings) as api:
        enroll(api, "john", load_wav("john", "enroll")).raise_for_status()
        assert [get_reason(api, audio) for audio in FRESH[:3]] == ["match"] * 3
    new_key = "n" * 8 + "0123456789abcdef" * 2
    with open_runtime(
        update_settings(replay_settings, encryption_key=[new_key, *replay_settings.encryption_key])
    ) as runtime:
        rotate_encryption_key(runtime)
    with run_test_server(update_settings(replay_settings, encryption_key=[new_key])) as api:
        results = [get_reason(api, audio) for audio in (load_wav("john", "enroll"), FRESH[2], FRESH[1], FRESH[0])]
    assert results == ["replayed_audio"] * 3 + ["match"]


def test_a_replaced_enrollment_is_not_evicted_by_accepted_probes(replay_settings, monkeypatch):
    monkeypatch.setattr(fingerprints, "MAX_RECENT_FINGERPRINTS", 1)
    with run_test_server(replay_settings) as api:
        enroll(api, "john", load_wav("john", "enroll")).raise_for_status()
        assert get_reason(api, FRESH[0]) == "match"
        enroll(api, "john", *FRESH[2:], replace=True).raise_for_status()
        assert get_reason(api, FRESH[1]) == "match"
        assert get_reason(api, load_wav("john", "enroll")) == "replayed_audio"


def test_copies_of_one_recording_do_not_finish_an_enrollment(replay_settings):
    samples = example("john", "probe-1")
    with run_test_server(replay_settings) as api:
        once = enroll(api, "john", encode_wav(samples), encode_wav(0.9 * samples)).json()["speech_seconds"]
        assert 4 < once < 6
        assert (
            enroll(api, "john", encode_wav(samples[160:]), encode_wav(samples, "ULAW")).json()["speech_seconds"] == once
        )
        assert enroll(api, "john", encode_wav(0.9 * samples), replace=True).json()["speech_seconds"] == pytest.approx(
            once, 0.02
        )
        overlapping = encode_wav(np.concatenate([samples[-SAMPLE_RATE:], example("john", "probe-2")]))
        assert enroll(api, "john", overlapping).json()["speech_seconds"] > once + 4
