from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile

from app.audio import limits
from app.audio.decoding import decode
from app.audio.limits import MAX_SECONDS
from app.engine import SAMPLE_RATE
from app.engine.enrollment import MIN_SPEECH_SECONDS
from tests.api.support import assert_problem, encode_wav, enroll, get_speaker_url, list_items, load_wav, verify
from tests.audio.transcoding import example, transcode

ENROLLMENTS = "/v1/speakers/john/enrollments"
PROBES = [f"probe-{number}" for number in range(1, 6)]


def test_speech_accumulates_until_the_speaker_is_enrolled(api):
    response = enroll(api, "john", load_wav())
    first = response.json()
    assert (response.status_code, first["status"]) == (201, "enrolling")
    assert first["speech_seconds"] + first["remaining_speech_seconds"] == pytest.approx(MIN_SPEECH_SECONDS, abs=0.011)
    detail = assert_problem(verify(api, "john", load_wav()), 409, "speaker_not_enrolled")
    assert f"{first['remaining_speech_seconds']:g} s" in detail

    second = enroll(api, "john", load_wav("john", "enroll"), load_wav("john", "probe-2")).json()
    assert (second["status"], second["remaining_speech_seconds"]) == ("enrolled", 0)
    listed = list_items(api, ENROLLMENTS)
    assert len(listed) == 3
    assert sum(enrollment["speech_seconds"] for enrollment in listed) == pytest.approx(
        second["speech_seconds"], abs=0.03
    )
    assert listed[0]["speech_seconds"] == first["speech_seconds"]
    assert listed[0]["quality"].keys() == {"snr_db", "bandwidth_hz", "clipped_fraction"}
    assert listed[0]["audio_kept"] is True


def test_the_same_recording_counts_once_in_any_container(api, tmp_path):
    (tmp_path / "clip.wav").write_bytes(load_wav())
    soundfile.write(tmp_path / "clip.flac", *soundfile.read(tmp_path / "clip.wav", dtype="int16"))
    once = enroll(api, "john", load_wav(), load_wav()).json()
    again = enroll(api, "john", (tmp_path / "clip.flac").read_bytes())
    assert (again.status_code, again.json()["speech_seconds"]) == (201, once["speech_seconds"])
    assert len(list_items(api, ENROLLMENTS)) == 1


def test_one_bad_recording_stores_none_and_is_named(api):
    assert "Recording 2 of 2" in assert_problem(enroll(api, "john", load_wav(), b"text"), 415, "audio_undecodable")
    assert list_items(api, "/v1/speakers") == []


def test_another_voice_is_rejected_unless_forced(api, john):
    assert "force" in assert_problem(enroll(api, "john", load_wav("cori", "enroll")), 409, "voice_mismatch")
    assert api.get(get_speaker_url("john")).json() == john
    assert enroll(api, "john", load_wav("cori", "enroll"), force=True).json()["speech_seconds"] > john["speech_seconds"]


def test_two_voices_in_one_request_are_rejected(api):
    assert_problem(enroll(api, "john", load_wav("john", "enroll"), load_wav("cori", "enroll")), 409, "voice_mismatch")
    assert list_items(api, "/v1/speakers") == []


def test_replace_is_atomic(api, john):
    assert_problem(enroll(api, "john", load_wav("cori", "enroll"), b"text", replace=True), 415, "audio_undecodable")
    assert api.get(get_speaker_url("john")).json() == john

    for _ in range(2):  # the second is a retry
        enroll(api, "john", load_wav("cori", "enroll"), replace=True).raise_for_status()
    assert len(list_items(api, ENROLLMENTS)) == 1
    assert verify(api, "john", load_wav("cori")).json()["verdict"] == "accept"
    assert verify(api, "john", load_wav("john")).json()["verdict"] != "accept"


