"""The resume journal: the uploads of previous runs for one speaker. It stores hashes, but no ID, file name or audio.

A journal is keyed by the speaker's ID and creation time. It therefore applies at any URL of the same service, but not
to the same ID in another service or after an erasure.
"""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path

from app.cli.client import JsonObject
from app.storage import key_files


def compute_digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


@dataclass
class Journal:
    directory: Path
    speaker: JsonObject | None  # the most recent speaker resource from the service
    enrolled: set[str] = field(default_factory=set)
    mismatched: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        if self.speaker and (text := key_files.read_key_file(self._get_path(self.speaker))):
            saved = json.loads(text)
            self.mismatched = set(saved["mismatched"])
            # A different total means that enrollments were deleted, replaced or lost in a restore. Uploading them again
            # is idempotent.
            if saved["speech_seconds"] == self.speaker["speech_seconds"]:
                self.enrolled = set(saved["enrolled"])

    def record_enrollment(self, upload_digest: str, audio_digest: str, speaker: JsonObject) -> None:
        if self.speaker and self.speaker["created_at"] != speaker["created_at"]:  # erased during this run
            self.enrolled, self.mismatched = set(), set()
        self.speaker = speaker
        self.enrolled.add(upload_digest)
        self.mismatched.discard(audio_digest)
        self._save()

    def record_mismatch(self, audio_digest: str) -> None:
        self.mismatched.add(audio_digest)
        self._save()

    def _save(self) -> None:
        if self.speaker:
            digests = {"enrolled": sorted(self.enrolled), "mismatched": sorted(self.mismatched)}
            text = json.dumps({"speech_seconds": self.speaker["speech_seconds"], **digests})
            key_files.write_key_file(self._get_path(self.speaker), text)  # atomic, with owner-only permissions

    def _get_path(self, speaker: JsonObject) -> Path:
        return self.directory / f"{compute_digest(speaker['id'], speaker['created_at'])}.json"
