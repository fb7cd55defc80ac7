"""The data of Padrta and Radová's experiments: one session per speaker, split as in their section 4.1."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from app.datasets.corpus import decode_clips
from app.datasets.speakers import Speaker, find_speakers
from app.engine import SAMPLE_RATE
from app.engine.arrays import FloatArray
from app.engine.frontend.pipeline import FrontEnd
from app.errors import InvalidCorpusError
from app.training.jobs.context import JobContext

SEXES = ("f", "m")
SPEAKER_COUNT, MIN_SPEAKERS_PER_SEX = 100, 2
PROBES_PER_SPEAKER, PROBE_FRAMES = 10, 150
MIN_PROBE_SECONDS = 3  # of audio, which nearly always contains PROBE_FRAMES of speech
MIN_SESSION_SECONDS = 15


@dataclass(frozen=True, eq=False)
class SpeakerFeatures:
    """Arrays of (dimensions, frames), from disjoint audio."""

    sex: str
    enrollment: FloatArray
    background: FloatArray
    probes: list[FloatArray]


def load_speaker_features(corpora: Sequence[Path], front_end: FrontEnd, job: JobContext) -> list[SpeakerFeatures]:
    """Load up to SPEAKER_COUNT random speakers who have a sex label and enough speech."""
    candidates = [speaker for speaker in find_speakers(corpora, job.make_rng("speakers")) if speaker.sex]
    speakers: list[SpeakerFeatures] = []
    while candidates and (missing_count := SPEAKER_COUNT - len(speakers)):
        batch, candidates = candidates[:missing_count], candidates[missing_count:]
        speakers += filter(None, job.map("Extracting features", partial(_split_session, front_end=front_end), batch))
    counts = Counter(speaker.sex for speaker in speakers)
    if min(counts[sex] for sex in SEXES) < MIN_SPEAKERS_PER_SEX:
        raise InvalidCorpusError(
            f"The experiment needs at least {MIN_SPEAKERS_PER_SEX} women and {MIN_SPEAKERS_PER_SEX} men, with their "
            f"sex in speakers.tsv and {MIN_SESSION_SECONDS} s of speech in one recording; the paper has "
            f"{SPEAKER_COUNT} speakers. It found {counts['f']} and {counts['m']}."
        )
    return speakers


def _split_session(speaker: Speaker, front_end: FrontEnd) -> SpeakerFeatures | None:
    """Split the largest session: half for enrollment, a quarter for the UBM, and a quarter for probes."""
    samples = decode_clips(max(speaker.sessions, key=lambda session: session.size_bytes).clips)
    if len(samples) < MIN_SESSION_SECONDS * SAMPLE_RATE:
        return None

    def extract_frames(part: FloatArray) -> FloatArray | None:
        features = front_end.extract_features(part).features
        return features[0] if features and features[0].shape[1] >= PROBE_FRAMES else None

    first, second, rest = np.split(samples, [len(samples) // 2, 3 * len(samples) // 4])
    parts = np.array_split(rest, min(PROBES_PER_SPEAKER, len(rest) // (MIN_PROBE_SECONDS * SAMPLE_RATE)))
    probes = [frames[:, :PROBE_FRAMES] for frames in map(extract_frames, parts) if frames is not None]
    enrollment, background = extract_frames(first), extract_frames(second)
    if enrollment is None or background is None or not probes:
        return None
    return SpeakerFeatures(speaker.sex, enrollment, background, probes)
