import io
import os
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
from scipy.signal import correlate

from app.audio.decoding import decode
from app.engine import SAMPLE_RATE
from app.errors import InvalidRequestError
from tests.audio.transcoding import AMR_FILE, EXAMPLES, FORMATS, FFmpeg, Sndfile, example, transcode

SPEECH = example()[: 2 * SAMPLE_RATE]


def compute_correlation(decoded, original):
    """Correlation at the best lag, since codecs delay their output."""
    return correlate(decoded, original).max() / np.linalg.norm(decoded) / np.linalg.norm(original)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_original_waveform(name):
    decoded = decode(transcode(SPEECH, name), single_party=True)
    assert (decoded.dtype, decoded.ndim) == (np.float32, 1)
    assert len(decoded) == pytest.approx(len(SPEECH), abs=0.1 * SAMPLE_RATE)
    assert decoded.std() == pytest.approx(SPEECH.std(), rel=0.1)
    assert compute_correlation(decoded, SPEECH) > 0.95


def test_amr_gives_the_original_waveform():
    assert compute_correlation(decode(AMR_FILE.read_bytes()), example()) > 0.7


def test_every_example_decodes():
    seconds = [len(decode(path.read_bytes())) / SAMPLE_RATE for path in EXAMPLES.glob("*/*.opus")]
    assert len(seconds) == 18
    assert min(seconds) > 5


@pytest.mark.skipif("VOXSEAL_TEST_FORMATS" not in os.environ, reason="VOXSEAL_TEST_FORMATS is not set")
def test_files_written_by_other_programs_decode():
    paths = sorted(Path(os.environ["VOXSEAL_TEST_FORMATS"]).iterdir())
    assert paths
    for path in paths:
        decoded = decode(path.read_bytes())
        assert decoded.size and np.isfinite(decoded).all(), path.name


def test_16_bit_samples_decode_exactly():
    data = transcode(SPEECH, "wav-16")
    np.testing.assert_array_equal(decode(data), soundfile.read(io.BytesIO(data), dtype="float32")[0])


@pytest.mark.parametrize("codec", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_both_libraries_give_the_same_samples(codec):
    stereo = np.column_stack([SPEECH / 8, SPEECH])
    by_ffmpeg, by_sndfile = (decode(Sndfile(container, codec).write(stereo)) for container in ("W64", "WAV"))
    np.testing.assert_array_equal(by_ffmpeg, by_sndfile)


def test_blocks_join_without_a_discontinuity():
    def generate_tone(rate):
        return np.sin(2 * np.pi * 440 * np.arange(12 * rate) / rate) / 2

    decoded = decode(Sndfile("WAV", "FLOAT", 192_000).write(generate_tone(192_000)))
    np.testing.assert_allclose(decoded[200:-200], generate_tone(SAMPLE_RATE)[200:-200], atol=1e-4)


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0xFFFFFFFF])
def test_a_wav_with_a_placeholder_size_is_read_to_its_end(size):
    data = transcode(SPEECH, "wav-16")
    placeholder = size.to_bytes(4, "little")
    streamed = data[:4] + placeholder + data[8:40] + placeholder + data[44:]
    np.testing.assert_array_equal(decode(streamed), decode(data))


@pytest.mark.parametrize("name", ["mp3", "mp3-vbr-no-xing", "flac", "ogg-opus", "wav-16"])
def test_a_tag_after_the_audio_is_ignored(name):
    tag = b"TAG" + "Blåbær".encode("latin-1").ljust(125, b"\0")
    assert compute_correlation(decode(transcode(SPEECH, name) + tag), SPEECH) > 0.95


def test_latin_1_tags_are_ignored():
    data = transcode(SPEECH, "m4a-index-last")
    assert b"SoundHandler" in data
    assert compute_correlation(decode(data.replace(b"SoundHandler", "LydHåndterer".encode("latin-1"))), SPEECH) > 0.95


@pytest.mark.parametrize("container", ["matroska", "mp4"])
def test_an_audio_track_shorter_than_the_video_decodes(container):
    file = io.BytesIO()
    with av.open(file, "w", container) as output:
        video = output.add_stream("mpeg4", 10, width=32, height=32)
        audio = output.add_stream("aac", SAMPLE_RATE, layout="mono")
        sound = av.AudioFrame.from_ndarray(SPEECH[None], format="flt", layout="mono")
        sound.rate, sound.pts = SAMPLE_RATE, 0
        output.mux(audio.encode(sound) + audio.encode(None))
        for _ in range(40):
            output.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))))
        output.mux(video.encode(None))
    assert compute_correlation(decode(file.getvalue()), SPEECH) > 0.95


@pytest.mark.parametrize(("rate", "channels"), [(16_000, 2), (32_000, 1)])
def test_rate_and_channel_count_may_change_in_mid_stream(rate, channels):
    bare = {"write_xing": "0", "id3v2_version": "0"}
    first = FFmpeg("mp3", "libmp3lame", options=bare).write(SPEECH)
    later = np.tile(SPEECH.repeat(rate // SAMPLE_RATE)[:, None], channels)
    decoded = decode(first + FFmpeg("mp3", "libmp3lame", rate, channels, options=bare).write(later))
    assert compute_correlation(decoded[: len(decoded) // 2], SPEECH) > 0.9
    assert compute_correlation(decoded[len(decoded) // 2 :], SPEECH) > 0.9


@pytest.mark.parametrize(
    ("encoding", "name"), [("pcm_s16le", "wav-16-8k"), ("mulaw", "wav-mulaw"), ("alaw", "wav-alaw")]
)
def test_headerless_audio_equals_the_same_audio_in_a_wav(encoding, name):
    data = transcode(SPEECH, name)
    body = data[data.index(b"data") + 8 :]
    np.testing.assert_array_equal(decode(body, encoding=encoding, sample_rate=8_000), decode(data))


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "mulaw"},
        {"sample_rate": 8_000},
        {"encoding": "mulaw", "sample_rate": 0},
        {"encoding": "mulaw", "sample_rate": 2**31},
    ],
)
def test_headerless_audio_needs_an_encoding_and_a_valid_rate(options):
    with pytest.raises(InvalidRequestError, match="rate"):
        decode(bytes(8_000), **options)
