"""The result of a trial. The enum values are stored in the audit log and returned by the API."""

from dataclasses import dataclass
from enum import StrEnum

from app.engine.frontend.quality import Quality


class Verdict(StrEnum):
    ACCEPT = "accept"
    REJECT = "reject"
    UNDECIDED = "undecided"


class Reason(StrEnum):
    MATCH = "match"
    MISMATCH = "mismatch"
    INCONCLUSIVE = "inconclusive"
    NO_SPEECH = "no_speech"
    NOT_ENOUGH_SPEECH = "not_enough_speech"
    POOR_AUDIO = "poor_audio"
    REPLAYED_AUDIO = "replayed_audio"
    # Identification only:
    NO_SPEAKERS = "no_speakers"
    TOO_MANY_SPEAKERS = "too_many_speakers"
    AMBIGUOUS = "ambiguous"
    SPEAKER_LOCKED = "speaker_locked"


class Stage(StrEnum):
    GMM = "gmm"
    NETWORK = "network"


@dataclass(frozen=True)
class Thresholds:
    accept: float
    reject: float


@dataclass(frozen=True)
class Votes:
    accepted: int
    rejected: int

    @property
    def sum(self) -> int:
        """D of Padrta and Radová, eq. 5."""
        return self.accepted - self.rejected


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    reason: Reason
    detail: str | None
    speech_seconds: float
    quality: Quality
    score: float | None = None
    stage: Stage | None = None
    votes: Votes | None = None
    mean_ratio: float | None = None  # the mean frame log-likelihood ratio
