"""Benchmark voices, each with an enrollment recording and probes from other sessions."""

import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import av
import numpy as np
import soundfile

from app.audio.decoding import decode
from app.datasets.corpus import find_sessions
from app.engine import SAMPLE_RATE
from app.engine.arrays import FloatArray
from app.engine.enrollment import MIN_SPEECH_SECONDS, estimate_voiceprint, extract_statistics
from app.engine.model import Model
from app.engine.scoring.voiceprint import Voiceprint
from app.errors import NoSpeechError, PoorAudioError

ENROLLMENT_SECONDS, PROBE_SECONDS = 30, 5
PROBE_COUNT = 5  # few enough that no lockout starts before a speaker's last trial


@dataclass(frozen=True, eq=False)
class Voice:
    enrollment_samples: FloatArray
    voiceprint: Voiceprint
    probe_samples: FloatArray  # concatenated audio from sessions other than the enrollment's
    probe_wavs: list[bytes]  # `probe_samples`, split into probes

    def get_samples(self, seconds: float) -> FloatArray:
        """Return `seconds` of `probe_samples`, repeated if necessary."""
        return np.resize(self.probe_samples, round(seconds * SAMPLE_RATE))


def find_voices(corpus: Path, model: Model) -> Iterator[Voice]:
    for _, sessions in groupby(find_sessions([corpus]), lambda session: session.speaker):
        first, *others = sessions
        probe_samples = _read_samples(
            (clip for session in others for clip in session.clips), PROBE_COUNT * PROBE_SECONDS
        )
        if len(probe_samples) == PROBE_COUNT * PROBE_SECONDS * SAMPLE_RATE:
            with suppress(NoSpeechError, PoorAudioError):
                statistics = extract_statistics(
                    model, enrollment_samples := _read_samples(first.clips, ENROLLMENT_SECONDS)
                )
                if statistics.speech_seconds >= MIN_SPEECH_SECONDS:
                    yield Voice(
                        enrollment_samples,
                        estimate_voiceprint(model, statistics),
                        probe_samples,
                        list(map(encode_wav, np.split(probe_samples, PROBE_COUNT))),
                    )


def _read_samples(clips: Iterable[Path], seconds: int) -> FloatArray:
    samples = np.zeros(0, np.float32)
    for clip in clips:
        if len(samples := np.append(samples, decode(clip.read_bytes()))) >= seconds * SAMPLE_RATE:
            break
    return samples[: seconds * SAMPLE_RATE]


def encode_wav(samples: FloatArray) -> bytes:
    soundfile.write(file := io.BytesIO(), samples.clip(-1, 1), SAMPLE_RATE, "PCM_16", format="WAV")
    return file.getvalue()


def encode_audio(samples: FloatArray, container: str, codec: str, sample_rate: int, layout: str) -> bytes:
    frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE, 0
    with av.open(file := io.BytesIO(), "w", container) as output:
        stream = output.add_stream(codec, sample_rate, layout=layout)
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()
