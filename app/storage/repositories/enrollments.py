"""Enrollments, with their encrypted statistics and audio."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, select

from app.engine.enrollment import SpeakerStatistics
from app.engine.formats.speaker_data import dump_statistics, load_statistics
from app.engine.frontend.quality import Quality
from app.storage.columns import generate_id, utc_now
from app.storage.encryption import Keyring
from app.storage.pagination import Page, PageRequest, fetch_page
from app.storage.repositories.models import get_active_model_id
from app.storage.repositories.speakers import SPEAKER_MODEL_ID, SpeakerRecord
from app.storage.tables import enrollments, speakers, statistics


@dataclass(frozen=True)
class Enrollment:
    id: str
    speech_seconds: float
    quality: Quality
    audio_kept: bool
    created_at: datetime


@dataclass(frozen=True)
class EnrollmentStatistics:
    """One enrollment's sufficient statistics under one model."""

    digest: bytes  # the HMAC of its samples, which detects duplicates
    statistics: SpeakerStatistics
    enrollment_id: str = field(default_factory=generate_id)


@dataclass(frozen=True)
class EnrollmentSnapshot:
    """The inputs of a speaker's voiceprint. A write compares them again, for optimistic concurrency control."""

    active_model_id: str
    speaker_model_id: str | None  # None without enrollments
    enrollment_ids: frozenset[str]


def get_snapshot(connection: Connection, speaker_id: str) -> EnrollmentSnapshot:
    active_model_id = get_active_model_id(connection)
    rows = connection.execute(
        select(enrollments.c.id, SPEAKER_MODEL_ID.label("model_id"))
        .join_from(speakers, enrollments)
        .where(speakers.c.id == speaker_id)
    ).all()
    return EnrollmentSnapshot(active_model_id, rows[0].model_id if rows else None, frozenset(row.id for row in rows))


def insert_enrollment(
    connection: Connection, keyring: Keyring, speaker: SpeakerRecord, entry: EnrollmentStatistics, audio: bytes | None
) -> None:
    quality = entry.statistics.quality
    connection.execute(
        enrollments.insert().values(
            id=entry.enrollment_id,
            speaker_uid=speaker.uid,
            created_at=utc_now(),
            digest=entry.digest,
            speech_seconds=entry.statistics.speech_seconds,
            snr_db=quality.snr_db,
            bandwidth_hz=quality.bandwidth_hz,
            clipped_fraction=quality.clipped_fraction,
            sealed_audio=audio and keyring.encrypt(audio, "audio", speaker.id, entry.enrollment_id),
        )
    )


def insert_statistics(
    connection: Connection,
    keyring: Keyring,
    speaker: SpeakerRecord,
    enrollment_id: str,
    model_id: str,
    speaker_statistics: SpeakerStatistics,
) -> None:
    encrypted = keyring.encrypt(dump_statistics(speaker_statistics), "statistics", speaker.id, enrollment_id, model_id)
    connection.execute(
        statistics.insert().values(enrollment_id=enrollment_id, model_id=model_id, sealed_statistics=encrypted)
    )


def delete_statistics(connection: Connection, speaker: SpeakerRecord, keep_models: Collection[str]) -> None:
    enrollment_ids = select(enrollments.c.id).where(enrollments.c.speaker_uid == speaker.uid)
    connection.execute(
        statistics.delete().where(
            statistics.c.enrollment_id.in_(enrollment_ids), statistics.c.model_id.not_in(keep_models)
        )
    )


def find_audio(connection: Connection, keyring: Keyring, speaker_id: str, enrollment_id: str) -> bytes | None:
    """Return FLAC, or None if the audio was not kept or the enrollment was deleted."""
    encrypted = connection.scalar(select(enrollments.c.sealed_audio).where(enrollments.c.id == enrollment_id))
    return None if encrypted is None else keyring.decrypt(encrypted, "audio", speaker_id, enrollment_id)


def list_statistics(
    connection: Connection, keyring: Keyring, speaker_id: str, model_id: str
) -> list[EnrollmentStatistics]:
    """Oldest first. Empty for an unknown speaker."""
    rows = connection.execute(
        select(enrollments.c.id, enrollments.c.digest, statistics.c.sealed_statistics)
        .select_from(speakers.join(enrollments).join(statistics))
        .where(speakers.c.id == speaker_id, statistics.c.model_id == model_id)
        .order_by(enrollments.c.id)
    ).all()

    def decrypt_statistics(encrypted: bytes, enrollment_id: str) -> SpeakerStatistics:
        return load_statistics(keyring.decrypt(encrypted, "statistics", speaker_id, enrollment_id, model_id))

    return [EnrollmentStatistics(row.digest, decrypt_statistics(row.sealed_statistics, row.id), row.id) for row in rows]


def list_enrollments(connection: Connection, speaker_id: str, request: PageRequest) -> Page[Enrollment]:
    columns = (column for column in enrollments.c if column is not enrollments.c.sealed_audio)
    query = (
        select(*columns, enrollments.c.sealed_audio.is_not(None).label("audio_kept"))
        .join_from(enrollments, speakers)
        .where(speakers.c.id == speaker_id)
    )
    return fetch_page(connection, query, enrollments.c.id, request, _to_enrollment)


def delete_enrollments(connection: Connection, enrollment_ids: Collection[str]) -> None:
    connection.execute(enrollments.delete().where(enrollments.c.id.in_(enrollment_ids)))


def _to_enrollment(row: Row[Any]) -> Enrollment:
    quality = Quality(row.snr_db, row.bandwidth_hz, row.clipped_fraction)
    return Enrollment(row.id, row.speech_seconds, quality, row.audio_kept, row.created_at)
