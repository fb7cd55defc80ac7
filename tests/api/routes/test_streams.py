import io
import json
from contextlib import ExitStack, suppress

import numpy as np
import pytest
import soundfile
import soxr
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from app.api.routes import streams as route
from app.engine import SAMPLE_RATE, streaming
from app.server import protocols
from app.services import streams
from tests.api.support import (
    begin_request,
    create_key_headers,
    encode_pcm,
    encode_wav,
    enroll,
    get_speaker_url,
    list_items,
    load_wav,
    open_stream,
    receive_events,
    run_test_server,
    verify,
    verify_stream,
    wait_until,
)
from tests.audio.transcoding import example

JOHN, CORI = example("john", "probe-1"), example("cori", "probe-1")


def get_remaining_attempts(api):
    return verify(api, "john", encode_wav(np.zeros(8000))).json().get("attempts_remaining", 0)


def send_until_progress(socket, samples, seconds):
    socket.send(encode_pcm(samples))
    while (event := json.loads(socket.recv(timeout=30)))["speech_seconds"] < seconds:
        assert event["event"] == "progress"
    assert event["event"] == "progress"


@pytest.fixture
def inconclusive_decisions(monkeypatch):
    """No decision point reaches a threshold."""
    monkeypatch.setattr(streaming, "THRESHOLD_MARGIN", 1000)


def test_the_response_comes_before_the_audio_ends_and_is_audited(api, john):
    with open_stream(api, "john", reference="call-1") as socket:
        send_until_progress(socket, JOHN[:SAMPLE_RATE], 0.5)
        socket.send(encode_pcm(JOHN[SAMPLE_RATE:]))
        (result,) = receive_events(socket)
        assert socket.close_code == 1000
    assert (result.pop("event"), result["verdict"], result["reference"]) == ("verdict", "accept", "call-1")
    assert 2 < result["speech_seconds"] < 3.3
    uploaded = verify(api, "john", load_wav()).json()
    assert result.keys() == uploaded.keys()
    assert result["score"] >= result["thresholds"]["accept"] == pytest.approx(uploaded["thresholds"]["accept"] + 1)
    logged = api.get(f"/v1/verifications/{result['id']}").json()
    assert logged.items() >= {**result, "kind": "stream"}.items()


@pytest.mark.parametrize(
    ("encoding", "subtype", "rate"), [("mulaw", "ULAW", 8000), ("alaw", "ALAW", 8000), ("pcm_s16le", "PCM_16", 44100)]
)
def test_the_verdict_does_not_depend_on_the_chunks(api, john, encoding, subtype, rate):
    def encode_samples(samples):
        soundfile.write(file := io.BytesIO(), soxr.resample(samples, SAMPLE_RATE, rate), rate, subtype, format="RAW")
        return file.getvalue()

    results = [
        verify_stream(api, "john", encode_samples(JOHN), size, encoding=encoding, sample_rate=rate)
        for size in (161, 7001, 10**6)
    ]
    assert {(result["verdict"], result["score"]) for result in results} == {("accept", results[0]["score"])}
    assert verify_stream(api, "john", encode_samples(CORI), encoding=encoding, sample_rate=rate)["verdict"] != "accept"


def test_a_stream_that_ends_before_the_first_decision_point_is_scored_as_an_upload(api, john):
    audio = encode_pcm(JOHN[: int(1.7 * SAMPLE_RATE)])
    streamed = verify_stream(api, "john", audio + b"\x01")  # half a sample too
    uploaded = verify(api, "john", audio, encoding="pcm_s16le", sample_rate=SAMPLE_RATE).json()
    assert (streamed["score"], streamed["thresholds"]) == (uploaded["score"], uploaded["thresholds"])
    assert verify_stream(api, "john", b"")["reason"] == "no_speech"


def test_speech_after_a_long_silence_gets_a_verdict_as_quickly(api, john):
    noise = np.random.default_rng(0).normal(0, 1e-4, 20 * SAMPLE_RATE)
    result = verify_stream(api, "john", encode_pcm(np.concatenate([noise, JOHN])), 16000)
    assert result["verdict"] == "accept" and result["speech_seconds"] < 3.3


def test_a_client_key_in_the_opening_gets_no_evidence(api, john):
    key = create_key_headers(api, "client")["Authorization"].removeprefix("Bearer ")
    result = verify_stream(api, "john", encode_pcm(CORI), key=key)
    assert (result["verdict"], result["attempts_remaining"]) == ("reject", 4)
    assert not result.keys() & {"score", "thresholds", "frames", "mean_log_likelihood_ratio"}


