"""Upload entries: speakers concurrently, and each speaker's entries in order (the first is the reference voice)."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from app.cli.bulk.entries import Entry, Failure
from app.cli.bulk.journal import Journal, compute_digest
from app.cli.bulk.report import Report
from app.cli.client import ApiClient, JsonObject, read_audio
from app.cli.errors import RequestError, ServiceError
from app.errors import SpeakerErasedError, SpeakerNotFoundError, VoiceMismatchError, VoxsealError

MAX_MISMATCHES = 3  # each counts toward lockout, which by default starts at five failures

MISMATCH_MESSAGE = "The voice does not match the existing enrollments. Check the ID, the file and the channel."
PREVIOUS_MISMATCH_MESSAGE = f"{MISMATCH_MESSAGE} Rejected in a previous run; pass --retry-mismatches to resend."
ERASED_MESSAGE = "This speaker was erased. Remove them from the source or, with their consent, pass --reenroll-erased."
MISMATCH_LIMIT_MESSAGE = (
    f"Not sent: {MAX_MISMATCHES} recordings of this speaker are voice mismatches, and more could cause a lockout. "
    "Remove those first."
)


@dataclass
class Uploader:
    client: ApiClient
    report: Report
    retry_mismatches: bool
    reenroll_erased: bool

    def upload_entries(self, entries: Sequence[Entry], job_count: int) -> None:
        if entries:
            with suppress(RequestError):  # fails early on a wrong URL or API key
                self.client.get_speaker(entries[0].speaker_id)
        self._create_journal_directory()
        entries_by_speaker: dict[str, list[Entry]] = {}
        for entry in entries:
            entries_by_speaker.setdefault(entry.speaker_id, []).append(entry)
        progress = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True))
        task = progress.add_task("Checking" if self.report.is_dry_run else "Enrolling", total=len(entries))

        def run_job(speaker_entries: list[Entry]) -> None:
            try:
                for _ in self._upload_speaker(speaker_entries):
                    progress.advance(task)
            except (ServiceError, OSError) as error:
                self.report.abort(error)

        with progress, ThreadPoolExecutor(job_count) as pool:
            try:
                list(pool.map(run_job, entries_by_speaker.values()))
            except KeyboardInterrupt:  # in-flight requests still complete and are journaled
                self.report.abort(ServiceError("interrupted", "Interrupted. Rerun the command to resume."))

    @property
    def _journal_directory(self) -> Path:
        return self.client.settings.data_dir / "enroll-journal"

    def _create_journal_directory(self) -> None:
        for directory in (self._journal_directory.parent, self._journal_directory):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)

    def _upload_speaker(self, entries: list[Entry]) -> Iterator[None]:
        """Upload one speaker's `entries`, and yield after each to report progress."""
        if self.report.fatal_error:
            return
        try:
            journal = Journal(self._journal_directory, self._find_speaker(entries[0].speaker_id))
        except RequestError as error:
            for entry in entries:
                self.report.failures.append(entry.create_failure(error.code, str(error)))
                yield
            return
        mismatch_count = 0
        for entry in entries:
            if self.report.fatal_error:
                return
            try:
                self._process_entry(entry, journal, at_mismatch_limit=mismatch_count >= MAX_MISMATCHES)
            except ServiceError:
                raise
            except VoxsealError as error:
                mismatch_count += error.code == VoiceMismatchError.code
                self._record_failure(entry, error)
            yield
        if journal.speaker:  # otherwise every entry is already recorded as a failure
            self._record_speech(journal.speaker["id"], journal.speaker["remaining_speech_seconds"])

    def _find_speaker(self, speaker_id: str) -> JsonObject | None:
        try:
            return self.client.get_speaker(speaker_id)
        except RequestError as error:
            if error.code != SpeakerNotFoundError.code:
                raise
            return None

    def _process_entry(self, entry: Entry, journal: Journal, *, at_mismatch_limit: bool) -> None:
        data = read_audio(entry.file)
        audio_digest = compute_digest(
            hashlib.sha256(data).hexdigest(), entry.channel, entry.start_seconds, entry.end_seconds
        )
        if (upload_digest := compute_digest(audio_digest, entry.consent)) in journal.enrolled:
            self.report.skipped.append(entry)
            return
        if audio_digest in journal.mismatched and not self.retry_mismatches:
            raise VoiceMismatchError(PREVIOUS_MISMATCH_MESSAGE)
        if at_mismatch_limit:
            raise RequestError("held_back", MISMATCH_LIMIT_MESSAGE)
        try:
            journal.record_enrollment(
                upload_digest, audio_digest, self._send_audio(self.client.enroll_speaker, entry, data)
            )
        except RequestError as error:
            if error.code != VoiceMismatchError.code:
                raise
            journal.record_mismatch(audio_digest)
            raise VoiceMismatchError(MISMATCH_MESSAGE) from None
        self.report.sent.append(entry)

    def _send_audio(self, request: Callable[..., JsonObject], entry: Entry, data: bytes) -> JsonObject:
        """`request` is the client's `enroll_speaker` or `validate_enrollment`."""
        channel = entry.channel
        if entry.is_segment:
            from app.cli.bulk.trimming import trim_audio  # slow to import

            data, channel = trim_audio(data, entry), None
        parameters = {"consent_reference": entry.consent, "channel": channel, "refuse_erased": not self.reenroll_erased}
        try:
            return request(entry.speaker_id, [data], **parameters)
        except RequestError as error:
            if error.code == SpeakerErasedError.code:
                raise SpeakerErasedError(ERASED_MESSAGE) from None
            raise

    def _record_failure(self, entry: Entry, error: VoxsealError) -> None:
        self.report.failures.append(entry.create_failure(error.code, re.sub(r"\?channel=", "channel ", str(error))))

    def _record_speech(self, speaker_id: str, remaining_seconds: float) -> None:
        if remaining_seconds <= 0:
            self.report.enrolled_ids.append(speaker_id)
        else:
            detail = f"Not enough speech for verification. Add {remaining_seconds:.1f} s more."
            self.report.failures.append(Failure(speaker_id, "speaker_not_enrolled", detail))
