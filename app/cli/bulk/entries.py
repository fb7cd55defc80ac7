"""A recording to enroll, and the record of a failure."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Entry:
    speaker_id: str
    file: Path
    line: int | None = None  # line number in the manifest
    channel: int | None = None
    start_seconds: float = 0.0
    end_seconds: float | None = None
    consent: str | None = None

    @property
    def is_segment(self) -> bool:
        return bool(self.start_seconds) or self.end_seconds is not None

    def create_failure(self, code: str, detail: str) -> Failure:
        return Failure(self.speaker_id, code, detail, str(self.file), self.line)


@dataclass(frozen=True)
class Failure:
    speaker_id: str
    code: str
    detail: str
    file: str | None = None
    line: int | None = None
