"""Encrypted voiceprints, one for each speaker and model."""

import secrets
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, Row, func, select

from app.engine.arrays import FloatArray
from app.engine.enrollment import MIN_SPEECH_SECONDS
from app.engine.formats.speaker_data import dump_voiceprint, load_voiceprint
from app.engine.scoring.voiceprint import Voiceprint
from app.errors import SpeakerNotEnrolledError, SpeakerNotFoundError
from app.storage.database import extend_response_timeout
from app.storage.encryption import Keyring
from app.storage.queries import InQuery
from app.storage.repositories.models import ACTIVE_MODEL_ID
from app.storage.repositories.speakers import (
    NOT_FOUND_MESSAGE,
    RECORD_COLUMNS,
    SPEAKERS_WITH_VOICEPRINT,
    SpeakerRecord,
    compute_missing_speech_seconds,
    to_record,
)
from app.storage.tables import models, speakers, voiceprints

STAMP_BITS = 36  # the sum of 10**8 stamps fits in 64 bits
PROJECTION_DTYPE = np.dtype("<f2")

type EncryptedVoiceprints = Mapping[str, Row[*tuple[Any, ...]]]  # by speaker id
type VoiceprintVersion = tuple[str, int]  # speaker id and stamp


class StoredVoiceprint(NamedTuple):
    speaker: SpeakerRecord
    model_id: str
    voiceprint: Voiceprint


_SELECT_BY_SPEAKER_IDS = InQuery(
    select(
        *RECORD_COLUMNS, voiceprints.c.model_id, voiceprints.c.speech_seconds, voiceprints.c.sealed_voiceprint
    ).select_from(SPEAKERS_WITH_VOICEPRINT),
    speakers.c.id,
)
_active = voiceprints.alias()
_REBUILT = select(1).where(_active.c.speaker_uid == voiceprints.c.speaker_uid, _active.c.model_id == ACTIVE_MODEL_ID)
_OUTDATED_UIDS = select(voiceprints.c.speaker_uid).where(voiceprints.c.model_id != ACTIVE_MODEL_ID, ~_REBUILT.exists())
_NEEDS_REBUILD = speakers.c.uid.in_(_OUTDATED_UIDS) & speakers.c.left_behind.is_(None)


def encrypt_voiceprint(keyring: Keyring, voiceprint: Voiceprint, speaker_id: str, model_id: str) -> bytes:
    return keyring.encrypt(dump_voiceprint(voiceprint), "voiceprint", speaker_id, model_id)


def decrypt_voiceprint(keyring: Keyring, encrypted: EncryptedVoiceprints, speaker_id: str) -> StoredVoiceprint:
    """Raise unless the speaker is in `encrypted` and has enough enrolled speech to be verified."""
    if (row := encrypted.get(speaker_id)) is None:
        raise SpeakerNotFoundError(NOT_FOUND_MESSAGE)
    if missing_seconds := compute_missing_speech_seconds(row.speech_seconds or 0.0):
        raise SpeakerNotEnrolledError(
            f"This speaker needs {missing_seconds:g} s more of speech. Enroll another recording."
        )
    data = keyring.decrypt(row.sealed_voiceprint, "voiceprint", speaker_id, row.model_id)
    return StoredVoiceprint(to_record(row), row.model_id, load_voiceprint(data))


def get_encrypted_voiceprints(connection: Connection, speaker_ids: Collection[str]) -> EncryptedVoiceprints:
    return {row.id: row for row in _SELECT_BY_SPEAKER_IDS.fetch_rows(connection, speaker_ids)}


def get_voiceprint(connection: Connection, keyring: Keyring, speaker_id: str) -> StoredVoiceprint:
    return decrypt_voiceprint(keyring, get_encrypted_voiceprints(connection, [speaker_id]), speaker_id)


