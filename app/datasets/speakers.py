"""The sessions of a corpus, grouped by speaker."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from numpy.random import Generator

from app.datasets.corpus import RecordingSession, find_sessions


@dataclass(frozen=True, eq=False)
class Speaker:
    name: str
    sex: str  # f, m, or empty if unknown
    sessions: list[RecordingSession] = field(default_factory=list)


def find_speakers(corpora: Sequence[Path], rng: Generator) -> list[Speaker]:
    """List the speakers of `corpora` in random order, without decoding any audio."""
    speakers: dict[str, Speaker] = {}
    for session in find_sessions(corpora):
        speaker = speakers.setdefault(session.speaker, Speaker(session.speaker, session.labels.get("sex", "")))
        speaker.sessions.append(session)
    return [speakers[name] for name in rng.permutation(sorted(speakers))]
