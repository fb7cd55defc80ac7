import math

import numpy as np
import pytest

from app.engine import identification
from app.services import identifications
from tests.api.support import (
    assert_problem,
    create_key_headers,
    encode_wav,
    enroll,
    get_speaker_url,
    identify,
    list_items,
    load_wav,
    run_test_server,
    verify,
)

VOICES = "john", "cori", "ljspeech"


@pytest.fixture
def all_voices(api):
    for voice in VOICES:
        enroll(api, voice, load_wav(voice, "enroll")).raise_for_status()


def get_candidate_ids(result):
    return [candidate["speaker_id"] for candidate in result["candidates"]]


def test_the_target_speaker_is_identified_at_a_threshold_that_rises_with_the_list(api, all_voices):
    for voice in VOICES:
        result, verification = (
            identify(api, load_wav(voice), reference="call").json(),
            verify(api, voice, load_wav(voice)).json(),
        )
        assert (result["verdict"], result["speaker_id"], result["searched"]) == ("accept", voice, 3)
        assert result["candidates"][0] == {"speaker_id": voice, "score": verification["score"]}
        assert result["thresholds"]["accept"] == pytest.approx(
            verification["thresholds"]["accept"] + math.log(3), abs=1e-3
        )
        scores = [candidate["score"] for candidate in result["candidates"]]
        assert len(scores) == 3 and scores == sorted(scores, reverse=True)
        logged = api.get(f"/v1/verifications/{result['id']}").json()
        assert (logged["kind"], logged["speaker_id"], logged["reference"]) == ("search", voice, "call")
    assert get_candidate_ids(identify(api, load_wav(), limit=1).json()) == ["john"]


def test_an_unlisted_voice_is_rejected_and_counts_toward_no_lockout(api, all_voices):
    in_query = identify(api, load_wav(), speaker_id=["cori", "ljspeech", "cori"]).json()
    in_form = api.post(
        "/v1/identify", files={"audio": load_wav()}, data={"speaker_id": ["cori", "ljspeech"] * 2000}
    ).json()
    for result in in_query, in_form:
        assert (result["verdict"], result["speaker_id"], result["searched"]) == ("reject", None, 2)
        assert sorted(get_candidate_ids(result)) == ["cori", "ljspeech"]
    assert list_items(api, "/v1/verifications", limit=1)[0].items() >= {"kind": "search", "speaker_id": None}.items()
    assert verify(api, "cori", encode_wav(np.zeros(8000))).json()["attempts_remaining"] == 5


def test_a_wrong_list_or_key_is_rejected(api, john):
    enroll(api, "begun", load_wav("cori")).raise_for_status()
    assert "'jon'" in assert_problem(identify(api, load_wav(), speaker_id=["john", "jon"]), 404, "speaker_not_found")
    assert "'begun'" in assert_problem(identify(api, load_wav(), speaker_id="begun"), 409, "speaker_not_enrolled")
    assert "speakers" in assert_problem(identify(api, load_wav(), speakers="cori"), 422, "invalid_request")
    assert_problem(identify(api, load_wav(), speaker_id=""), 422, "invalid_request")
    assert_problem(
        api.post("/v1/identify", files={"audio": load_wav()}, data={"speaker_id": ""}), 422, "invalid_request"
    )
    assert_problem(identify(api, load_wav(), create_key_headers(api, "enroller")), 403, "forbidden")
    assert get_candidate_ids(identify(api, load_wav("cori")).json()) == ["john"]


def test_an_empty_gallery_or_a_silent_probe_is_undecided(api):
    assert (
        identify(api, load_wav()).json().items() >= {"reason": "no_speakers", "candidates": [], "searched": 0}.items()
    )
    enroll(api, "john", load_wav("john", "enroll")).raise_for_status()
    result = identify(api, encode_wav(np.zeros(16000))).json()
    assert (result["verdict"], result["reason"], result["candidates"]) == ("undecided", "no_speech", [])


def test_an_ambiguous_or_locked_match_is_undecided(api, john):
    enroll(api, "twin", load_wav("john", "enroll")).raise_for_status()
    result = identify(api, load_wav()).json()
    assert (result["reason"], result["speaker_id"], sorted(get_candidate_ids(result))) == (
        "ambiguous",
        None,
        ["john", "twin"],
    )
    for _ in range(5):
        verify(api, "john", load_wav("cori"))
    result = identify(api, load_wav(), speaker_id="john").json()
    assert (result["verdict"], result["reason"], result["speaker_id"]) == ("undecided", "speaker_locked", None)


def test_an_oversized_gallery_is_only_ranked(api, all_voices, monkeypatch):
    monkeypatch.setattr(identification, "MIN_EXPECTED_FALSE_ACCEPTS", 200)
    result = identify(api, load_wav()).json()
    assert (result["verdict"], result["reason"], result["speaker_id"]) == ("undecided", "too_many_speakers", None)
    assert get_candidate_ids(result)[0] == "john" and "at most 2 " in result["detail"]
    assert identify(api, load_wav(), speaker_id=["john", "cori"]).json()["speaker_id"] == "john"


def test_the_shortlist_follows_another_replicas_changes(settings, monkeypatch):
    monkeypatch.setattr(identification, "SHORTLIST_SIZE", 1)
    with run_test_server(settings) as api, run_test_server(settings) as other:
        for voice in VOICES:
            enroll(other, voice, load_wav(voice, "enroll")).raise_for_status()
            assert get_candidate_ids(identify(api, load_wav(voice)).json()) == [voice]
        other.delete(get_speaker_url("john")).raise_for_status()
        assert identify(api, load_wav()).json().items() >= {"speaker_id": None, "searched": 2}.items()
        for speaker_id, voice in ("cori", "john"), ("ljspeech", "cori"):
            enroll(other, speaker_id, load_wav(voice, "enroll"), replace=True).raise_for_status()
        assert [identify(api, load_wav(voice)).json()["speaker_id"] for voice in VOICES[:2]] == ["cori", "ljspeech"]


def test_a_replay_is_undecided_a_retry_is_repeated_and_failures_are_kept(settings):
    with run_test_server(settings.model_copy(update={"replay_check": True})) as api:
        enroll(api, "john", load_wav("john", "enroll")).raise_for_status()
        verify(api, "john", load_wav("cori")).raise_for_status()
        first, retry, again = (identify(api, load_wav(), reference=call).json() for call in "aab")
    assert retry == first and first["attempts_remaining"] == 4
    assert (first["speaker_id"], again["speaker_id"], again["reason"]) == ("john", None, "replayed_audio")
    assert get_candidate_ids(again) == ["john"]


@pytest.mark.parametrize("function_name", ["_score_shortlist", "check_replay", "commit_verification"])
def test_a_candidate_erased_during_the_search_is_omitted(api, all_voices, inject_before_call, function_name):
    inject_before_call(identifications, function_name, lambda: api.delete(get_speaker_url("john")).raise_for_status())
    body = identify(api, load_wav()).raise_for_status().json()
    assert (body["verdict"], body["speaker_id"], sorted(get_candidate_ids(body))) == (
        "reject",
        None,
        ["cori", "ljspeech"],
    )


def test_erasing_the_only_candidate_during_the_search_gives_no_speakers(api, john, inject_before_call):
    inject_before_call(identifications, "commit_verification", lambda: api.delete(get_speaker_url("john")))
    assert identify(api, load_wav()).json().items() >= {"reason": "no_speakers", "candidates": []}.items()