def insert_voiceprint(
    connection: Connection,
    keyring: Keyring,
    speaker: SpeakerRecord,
    model_id: str,
    voiceprint: Voiceprint,
    projection: FloatArray,
) -> None:
    projection_bytes = projection.astype(PROJECTION_DTYPE).tobytes()
    row = {
        "speaker_uid": speaker.uid,
        "model_id": model_id,
        "speech_seconds": voiceprint.acoustics.speech_seconds,
        "stamp": secrets.randbits(STAMP_BITS),
        "sealed_projection": keyring.encrypt(projection_bytes, "projection", speaker.id, model_id),
        "sealed_voiceprint": encrypt_voiceprint(keyring, voiceprint, speaker.id, model_id),
    }
    connection.execute(voiceprints.insert(), row)


def delete_voiceprints(connection: Connection, speaker: SpeakerRecord, keep_models: Collection[str] = ()) -> None:
    conditions = voiceprints.c.speaker_uid == speaker.uid, voiceprints.c.model_id.not_in(keep_models)
    connection.execute(voiceprints.delete().where(*conditions))


def export_voiceprints(connection: Connection, keyring: Keyring, speaker_id: str) -> dict[str, bytes]:
    """Return the speaker's serialized voiceprints, decrypted, by model id."""
    query = select(voiceprints).join_from(voiceprints, speakers).where(speakers.c.id == speaker_id)
    return {
        row.model_id: keyring.decrypt(row.sealed_voiceprint, "voiceprint", speaker_id, row.model_id)
        for row in connection.execute(query).all()
    }


def count_speakers_by_model(connection: Connection) -> dict[str, int]:
    extend_response_timeout(connection)
    model_id = voiceprints.c.model_id
    query = select(model_id, func.count()).select_from(SPEAKERS_WITH_VOICEPRINT).group_by(model_id)
    return {key: count for key, count in connection.execute(query) if key is not None}


def list_pending_rebuilds(connection: Connection) -> list[str]:
    """Return the ids of the speakers that have no voiceprint for the active model, and are not `left_behind`."""
    extend_response_timeout(connection)
    return list(connection.scalars(select(speakers.c.id).where(_NEEDS_REBUILD)))


def count_pending_rebuilds(connection: Connection) -> int:
    extend_response_timeout(connection)
    return connection.execute(select(func.count()).select_from(speakers).where(_NEEDS_REBUILD)).scalar_one()


def compute_checksum(connection: Connection) -> tuple[object, ...]:
    """Return a value that changes with any voiceprint, since stamps are random, and with any model activation."""
    query = select(func.sum(voiceprints.c.stamp), select(func.sum(models.c.activation)).scalar_subquery())
    return tuple(connection.execute(query).one())


def list_enrolled_versions(connection: Connection) -> Iterator[tuple[str, VoiceprintVersion]]:
    """Yield the model id and the voiceprint version of each speaker that has enough enrolled speech."""
    extend_response_timeout(connection)
    query = (
        select(voiceprints.c.model_id, speakers.c.id, voiceprints.c.stamp)
        .select_from(SPEAKERS_WITH_VOICEPRINT)
        .where(voiceprints.c.speech_seconds >= MIN_SPEECH_SECONDS)
    )
    return ((model_id, (speaker_id, stamp)) for model_id, speaker_id, stamp in connection.execute(query))


def get_projections(
    connection: Connection, keyring: Keyring, stamps: Collection[int]
) -> dict[VoiceprintVersion, FloatArray]:
    query = (
        select(speakers.c.id, voiceprints.c.model_id, voiceprints.c.stamp, voiceprints.c.sealed_projection)
        .join_from(voiceprints, speakers)
        .where(voiceprints.c.stamp.in_(stamps))
    )
    return {
        (speaker_id, stamp): np.frombuffer(
            keyring.decrypt(encrypted, "projection", speaker_id, model_id), PROJECTION_DTYPE
        )
        for speaker_id, model_id, stamp, encrypted in connection.execute(query)
    }
