"""One clip in every format that people send, written by soundfile and PyAV alone."""

import io
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import av
import numpy as np
import soundfile
import soxr

from app.engine import SAMPLE_RATE

EXAMPLES = Path(__file__).parents[2] / "examples"

AMR_FILE = Path(__file__).with_name("john-probe-1.amr")
"""examples/john/probe-1.opus as AMR-NB at 12.2 kbit/s. Neither library writes AMR, so `FORMATS` can't have it."""


def example(voice="john", clip="probe-1"):
    """An example clip as 16 kHz samples, read without the decoder under test."""
    return _decode_example(voice, clip).copy()


@cache
def _decode_example(voice, clip):
    samples, rate = soundfile.read(EXAMPLES / voice / f"{clip}.opus", dtype="float32")
    return soxr.resample(samples, rate, SAMPLE_RATE)


class Pipe(io.BytesIO):
    """A non-seekable output, so the muxer cannot update size fields."""

    def seekable(self):
        return False


@dataclass(frozen=True)
class Format:
    container: str
    codec: str
    rate: int = SAMPLE_RATE
    channels: int = 1

    @property
    def wideband(self):
        return self.rate >= SAMPLE_RATE


@dataclass(frozen=True)
class Sndfile(Format):
    def write(self, samples):
        file = io.BytesIO()
        soundfile.write(file, samples, self.rate, self.codec, format=self.container)
        return file.getvalue()


@dataclass(frozen=True)
class FFmpeg(Format):
    streamed: bool = False
    bit_rate: int = 48_000
    options: dict[str, str] = field(default_factory=dict)

    def write(self, samples):
        file = Pipe() if self.streamed else io.BytesIO()
        layout = av.AudioLayout(f"{self.channels}c").name
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), format="flt", layout=layout)
        frame.rate, frame.pts = self.rate, 0
        with av.open(file, "w", self.container, container_options={"fflags": "bitexact", **self.options}) as container:
            stream = container.add_stream(self.codec, self.rate, layout=layout)
            stream.codec_context.bit_rate = self.bit_rate * self.channels
            container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
        return file.getvalue()


class HeaderlessVbrMp3(Sndfile):
    def write(self, samples):
        file = io.BytesIO()
        with (
            av.open(io.BytesIO(super().write(samples))) as source,
            av.open(file, "w", "mp3", container_options={"write_xing": "0"}) as target,
        ):
            stream = target.add_stream_from_template(source.streams.audio[0])
            for packet in source.demux():
                if packet.size:
                    packet.stream = stream
                    target.mux(packet)
        return file.getvalue()


FORMATS: dict[str, Format] = {
    "wav-u8": Sndfile("WAV", "PCM_U8"),
    "wav-16": Sndfile("WAV", "PCM_16"),
    "wav-16-8k": Sndfile("WAV", "PCM_16", 8_000),
    "wav-16-44k-stereo": Sndfile("WAV", "PCM_16", 44_100, 2),
    "wav-24-96k": Sndfile("WAV", "PCM_24", 96_000),
    "wav-32-192k": Sndfile("WAV", "PCM_32", 192_000),
    "wav-float": Sndfile("WAV", "FLOAT", 48_000),
    "wav-double": Sndfile("WAV", "DOUBLE", 22_050),
    "wav-mulaw": Sndfile("WAV", "ULAW", 8_000),
    "wav-alaw": Sndfile("WAV", "ALAW", 8_000),
    "wav-ima-adpcm": Sndfile("WAV", "IMA_ADPCM"),
    "wav-ms-adpcm": Sndfile("WAV", "MS_ADPCM"),
    "wav-gsm": Sndfile("WAV", "GSM610", 8_000),
    "wav-6-channels": Sndfile("WAVEX", "PCM_16", channels=6),
    "wav-streamed": FFmpeg("wav", "pcm_s16le", streamed=True),
    "rf64": Sndfile("RF64", "PCM_16"),
    "aiff": Sndfile("AIFF", "PCM_16", 44_100),
    "sphere": Sndfile("NIST", "PCM_16"),
    "sphere-mulaw": Sndfile("NIST", "ULAW", 8_000),
    "flac": Sndfile("FLAC", "PCM_16"),
    "flac-24-stereo": Sndfile("FLAC", "PCM_24", 48_000, 2),
    "flac-streamed": FFmpeg("flac", "flac", streamed=True),
    "mp3": FFmpeg("mp3", "libmp3lame", 44_100, 2),
    "mp3-vbr": Sndfile("MP3", "MPEG_LAYER_III", 44_100),
    "mp3-vbr-no-xing": HeaderlessVbrMp3("MP3", "MPEG_LAYER_III", 44_100),
    "ogg-vorbis": Sndfile("OGG", "VORBIS", 44_100),
    "ogg-opus": FFmpeg("ogg", "libopus", 48_000),
    "webm": FFmpeg("webm", "libopus", 48_000, 2),
    "webm-no-duration": FFmpeg("webm", "libopus", 48_000, streamed=True, options={"live": "1"}),
    "m4a-index-last": FFmpeg("ipod", "aac", 48_000, 2),
    "m4a-index-first": FFmpeg("ipod", "aac", 44_100, options={"moov_size": "65536"}),
    "mp4-fragmented": FFmpeg(
        "mp4", "aac", 48_000, streamed=True, options={"movflags": "empty_moov", "frag_duration": "1000000"}
    ),
    "aac": FFmpeg("adts", "aac", 44_100),
}


def transcode(samples, name):
    """Mono 16 kHz samples as a file of the named format, with the same sound on each of its channels."""
    target = FORMATS[name]
    resampled = soxr.resample(np.asarray(samples, np.float32), SAMPLE_RATE, target.rate)
    return target.write(np.tile(resampled[:, None], target.channels))