@pytest.mark.parametrize("location", ["header", "opening"])
def test_a_support_key_is_forbidden(api, john, location):
    headers = create_key_headers(api, "support")
    opening = {"key": headers.pop("Authorization").removeprefix("Bearer ")} if location == "opening" else {}
    with open_stream(api, "john", headers, **opening) as socket:
        (error,) = receive_events(socket)
        assert (error["event"], error["code"], socket.close_code) == ("error", "forbidden", 1008)


@pytest.mark.parametrize(
    ("speaker_id", "opening", "code", "cause"),
    [
        ("john", {"key": None}, "unauthenticated", "no key"),
        ("nobody", {"key": "wrong"}, "unauthenticated", "unknown"),
        ("nobody", {}, "speaker_not_found", "No speaker"),
        ("a\0b", {}, "invalid_request", "speaker_id"),
        ("john", {"sample_rate": 100}, "invalid_request", "sample_rate"),
        ("john", {"encoding": "opus"}, "invalid_request", "mulaw"),
        ("john", {"channels": 2}, "invalid_request", "channels"),
        ("john", {"reference": "x" * 5000}, "invalid_request", "4096"),
    ],
)
def test_a_bad_opening_gets_a_problem(api, john, speaker_id, opening, code, cause):
    with open_stream(api, speaker_id, **opening) as socket:
        (error,) = receive_events(socket)
        assert (error["event"], error["code"], socket.close_code) == ("error", code, 1008)
    assert cause in error["detail"]


@pytest.mark.parametrize(
    ("first", "code"), [(b"audio", "invalid_request"), ("{", "invalid_request"), (None, "upload_timeout")]
)
def test_the_opening_must_come_first_and_soon(api, monkeypatch, first, code):
    monkeypatch.setattr(route, "OPENING_TIMEOUT_SECONDS", 0.2)
    with connect(f"ws://127.0.0.1:{api.base_url.port}/v1/speakers/john/verify/stream", proxy=None) as socket:
        if first:
            socket.send(first)
        assert [event["code"] for event in receive_events(socket)] == [code]


@pytest.mark.parametrize("last_message", [None, "nonsense"])
def test_a_disconnect_or_a_protocol_error_counts_as_an_attempt(api, john, last_message):
    with open_stream(api, "john") as socket:
        socket.send(encode_pcm(CORI[: int(1.8 * SAMPLE_RATE)]))
        if last_message:
            socket.send(last_message)
            assert receive_events(socket)[-1]["code"] == "invalid_request"
    wait_until(lambda: list_items(api, "/v1/verifications", speaker_id="john"))
    assert [entry["verdict"] for entry in list_items(api, "/v1/verifications", speaker_id="john")] == ["reject"]
    assert get_remaining_attempts(api) == 4


def test_an_open_stream_reserves_exactly_one_attempt(api, john, inconclusive_decisions):
    with ExitStack() as stack:
        for _ in range(4):
            send_until_progress(stack.enter_context(open_stream(api, "john")), CORI, 3)
        assert get_remaining_attempts(api) == 3
    wait_until(lambda: len(list_items(api, "/v1/verifications", speaker_id="john")) == 5)
    assert get_remaining_attempts(api) == 3

    with ExitStack() as stack:
        sockets = [stack.enter_context(open_stream(api, "john")) for _ in range(7)]
        for socket in sockets[:6]:
            send_until_progress(socket, CORI, 3)
        sockets[6].send(encode_pcm(JOHN))
        (error,) = receive_events(sockets[6])
        assert (error["code"], error["retry_after"] > 0) == ("speaker_locked", True)
    wait_until(lambda: len(list_items(api, "/v1/verifications", speaker_id="john")) == 12)


def test_an_accept_releases_the_reserved_attempt(api, john, monkeypatch):
    with monkeypatch.context() as patch, open_stream(api, "john") as socket:
        patch.setattr(streaming, "THRESHOLD_MARGIN", 1000)
        send_until_progress(socket, JOHN, 3)
        patch.undo()
        socket.send('{"event": "end"}')
        assert receive_events(socket)[-1]["verdict"] == "accept"
    assert get_remaining_attempts(api) == 5


@pytest.mark.parametrize("change", ["revoke", "erase", "enroll anew"])
def test_a_change_during_the_stream_takes_effect(api, john, change):
    key = api.post("/v1/keys", json={"name": "phone", "role": "client"}).json()
    with open_stream(api, "john", key=key["key"]) as socket:
        send_until_progress(socket, JOHN[:SAMPLE_RATE], 0)
        api.delete(f"/v1/keys/{key['id']}" if change == "revoke" else get_speaker_url("john")).raise_for_status()
        if change == "enroll anew":
            enroll(api, "john", load_wav("john", "enroll")).raise_for_status()
        socket.send(encode_pcm(JOHN[SAMPLE_RATE:]))
        assert receive_events(socket)[-1]["code"] == ("unauthenticated" if change == "revoke" else "speaker_not_found")


