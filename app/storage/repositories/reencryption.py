"""Re-encrypt a speaker's values with another key. Every encrypted column of a speaker must be listed here."""

from sqlalchemy import Column, ColumnElement, Connection, func, select

from app.storage.encryption import KEY_ID_BYTES, Keyring
from app.storage.repositories.speakers import SpeakerRecord
from app.storage.tables import enrollments, fingerprints, statistics, voiceprints


def reencrypt_speaker(connection: Connection, keyring: Keyring, speaker: SpeakerRecord) -> int:
    """Return the number of values that were not yet encrypted with the primary key."""

    def reencrypt_column(purpose: str, column: Column[bytes], owned: ColumnElement[bool], *keys: Column[str]) -> int:
        """`keys` identify a row among the speaker's, and complete its encryption context."""
        is_stale = func.substr(column, 1, KEY_ID_BYTES) != keyring.primary_key_id
        rows = connection.execute(select(*keys).where(owned, is_stale)).all()
        for row in rows:
            conditions = owned, *(key == value for key, value in zip(keys, row, strict=True))
            context = purpose, speaker.id, *row
            data = keyring.decrypt(connection.execute(select(column).where(*conditions)).scalar_one(), *context)
            encrypted = keyring.encrypt(data, *context)
            connection.execute(column.table.update().where(*conditions).values({column: encrypted}))
        return len(rows)

    own_enrollments = enrollments.c.speaker_uid == speaker.uid
    own_statistics = statistics.c.enrollment_id.in_(select(enrollments.c.id).where(own_enrollments))
    own_voiceprints = voiceprints.c.speaker_uid == speaker.uid
    own_fingerprints = fingerprints.c.speaker_uid == speaker.uid
    return (
        reencrypt_column("audio", enrollments.c.sealed_audio, own_enrollments, enrollments.c.id)
        + reencrypt_column("statistics", statistics.c.sealed_statistics, own_statistics, *statistics.primary_key)
        + reencrypt_column("voiceprint", voiceprints.c.sealed_voiceprint, own_voiceprints, voiceprints.c.model_id)
        + reencrypt_column("projection", voiceprints.c.sealed_projection, own_voiceprints, voiceprints.c.model_id)
        + reencrypt_column("fingerprint", fingerprints.c.sealed_fingerprint, own_fingerprints, fingerprints.c.id)
    )
