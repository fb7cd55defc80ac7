import numpy as np
import pytest
from scipy.signal import fftconvolve

from app.audio import blocks
from app.audio.decoding import decode
from app.engine import SAMPLE_RATE
from app.errors import AmbiguousChannelsError, InvalidRequestError
from tests.audio.transcoding import FFmpeg, Sndfile, example

LENGTH = 12 * SAMPLE_RATE
JOHN, CORI = (example(voice, "enroll")[:LENGTH] for voice in ("john", "cori"))
TIME = np.arange(LENGTH) / SAMPLE_RATE
NOISE = np.random.default_rng(0).standard_normal(LENGTH).astype(np.float32)
JOHNS_TURN = TIME % 6 < 3


def encode_wav(*channels):
    return Sndfile("WAV", "FLOAT").write(np.column_stack(channels))


def add_reverberation(voice):
    response = NOISE[:8_000] * np.exp(-TIME[:8_000] / 0.08)
    return np.roll(fftconvolve(voice, response / np.linalg.norm(response))[:LENGTH], 400)


@pytest.mark.parametrize(
    "other",
    [
        pytest.param(np.zeros(LENGTH), id="silence"),
        pytest.param(np.full(LENGTH, 0.5), id="dc offset"),
        pytest.param(NOISE / 1000, id="hiss"),
        pytest.param(NOISE * JOHN.std() * 4, id="louder noise"),
        pytest.param(np.sin(2 * np.pi * 50 * TIME), id="hum"),
        pytest.param(JOHN / 2, id="panned"),
        pytest.param(-JOHN / 2, id="inverted"),
        pytest.param(np.roll(JOHN, 300) / 2, id="delayed"),
        pytest.param(add_reverberation(JOHN) / 4, id="reverberant"),
    ],
)
def test_ordinary_stereo_returns_the_speech_channel_unchanged(other):
    np.testing.assert_array_equal(decode(encode_wav(JOHN, other), single_party=True), JOHN)
    np.testing.assert_array_equal(decode(encode_wav(other, JOHN), single_party=True), JOHN)


def test_opposite_polarity_does_not_cancel():
    np.testing.assert_array_equal(np.abs(decode(encode_wav(JOHN, -JOHN), single_party=True)), np.abs(JOHN))


def test_the_one_active_channel_of_many_is_found():
    channels = np.zeros((32, LENGTH), np.float32)
    channels[21] = JOHN
    np.testing.assert_array_equal(decode(encode_wav(*channels), single_party=True), JOHN)


def test_the_last_of_eight_compressed_channels_is_found():
    channels = np.zeros((LENGTH, 8), np.float32)
    channels[:, 7] = JOHN
    np.testing.assert_allclose(decode(FFmpeg("flac", "flac", channels=8).write(channels)), JOHN, atol=1e-4)


def test_audio_too_large_to_cache_is_read_twice_to_the_same_result(monkeypatch):
    monkeypatch.setattr(blocks, "MAX_CACHED_SAMPLES", 1)
    np.testing.assert_array_equal(decode(encode_wav(NOISE / 100, JOHN)), JOHN)


@pytest.mark.parametrize(("gain", "echo", "noise"), [(1, 0, 0), (0.1, 0, 0), (1, 0.1, 0), (1, 0, 0.01)])
def test_a_call_is_ambiguous_where_one_party_is_expected(gain, echo, noise):
    john, cori = JOHN * JOHNS_TURN, gain * CORI * ~JOHNS_TURN
    call = encode_wav(john + echo * cori + noise * NOISE, cori + echo * john + noise * NOISE[::-1])
    with pytest.raises(AmbiguousChannelsError, match=r"\?channel=0 or \?channel=1"):
        decode(call, single_party=True)


def test_a_call_gives_the_chosen_party_or_else_the_more_active():
    john, cori = JOHN * (TIME < 3), CORI * (TIME >= 3)
    np.testing.assert_array_equal(decode(encode_wav(john, cori), channel=0, single_party=True), john)
    np.testing.assert_array_equal(decode(encode_wav(john, cori)), cori)


@pytest.mark.parametrize(("count", "channel"), [(1, 1), (2, 2), (2, -1), (2, 10**30)])
def test_an_out_of_range_channel_is_refused(count, channel):
    with pytest.raises(InvalidRequestError, match=f"no channel {channel}"):
        decode(encode_wav(*[JOHN] * count), channel=channel)
