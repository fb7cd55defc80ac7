import io
import tempfile
import time

import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from app.audio.limits import MAX_BYTES, MAX_SECONDS
from app.engine import SAMPLE_RATE
from tests.api.support import assert_problem, begin_request, encode_wav, enroll, identify, list_items, load_wav, verify
from tests.audio.transcoding import AMR_FILE, FORMATS, example, transcode

VERIFY = "/v1/speakers/john/verify"
ENROLLMENTS = "/v1/speakers/john/enrollments"
MULTIPART = {"Content-Type": "multipart/form-data; boundary=frontier"}

UNUSABLE = {
    "empty": lambda: b"",
    "cut off in the header": lambda: load_wav()[:30],
    "cut off after the header": lambda: load_wav()[:400],
    "cut off near the end": lambda: load_wav()[:-10_000],
    "cut-off m4a": lambda: transcode(example(), "m4a-index-last")[:20_000],
    "text": lambda: b"This is not audio.\n" * 500,
    "random bytes": lambda: np.random.default_rng(0).bytes(100_000),
    "silent": lambda: encode_wav(np.zeros(15 * SAMPLE_RATE)),
    "NaN": lambda: encode_wav(np.full(5 * SAMPLE_RATE, np.nan), "FLOAT"),
    "10 ms": lambda: encode_wav(example()[SAMPLE_RATE:][:160]),
}


def build_form(*parts):
    """A multipart body from (Content-Disposition options, content) pairs."""
    head = b"--frontier\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n"
    return b"".join(head % part for part in parts) + b"--frontier--\r\n"


def test_every_way_of_sending_gives_the_same_score(api, john):
    pcm = soundfile.read(io.BytesIO(load_wav()), dtype="int16")[0].tobytes()
    responses = [
        api.post(VERIFY, content=load_wav()),
        api.post(VERIFY, content=load_wav(), headers={"Content-Type": "application/x-www-form-urlencoded"}),
        api.post(VERIFY, content=load_wav(), headers={"Content-Type": "application/json"}),
        api.post(VERIFY, content=load_wav(), headers={"Content-Type": "multipart/form-data"}),
        api.post(VERIFY, content=iter([load_wav()[:1000], load_wav()[1000:]])),
        api.post(VERIFY, files={"audio": ("wrong.txt", load_wav(), "text/plain")}),
        api.post(VERIFY, content=build_form((b'name="audio"', load_wav())), headers=MULTIPART),
        api.post(VERIFY, content=pcm, params={"encoding": "pcm_s16le", "sample_rate": SAMPLE_RATE}),
    ]
    assert len({response.raise_for_status().json()["score"] for response in responses}) == 1


def test_every_format_gets_a_score_and_wideband_ones_the_verdict(api, john):
    samples = example()
    results = {name: verify(api, "john", transcode(samples, name)).raise_for_status().json() for name in FORMATS}
    results["amr"] = verify(api, "john", AMR_FILE.read_bytes()).raise_for_status().json()
    original = verify(api, "john", load_wav()).json()["verdict"]
    assert [name for name, result in results.items() if result["score"] is None] == []
    assert [name for name, target in FORMATS.items() if target.wideband and results[name]["verdict"] != original] == []


@pytest.mark.parametrize("kind", UNUSABLE)
def test_unusable_audio_is_never_accepted_or_stored(api, john, kind):
    upload = UNUSABLE[kind]()
    response = verify(api, "john", upload)
    if response.status_code == 200:
        result = response.json()
        assert (result["verdict"], result["score"], result["frames"]) == ("undecided", None, None)
        assert result["reason"] in ("no_speech", "not_enough_speech", "poor_audio")
        assert result["detail"]
    else:
        assert_problem(response, 415, "audio_undecodable")

    for speaker_id in "john", "cori":
        assert enroll(api, speaker_id, upload).json()["code"] in ("audio_undecodable", "no_speech", "poor_audio")
    assert list_items(api, "/v1/speakers") == [john]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda: build_form((b'name="audio"', load_wav()), (b'name="audio"', load_wav()))[:-5000], "closing boundary"),
        (lambda: build_form((b'name="audio"', load_wav()))[:-4], "closing boundary"),
        (lambda: b"", "closing boundary"),
        (lambda: build_form(), "no field 'audio'"),
        (lambda: build_form((b'name="file"; filename="a"', load_wav())), "'file'"),
        (lambda: build_form((b'name="audio"', load_wav()), (b'name="replace"', b"true")), "'replace'"),
        (lambda: build_form((b'filename="a"', load_wav())), "malformed"),
        (lambda: build_form(*[(b'name="audio"', b"a")] * 101), "at most 100"),
        (lambda: build_form(*[(b'name="consent_reference"', b"a")] * 2), "'consent_reference'"),
    ],
)
def test_a_bad_form_stores_nothing(api, body, cause):
    assert cause in assert_problem(api.post(ENROLLMENTS, content=body(), headers=MULTIPART), 422, "invalid_request")
    assert list_items(api, "/v1/speakers") == []


