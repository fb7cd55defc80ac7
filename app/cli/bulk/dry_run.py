"""`--dry-run`: the service validates every entry, and nothing is stored on either side."""

from collections.abc import Iterator
from contextlib import suppress
from typing import override

from app.cli.bulk.entries import Entry
from app.cli.bulk.uploader import Uploader
from app.cli.client import read_audio
from app.cli.errors import RequestError, ServiceError
from app.errors import VoxsealError


class DryRunUploader(Uploader):
    @override
    def _create_journal_directory(self) -> None:
        """A dry run has no journal."""

    @override
    def _upload_speaker(self, entries: list[Entry]) -> Iterator[None]:
        from app.engine.enrollment import MIN_SPEECH_SECONDS  # slow to import

        speech_seconds = []
        for entry in entries:
            if self.report.fatal_error:
                return
            try:
                result = self._send_audio(self.client.validate_enrollment, entry, read_audio(entry.file))
                speech_seconds.append(result["speech_seconds"])
                self.report.sent.append(entry)
            except ServiceError:
                raise
            except VoxsealError as error:
                self._record_failure(entry, error)
            yield
        if speech_seconds:
            speaker_id = entries[0].speaker_id
            with suppress(RequestError):  # a new speaker
                speech_seconds.append(self.client.get_speaker(speaker_id)["speech_seconds"])
            self._record_speech(speaker_id, round(MIN_SPEECH_SECONDS - sum(speech_seconds), 2))