def test_deleting_an_enrollment_rebuilds_the_voiceprint(api, john):
    score = verify(api, "john", load_wav()).json()["score"]
    enroll(api, "john", load_wav("john", "probe-2")).raise_for_status()
    assert verify(api, "john", load_wav()).json()["score"] != score
    first, second = list_items(api, ENROLLMENTS)

    assert api.delete(f"{ENROLLMENTS}/{second['id']}").status_code == 204
    assert verify(api, "john", load_wav()).json()["score"] == pytest.approx(score, abs=0.01)
    assert_problem(api.delete(f"{ENROLLMENTS}/{second['id']}"), 404, "enrollment_not_found")

    api.delete(f"{ENROLLMENTS}/{first['id']}").raise_for_status()
    speaker = api.get(get_speaker_url("john")).json()
    assert (speaker["status"], speaker["speech_seconds"]) == ("enrolling", 0)
    assert_problem(verify(api, "john", load_wav()), 409, "speaker_not_enrolled")


def test_an_enrollment_is_reached_only_through_its_speaker(api, john):
    [enrollment] = list_items(api, ENROLLMENTS)
    elsewhere = f"/v1/speakers/cori/enrollments/{enrollment['id']}"
    assert_problem(api.delete(elsewhere), 404, "speaker_not_found")
    assert_problem(api.get("/v1/speakers/cori/enrollments"), 404, "speaker_not_found")
    enroll(api, "cori", load_wav("cori")).raise_for_status()
    assert_problem(api.delete(elsewhere), 404, "enrollment_not_found")


def test_consent_comes_from_the_query_or_the_form_and_stays(api):
    def enroll_with_form(text):
        return api.post(ENROLLMENTS, files={"audio": load_wav()}, data={"consent_reference": text})

    assert enroll(api, "john", load_wav(), consent_reference="form-1").json()["consent_reference"] == "form-1"
    assert enroll_with_form("skjema-ø").json()["consent_reference"] == "skjema-ø"
    assert enroll_with_form("").json()["consent_reference"] == "skjema-ø"
    assert "consent_reference" in assert_problem(enroll_with_form("a\0"), 422, "invalid_request")


def test_parallel_enrollments_all_count(api):
    with ThreadPoolExecutor(10) as pool:
        responses = list(pool.map(lambda name: enroll(api, "john", load_wav("john", name), force=True), PROBES * 2))
    assert [response.status_code for response in responses] == [201] * 10
    together = enroll(api, "john-at-once", *(load_wav("john", name) for name in PROBES), force=True).json()
    assert len(list_items(api, ENROLLMENTS)) == 5
    assert api.get(get_speaker_url("john")).json()["speech_seconds"] == pytest.approx(
        together["speech_seconds"], abs=0.011
    )


def test_a_two_party_call_needs_a_channel(api):
    john, cori = (example(voice, "enroll")[: 15 * SAMPLE_RATE] for voice in ("john", "cori"))
    call = encode_wav(np.column_stack([np.r_[john, 0 * cori], np.r_[0 * john, cori]]))
    assert_problem(enroll(api, "cori", call), 422, "ambiguous_channels")
    assert_problem(enroll(api, "cori", call, channel=2), 422, "invalid_request")
    assert enroll(api, "cori", call, channel=1).status_code == 201
    assert_problem(enroll(api, "cori", load_wav("john", "enroll")), 409, "voice_mismatch")


@pytest.mark.parametrize(
    ("limit", "counter", "cause"),
    [
        ("MAX_SAMPLES", "sample_count", "samples"),
        ("MAX_PACKETS", "packet_count", "packets"),
        ("MAX_SEGMENTS", "segment_count", "concatenated"),
    ],
)
def test_the_recordings_of_a_request_share_the_decoder_limits(api, monkeypatch, limit, counter, cause):
    decode(recording := transcode(example("john", "enroll"), "flac"), usage=(usage := limits.DecoderUsage()))
    monkeypatch.setattr(limits, limit, getattr(usage, counter))
    detail = enroll(api, "john", recording, recording).json()["detail"]
    assert detail.startswith("Recording 2 of 2") and cause in detail
    monkeypatch.setattr(limits, limit, getattr(usage, counter) - 1)
    assert cause in enroll(api, "john", recording).json()["detail"]


def test_the_recordings_of_a_request_share_the_length_limit(api):
    recording = load_wav("john", "enroll")
    copies = int(MAX_SECONDS * SAMPLE_RATE / len(example("john", "enroll"))) + 1
    assert "in all" in assert_problem(enroll(api, "john", *[recording] * copies), 413, "audio_too_long")
    assert list_items(api, "/v1/speakers") == []