def test_endless_streams_are_closed_after_a_bounded_number_of_decision_points(
    api, john, inconclusive_decisions, monkeypatch
):
    decision_points = []
    monkeypatch.setattr(
        streams, "verify_samples", lambda *given, real=streams.verify_samples: decision_points.append(1) or real(*given)
    )
    with open_stream(api, "john") as socket:
        with suppress(ConnectionClosed):
            for step in np.array_split(np.tile(CORI, 6), 100):
                socket.send(encode_pcm(step))
        *progress, result = receive_events(socket)
    assert 5 < len(progress) < 16
    assert (result["reason"], len(decision_points)) == ("inconclusive", len(streaming.DECISION_POINT_SECONDS))
    assert result["speech_seconds"] == pytest.approx(20, abs=1.5)

    with open_stream(api, "john") as socket:
        socket.send(bytes(2 * SAMPLE_RATE * 121))
        assert receive_events(socket)[-1]["reason"] == "no_speech"


def test_idle_streams_end_and_the_stream_limit_replay_check_and_prefix_apply(settings):
    changes = {"stream_idle_seconds": 0.5, "max_streams": 1, "replay_check": True, "path_prefix": "/voice"}
    with run_test_server(settings.model_copy(update=changes)) as api:
        enroll(api, "john", load_wav("john", "enroll")).raise_for_status()
        with open_stream(api, "john") as first:
            send_until_progress(first, JOHN[: SAMPLE_RATE // 2], 0)
            with open_stream(api, "john") as second:
                assert (receive_events(second)[-1]["code"], second.close_code) == ("overloaded", 1013)
            assert receive_events(first)[-1]["verdict"] == "undecided"

        api.base_url = api.base_url.join("/voice")
        first, retry, again = (verify_stream(api, "john", encode_pcm(JOHN), 10**6, reference=call) for call in "aab")
        assert (first["reason"], retry, again["reason"]) == ("match", first, "replayed_audio")
        assert verify(api, "john", encode_wav(JOHN[-int(1.6 * SAMPLE_RATE) :])).json()["reason"] == "replayed_audio"
        assert verify(api, "john", load_wav()).json()["reason"] == "replayed_audio"
        assert verify_stream(api, "john", encode_pcm(example("john", "enroll")[50_000:]))["reason"] == "replayed_audio"


def test_a_stream_that_ends_in_an_error_is_not_logged_as_accepted(api, john):
    with open_stream(api, "john") as socket:
        socket.send(encode_pcm(JOHN[: 2 * SAMPLE_RATE]))
        socket.send('{"event": "mark"}')
        assert '{"event": "end"}' in receive_events(socket)[-1]["detail"]
    assert [entry["reason"] for entry in list_items(api, "/v1/verifications", speaker_id="john")] == ["inconclusive"]


def test_a_file_is_not_decoded_as_raw_samples(api, john):
    assert "header" in verify_stream(api, "john", load_wav(), sample_rate=8000)["detail"]
    assert get_remaining_attempts(api) == 5


def test_a_shutdown_gives_open_streams_a_verdict(settings, monkeypatch):
    monkeypatch.setattr(protocols, "STREAM_GRACE_SECONDS", 0.1)
    with ExitStack() as stack:
        with run_test_server(settings) as api:
            enroll(api, "john", load_wav("john", "enroll")).raise_for_status()
            send_until_progress(socket := stack.enter_context(open_stream(api, "john")), JOHN[: 2 * SAMPLE_RATE], 1)
        assert (receive_events(socket)[-1]["verdict"], socket.close_code) == ("accept", 1000)


def test_unread_pongs_close_the_connection(api):
    upgrade = {"Upgrade": "websocket", "Connection": "upgrade", "Sec-WebSocket-Version": 13}
    upgrade["Authorization"] = api.headers["Authorization"]  # without a key, the pings would be discarded
    pings = (b"\x89\xfd" + bytes(4 + 125)) * 1000
    with begin_request(
        api, "GET /v1/speakers/john/verify/stream", upgrade | {"Sec-WebSocket-Key": "A" * 22 + "=="}
    ) as raw:
        assert raw.recv(12) == b"HTTP/1.1 101"
        with pytest.raises(ConnectionError):
            for _ in range(300):
                raw.sendall(pings)