@settings(max_examples=80, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(start=st.integers(0, 130), length=st.integers(0, 20), noise=st.binary(max_size=8))
def test_a_damaged_form_gets_a_problem(api, start, length, noise):
    body = build_form((b'name="audio"; filename="a"\r\nContent-Transfer-Encoding: base64', b"dGV4dA=="))
    response = api.post(ENROLLMENTS, content=body[:start] + noise + body[start + length :], headers=MULTIPART)
    assert response.json()["code"] in ("invalid_request", "audio_undecodable")


def test_a_verification_takes_one_recording(api, john):
    response = api.post(VERIFY, files=[("audio", load_wav("cori")), ("audio", load_wav())])
    assert "at most 1" in assert_problem(response, 422, "invalid_request")


def test_a_client_that_disconnects_stores_nothing(api, caplog):
    caplog.set_level("INFO", "app.access")
    headers = {
        "Authorization": api.headers["Authorization"],
        "Content-Length": len(load_wav()),
        "Expect": "100-continue",
    }
    with begin_request(api, f"POST {ENROLLMENTS}", headers) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        connection.sendall(load_wav()[:-100])
    deadline = time.monotonic() + 10
    while "enrollments" not in caplog.text and time.monotonic() < deadline:
        time.sleep(0.01)
    assert "enrollments 422" in caplog.text
    assert list_items(api, "/v1/speakers") == []


@pytest.mark.parametrize("zeros", [0, 10])
def test_a_declared_size_over_the_limit_is_rejected_before_reading(api, zeros):
    headers = {"Authorization": api.headers["Authorization"], "Content-Length": f"{'0' * zeros}{MAX_BYTES + 1}"}
    with begin_request(api, f"POST {VERIFY}", headers) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_chunked_upload_stops_at_the_limit(api):
    megabyte = bytes(2**20)
    headers = {"Authorization": api.headers["Authorization"], "Transfer-Encoding": "chunked"}
    with begin_request(api, f"POST {VERIFY}", headers) as connection:
        for _ in range(MAX_BYTES // len(megabyte) + 1):
            connection.sendall(b"%x\r\n%s\r\n" % (len(megabyte), megabyte))
        assert connection.recv(12) == b"HTTP/1.1 413"  # although the body has not ended


def test_the_parts_of_a_form_share_the_size_limit(api):
    body = build_form(*[(b'name="audio"; filename="a"', bytes(MAX_BYTES // 2))] * 2)
    assert_problem(api.post(ENROLLMENTS, content=iter([body]), headers=MULTIPART), 413, "audio_too_large")


def test_audio_over_the_length_limit_is_rejected(api, john):
    silence = bytes(8000 * (MAX_SECONDS + 1))
    assert_problem(verify(api, "john", silence, encoding="mulaw", sample_rate=8000), 413, "audio_too_long")


def test_a_large_upload_never_touches_the_disk(api, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    assert enroll(api, "john", encode_wav(example("john", "enroll"), "DOUBLE")).status_code == 201


def test_a_misspelled_option_is_rejected_by_name(api, john):
    for response in (
        enroll(api, "john", load_wav(), chanel=1),
        verify(api, "john", load_wav(), chanel=1),
        identify(api, load_wav(), chanel=1),
    ):
        assert "query.chanel" in assert_problem(response, 422, "invalid_request")


@pytest.mark.parametrize("chunked", [False, True])
def test_a_request_that_offers_h2c_keeps_its_body_and_its_connection(api, john, chunked):
    upgrade = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABkAAQCAAAAAAIAAAAA"}
    expected_score = verify(api, "john", load_wav()).json()["score"]
    responses = [verify(api, "john", iter([load_wav()]) if chunked else load_wav(), upgrade) for _ in range(2)]
    assert [response.json()["score"] for response in responses] == [expected_score] * 2
    assert responses[0].extensions["network_stream"] is responses[1].extensions["network_stream"]
    assert api.patch("/v1/speakers/john", json={"metadata": {"a": 1}}, headers=upgrade).json()["metadata"] == {"a": 1}
