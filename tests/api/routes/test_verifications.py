from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest

from app.engine import SAMPLE_RATE
from app.services import verification_commits
from tests.api.support import assert_problem, create_key_headers, encode_wav, list_items, load_wav, verify
from tests.audio.transcoding import example

EVIDENCE = {"score", "thresholds", "frames", "mean_log_likelihood_ratio"}


def test_the_target_speaker_is_accepted_with_the_evidence(api, john):
    result = verify(api, "john", load_wav(), reference="login-1").json()
    expected = {"speaker_id": "john", "verdict": "accept", "reason": "match", "detail": None, "reference": "login-1"}
    assert result.items() >= {**expected, "attempts_remaining": 5, "model": john["model"]}.items()
    assert result["score"] >= result["thresholds"]["accept"] > result["thresholds"]["reject"]
    assert result["frames"]["sum"] == result["frames"]["accepted"] - result["frames"]["rejected"]
    assert result["speech_seconds"] > 2
    assert result["quality"].keys() == {"snr_db", "bandwidth_hz", "clipped_fraction"}


def test_another_voice_is_rejected(api, john):
    result = verify(api, "john", load_wav("cori")).raise_for_status().json()
    assert (result["verdict"], result["reason"]) == ("reject", "mismatch")
    assert result["score"] < result["thresholds"]["reject"]


@pytest.mark.parametrize(
    ("role", "evidence", "shown"),
    [("client", False, False), ("enroller", False, False), ("client", True, True), ("admin", False, True)],
)
def test_evidence_goes_only_to_keys_that_may_see_it(api, john, role, evidence, shown):
    result = verify(api, "john", load_wav(), create_key_headers(api, role, evidence=evidence)).json()
    assert result["verdict"] == "accept"
    assert result.keys() & EVIDENCE == (EVIDENCE if shown else set())


def test_retries_get_the_original_response_even_in_parallel(api, john):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: verify(api, "john", load_wav(), reference="login-1").json(), range(8)))
    assert results == [results[0]] * 8
    assert len(list_items(api, "/v1/verifications", speaker_id="john")) == 1


def test_a_request_that_is_no_retry_is_a_new_verification(api, john, monkeypatch):
    responses = [
        verify(api, "john", load_wav(), reference="login-1"),
        verify(api, "john", load_wav(), reference="login-2"),
        verify(api, "john", load_wav("cori"), reference="login-1"),
        verify(api, "john", load_wav(), create_key_headers(api, "client"), reference="login-1"),
        verify(api, "john", load_wav()),
        verify(api, "john", load_wav()),
    ]
    monkeypatch.setattr(verification_commits, "RETRY_WINDOW", timedelta(0))
    responses.append(verify(api, "john", load_wav(), reference="login-1"))
    assert len({response.json()["id"] for response in responses}) == len(responses)


def test_the_audit_log_holds_the_response_and_the_key(api, john):
    result = verify(
        api, "john", load_wav(), create_key_headers(api, "client", evidence=True), reference="call-7"
    ).json()
    key = list_items(api, "/v1/keys")[-1]
    api.delete(f"/v1/keys/{key['id']}").raise_for_status()
    entry = api.get(f"/v1/verifications/{result['id']}").json()
    assert entry == {**result, "kind": "upload", "key_id": key["id"], "key_name": "client"}
    assert_problem(api.get("/v1/verifications/unknown"), 404, "verification_not_found")


def test_the_audit_log_is_filtered_and_paged_newest_first(api, john):
    first, second, third = (verify(api, "john", load_wav(voice)).json() for voice in ("john", "cori", "john"))

    def list_ids(**params):
        return [entry["id"] for entry in list_items(api, "/v1/verifications", speaker_id="john", **params)]

    in_oslo = datetime.fromisoformat(second["created_at"]).astimezone(timezone(timedelta(hours=1))).isoformat()
    assert list_ids() == [third["id"], second["id"], first["id"]]
    assert list_ids(verdict="accept") == [third["id"], first["id"]]
    assert list_ids(since=in_oslo) == [third["id"], second["id"]]
    assert list_ids(until=in_oslo) == list_ids(until=second["created_at"]) == [first["id"]]
    assert list_ids(cursor=api.get("/v1/verifications?limit=2").json()["next_cursor"]) == [first["id"]]


@pytest.mark.parametrize(
    "time", ["2030", "20300101", "2030-01-01T00:00:00", "2030-01-01T00:00:00+01:00", "0001-01-01T00:00:00%2B05:00"]
)
def test_an_ambiguous_time_is_rejected_with_the_expected_format(api, time):
    assert "%2B" in assert_problem(api.get(f"/v1/verifications?since={time}"), 422, "invalid_request")


@pytest.mark.parametrize("query", ["verdict=maybe", "speaker_id=%00", "until=soon"])
def test_bad_filters_are_rejected(api, query):
    assert query.split("=")[0] in assert_problem(api.get(f"/v1/verifications?{query}"), 422, "invalid_request")


@pytest.mark.parametrize(
    "params",
    [{"reference": "a\0"}, {"reference": "a" * 257}, {"channel": -1}, {"channel": 10**30}, {"encoding": "mulaw"}],
)
def test_bad_options_are_rejected(api, john, params):
    assert_problem(verify(api, "john", load_wav(), **params), 422, "invalid_request")


def test_an_admin_can_see_each_frame(api, john):
    silence = np.zeros(SAMPLE_RATE, np.float32)
    result = verify(
        api, "john", encode_wav(np.concatenate([silence, example("john", "probe-1")])), timeline=True
    ).json()
    step, peaks, speech, votes = map(result["timeline"].get, ("frame_seconds", "peaks", "speech", "votes"))
    assert (votes.count(1), votes.count(-1)) == (result["frames"]["accepted"], result["frames"]["rejected"])
    assert len(peaks) == len(votes) and speech == [vote != 0 for vote in votes]
    assert not any(speech[: int(0.8 / step)]) and not any(peaks[: int(1 / step)]) and 0.1 < max(peaks) <= 1

    assert not any(verify(api, "john", encode_wav(silence), timeline=True).json()["timeline"]["votes"])
    assert "timeline" not in verify(api, "john", load_wav()).json()
    assert_problem(
        verify(api, "john", load_wav(), create_key_headers(api, "enroller", evidence=True), timeline=True),
        403,
        "forbidden",
    )
