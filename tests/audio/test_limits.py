import io
import tracemalloc

import av
import numpy as np
import pytest
import soundfile

from app.audio import blocks, limits
from app.audio.decoding import decode
from app.audio.limits import MAX_BYTES
from app.engine import SAMPLE_RATE
from app.errors import AudioTooLargeError, AudioTooLongError, AudioUndecodableError
from tests.audio.transcoding import Sndfile, example, transcode

SPEECH = example()[: 2 * SAMPLE_RATE]


def encode_silent_flac(seconds, rate, channels):
    file = io.BytesIO()
    with soundfile.SoundFile(file, "w", rate, channels, format="FLAC", compression_level=0.4) as flac:
        for _ in range(seconds):
            flac.write(np.zeros((rate, channels), np.int16))
    return file.getvalue()


@pytest.fixture
def peak_megabytes():
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()


def test_too_many_bytes_are_refused():
    with pytest.raises(AudioTooLargeError, match="50 MB"):
        decode(bytes(MAX_BYTES + 1))


@pytest.mark.parametrize("name", ["wav-16-44k-stereo", "flac-streamed"])
def test_the_length_cap_is_inclusive(name):
    data = transcode(SPEECH, name)
    assert len(decode(data, max_seconds=2)) == len(SPEECH)
    with pytest.raises(AudioTooLongError, match=r"1\.99 s"):
        decode(data, max_seconds=1.99)


def test_an_hour_of_silence_is_refused_without_decoding_it(peak_megabytes):
    with pytest.raises(AudioTooLongError, match="300 s"):
        decode(encode_silent_flac(3_600, 8_000, 1))
    assert peak_megabytes() < 30  # Decoded whole, it is 110 MB.


@pytest.mark.parametrize(("seconds", "rate"), [(15, 192_000), (180, 16_000)])
def test_memory_does_not_grow_with_rate_and_channels(seconds, rate, peak_megabytes, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_CACHED_SAMPLES", blocks.BLOCK_SAMPLES)
    assert len(decode(encode_silent_flac(seconds, rate, 8))) == seconds * SAMPLE_RATE
    assert peak_megabytes() < 40  # Decoded whole, it is 88 MB.


@pytest.mark.parametrize("container", ["WAV", "CAF"])
@pytest.mark.parametrize(
    ("rate", "channels", "cause"), [(1, 1, "rate of 1 Hz"), (2**29, 1, "sample rate"), (16_000, 500, "500 channels")]
)
def test_out_of_range_layouts_are_refused(container, rate, channels, cause):
    with pytest.raises(AudioUndecodableError, match=cause):
        decode(Sndfile(container, "PCM_16", rate).write(np.zeros((100, channels))))


def test_samples_are_counted_over_all_channels(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SAMPLES", 64 * 8_000)
    assert len(decode(Sndfile("OGG", "VORBIS", 8_000).write(np.zeros(16_000)))) >= 2 * SAMPLE_RATE
    with pytest.raises(AudioTooLongError, match=r"64 channels at 8000 Hz.* at most 1 s"):
        decode(Sndfile("OGG", "VORBIS", 8_000).write(np.zeros((16_000, 64))))


def test_too_many_packets_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_PACKETS", 50)
    with pytest.raises(AudioUndecodableError, match="packets"):
        decode(transcode(SPEECH, "webm"))


def test_a_packet_with_too_many_frames_is_refused_before_it_is_decoded():
    file = io.BytesIO()
    with av.open(io.BytesIO(encode_silent_flac(400, 8_000, 1))) as source, av.open(file, "w", "matroska") as target:
        packet = av.Packet(b"".join(bytes(packet) for packet in source.demux() if packet.size))
        packet.stream = target.add_stream_from_template(source.streams.audio[0])
        packet.pts = packet.dts = 0
        target.mux(packet)
    with pytest.raises(AudioUndecodableError, match="damaged"):
        decode(file.getvalue())


def test_an_upload_that_is_decoded_twice_counts_once(monkeypatch):
    monkeypatch.setattr(blocks, "MAX_CACHED_SAMPLES", 0)
    decode(transcode(SPEECH, "wav-16-44k-stereo"), usage=(usage := limits.DecoderUsage()))
    assert usage == limits.DecoderUsage(seconds=2, sample_count=4 * 44_100, segment_count=1)
