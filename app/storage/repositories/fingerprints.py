"""Audio fingerprints of each speaker's enrollments and latest accepted probes, for replay detection."""

from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np
from sqlalchemy import Connection, bindparam, select

from app.engine.frontend.fingerprint import FRAME_DTYPE, Fingerprint
from app.storage.columns import generate_id
from app.storage.encryption import Keyring
from app.storage.queries import InQuery
from app.storage.repositories.speakers import SpeakerRecord
from app.storage.tables import fingerprints, speakers

MAX_RECENT_FINGERPRINTS = 50

type EncryptedFingerprints = Mapping[str, Mapping[str, bytes]]  # by speaker uid, then by fingerprint id

_INSERT = fingerprints.insert()
_ID_COLUMNS = fingerprints.c.id, fingerprints.c.speaker_uid
_SELECT_IDS = InQuery(select(*_ID_COLUMNS), fingerprints.c.speaker_uid)
_SELECT_ENCRYPTED = InQuery(select(*_ID_COLUMNS, fingerprints.c.sealed_fingerprint), fingerprints.c.speaker_uid)
_DELETE_OLDEST = fingerprints.delete().where(
    fingerprints.c.id.in_(
        select(fingerprints.c.id)
        .where(
            fingerprints.c.speaker_uid == bindparam("uid"),
            fingerprints.c.enrollment_id.is_(None),
            fingerprints.c.was_enrolled == bindparam("enrolled"),
        )
        .order_by(fingerprints.c.id.desc())
        .offset(bindparam("keep_count"))
    )
)


def get_encrypted_fingerprints(connection: Connection, speaker_uids: Collection[str]) -> EncryptedFingerprints:
    result: dict[str, dict[str, bytes]] = defaultdict(dict)
    for fingerprint_id, uid, encrypted in _SELECT_ENCRYPTED.fetch_rows(connection, speaker_uids):
        result[uid][fingerprint_id] = encrypted
    return result


def get_new_fingerprints(connection: Connection, known_ids: Mapping[str, Collection[str]]) -> EncryptedFingerprints:
    """Return those that are not in `known_ids`, by speaker uid. Usually a query of the ids shows that none is."""
    rows = _SELECT_IDS.fetch_rows(connection, known_ids)
    changed_uids = {uid for fingerprint_id, uid in rows if fingerprint_id not in known_ids[uid]}
    return {
        uid: {key: encrypted for key, encrypted in by_id.items() if key not in known_ids[uid]}
        for uid, by_id in get_encrypted_fingerprints(connection, changed_uids).items()
    }


def decrypt_fingerprints(
    keyring: Keyring, encrypted: EncryptedFingerprints, speaker: SpeakerRecord
) -> dict[str, Fingerprint]:
    """Return those of `speaker`, by fingerprint id."""
    by_id = encrypted.get(speaker.uid, {})
    return {key: _decrypt_fingerprint(keyring, speaker.id, key, value) for key, value in by_id.items()}


def list_enrollment_fingerprints(connection: Connection, keyring: Keyring, speaker_id: str) -> list[Fingerprint]:
    query = (
        select(fingerprints.c.id, fingerprints.c.sealed_fingerprint)
        .join(speakers)
        .where(speakers.c.id == speaker_id, fingerprints.c.enrollment_id.is_not(None))
    )
    return [_decrypt_fingerprint(keyring, speaker_id, *row) for row in connection.execute(query)]


def insert_fingerprint(
    connection: Connection,
    keyring: Keyring,
    speaker: SpeakerRecord,
    fingerprint: Fingerprint,
    enrollment_id: str | None = None,
) -> None:
    fingerprint_id, data = generate_id(), fingerprint.astype(FRAME_DTYPE).tobytes()
    row = {
        "id": fingerprint_id,
        "speaker_uid": speaker.uid,
        "enrollment_id": enrollment_id,
        "was_enrolled": enrollment_id is not None,
        "sealed_fingerprint": keyring.encrypt(data, "fingerprint", speaker.id, fingerprint_id),
    }
    connection.execute(_INSERT, row)


def prune_fingerprints(connection: Connection, speaker: SpeakerRecord, *, was_enrolled: bool) -> None:
    """Keep the latest `MAX_RECENT_FINGERPRINTS` of deleted enrollments if `was_enrolled`, else of accepted probes."""
    values = {"uid": speaker.uid, "enrolled": was_enrolled, "keep_count": MAX_RECENT_FINGERPRINTS}
    connection.execute(_DELETE_OLDEST, values)


def _decrypt_fingerprint(keyring: Keyring, speaker_id: str, fingerprint_id: str, encrypted: bytes) -> Fingerprint:
    return np.frombuffer(keyring.decrypt(encrypted, "fingerprint", speaker_id, fingerprint_id), FRAME_DTYPE)
