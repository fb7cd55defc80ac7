"""Recording sessions, decoded once and cached on disk for random access."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from app.datasets.corpus import decode_clips, find_sessions
from app.engine import SAMPLE_RATE
from app.engine.arrays import FloatArray
from app.training.jobs.context import JobContext

MIN_RECORDING_SECONDS = 4
CACHE_DTYPE = np.dtype(np.float16)

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Recording:
    """The concatenated, peak-normalized clips of one session."""

    corpus: str
    speaker: str
    labels: Mapping[str, str]
    samples_file: Path  # raw CACHE_DTYPE at SAMPLE_RATE
    seconds: float

    @property
    def sex(self) -> str:
        """f, m, or empty if unknown."""
        return self.labels.get("sex", "")

    def read_samples(self, start_seconds: float, seconds: float) -> FloatArray:
        """Return (samples,) float32; fewer than `seconds` at the end of the recording."""
        offset, count = int(start_seconds * SAMPLE_RATE) * CACHE_DTYPE.itemsize, int(seconds * SAMPLE_RATE)
        return np.fromfile(self.samples_file, CACHE_DTYPE, count, offset=offset).astype(np.float32)

    def read_random_crop(self, rng: Generator, seconds: float) -> FloatArray:
        """Return `seconds` from a uniformly random offset, or the whole recording if it is shorter."""
        return self.read_samples(rng.uniform(0, max(0, self.seconds - seconds)), seconds)


def load_recordings(corpora: Sequence[Path], job: JobContext) -> list[Recording]:
    """Decode every session of `corpora` into the job's directory. Drops those under MIN_RECORDING_SECONDS."""
    sessions = find_sessions(corpora)

    def load_recording(index: int) -> Recording:
        session = sessions[index]
        file = job.cache_file(f"recording-{index}", lambda: _serialize_samples(decode_clips(session.clips)))
        seconds = file.stat().st_size / CACHE_DTYPE.itemsize / SAMPLE_RATE
        return Recording(str(session.corpus), session.speaker, session.labels, file, seconds)

    recordings = job.map("Decoding", load_recording, range(len(sessions)))
    if short_count := sum(0 < recording.seconds < MIN_RECORDING_SECONDS for recording in recordings):
        logger.warning(
            "Skipping %d of the %d recordings, which are under %d s.", short_count, len(sessions), MIN_RECORDING_SECONDS
        )
    return [recording for recording in recordings if recording.seconds >= MIN_RECORDING_SECONDS]


def _serialize_samples(samples: FloatArray) -> bytes:
    peak = float(np.abs(samples).max(initial=1e-12))
    return (samples / peak).astype(CACHE_DTYPE).tobytes()
