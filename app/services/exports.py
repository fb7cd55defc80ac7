"""Export decrypted data: everything about one speaker, or all kept recordings as a corpus."""

import csv
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sqlalchemy import Connection

from app.engine.gmm.ubm import SEX_LABELS
from app.errors import InvalidRequestError, SpeakerNotFoundError
from app.services.runtime import Runtime
from app.storage.encryption import compute_hmac
from app.storage.pagination import iterate_items
from app.storage.repositories import enrollments, events, speakers, verifications, voiceprints
from app.storage.repositories.enrollments import Enrollment
from app.storage.repositories.events import COMMAND_LINE, Actor, Event, EventFilter, EventType
from app.storage.repositories.speakers import Speaker
from app.storage.repositories.verifications import Verification, VerificationFilter


@dataclass(frozen=True)
class SpeakerData:
    speaker: Speaker
    enrollments: list[Enrollment]
    verifications: list[Verification]
    events: list[Event]
    audio: dict[str, bytes]  # FLAC, by enrollment id
    voiceprints: dict[str, bytes]  # by model id


@dataclass
class CorpusCounts:
    speakers: int = 0
    recordings: int = 0
    speakers_without_audio: int = 0


def export_speaker(runtime: Runtime, actor: Actor, speaker_id: str) -> SpeakerData:
    _record_export(runtime, actor, speaker_id, "archive")
    with runtime.database.connect() as connection:
        return SpeakerData(
            runtime.lockout.annotate_speaker(speakers.get_speaker(connection, speaker_id)),
            list(iterate_items(partial(enrollments.list_enrollments, connection, speaker_id))),
            list(iterate_items(partial(verifications.list_verifications, connection, VerificationFilter(speaker_id)))),
            list(iterate_items(partial(events.list_events, connection, EventFilter(speaker_id)))),
            dict(_iterate_kept_audio(runtime, connection, speaker_id)),
            voiceprints.export_voiceprints(connection, runtime.keyring, speaker_id),
        )


def export_corpus(runtime: Runtime, output_directory: Path) -> CorpusCounts:
    """Write `output_directory` atomically, with mode 0700."""
    if output_directory.exists() and any(output_directory.iterdir()):
        raise InvalidRequestError(
            f"{output_directory} is not empty. Name a new directory, so that no erased speaker stays in it."
        )
    output_directory = output_directory.resolve()
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output_directory.parent, prefix=".partial-") as temporary:
        (staging_directory := Path(temporary, "corpus")).mkdir(mode=0o700)
        counts = _write_corpus(runtime, staging_directory)
        staging_directory.replace(output_directory)
    return counts


def _write_corpus(runtime: Runtime, output_directory: Path) -> CorpusCounts:
    counts, labels, ids = CorpusCounts(), [("speaker", "sex")], [("speaker", "id", "consent_reference")]
    with runtime.database.connect() as connection:
        for speaker in iterate_items(partial(speakers.list_speakers, connection)):
            # Ids may differ only in case, or be CON or 256 emoji. This name is valid on any file system, and stable.
            name = f"speaker-{compute_hmac(runtime.hmac_key, b'', 'corpus', speaker.id)[:10].hex()}"
            if not (kept_audio := dict(_iterate_kept_audio(runtime, connection, speaker.id))):
                counts.speakers_without_audio += 1
                continue
            try:
                _record_export(runtime, COMMAND_LINE, speaker.id, "corpus")
            except SpeakerNotFoundError:  # erased since the page was read
                continue
            (output_directory / name).mkdir()
            for enrollment_id, audio in kept_audio.items():
                (output_directory / name / f"{enrollment_id}.flac").write_bytes(audio)
            counts.recordings += len(kept_audio)
            counts.speakers += 1
            labels.append((name, SEX_LABELS.get(str(speaker.metadata.get("sex")).casefold(), "")))
            ids.append((name, _escape_for_spreadsheet(speaker.id), _escape_for_spreadsheet(speaker.consent_reference)))
    (output_directory / "speakers.tsv").write_text(
        "".join(f"{name}\t{sex}\n" for name, sex in labels), encoding="utf-8"
    )
    with (output_directory / "ids.csv").open("w", encoding="utf-8-sig", newline="") as file:  # for Excel
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(ids)
    return counts


def _record_export(runtime: Runtime, actor: Actor, speaker_id: str, export_format: str) -> None:
    """Commit the event first, so that no data leaves without one."""
    with runtime.database.begin(speaker_id) as connection:
        speaker = speakers.lock_row(connection, speaker_id)
        events.insert_event(connection, EventType.SPEAKER_EXPORTED, actor, speaker, format=export_format)


def _iterate_kept_audio(runtime: Runtime, connection: Connection, speaker_id: str) -> Iterator[tuple[str, bytes]]:
    for enrollment in iterate_items(partial(enrollments.list_enrollments, connection, speaker_id)):
        if audio := enrollments.find_audio(connection, runtime.keyring, speaker_id, enrollment.id):
            yield enrollment.id, audio


def _escape_for_spreadsheet(text: str | None) -> str:
    """A leading apostrophe prevents the conversion to a formula, number or date."""
    return "" if text is None else f"'{text}"
