"""Re-encrypt all data with a new key, while replicas keep serving."""

from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import Connection

from app.errors import EncryptionKeyError, SpeakerNotFoundError
from app.services.runtime import Runtime
from app.storage.repositories import encryption_keys, events, speakers
from app.storage.repositories.events import COMMAND_LINE, EventType
from app.storage.repositories.reencryption import reencrypt_speaker


@dataclass(frozen=True)
class RotationResult:
    reencrypted_count: int
    retired_key_count: int


def rotate_encryption_key(runtime: Runtime) -> RotationResult:
    """Rotate to the first configured key. The others are retired last, so an interrupted run can be repeated."""
    with runtime.database.begin_exclusive() as connection:  # waits for the writes that use the old key
        encryption_keys.set_primary_key(connection, runtime.keyring)
        key_id = runtime.keyring.primary_key_id.hex()
        events.insert_event(connection, EventType.ENCRYPTION_KEY_ROTATED, COMMAND_LINE, id=key_id)
    with runtime.database.connect() as connection:
        records = speakers.list_records(connection)
    reencrypted_count = 0
    for speaker in records:
        runtime.database.yield_write_lock()
        with suppress(SpeakerNotFoundError), runtime.database.begin_shared() as connection:
            _require_same_primary_key(runtime, connection)
            speakers.lock_same_row(connection, speaker)
            reencrypted_count += reencrypt_speaker(connection, runtime.keyring, speaker)
    with runtime.database.begin_exclusive() as connection:
        _require_same_primary_key(runtime, connection)
        retired_key_count = encryption_keys.delete_secondary_keys(connection)
    runtime.database.scrub_deleted_rows()
    return RotationResult(reencrypted_count, retired_key_count)


def _require_same_primary_key(runtime: Runtime, connection: Connection) -> None:
    if encryption_keys.get_write_keyring(connection, runtime.keyring).primary_key_id != runtime.keyring.primary_key_id:
        raise EncryptionKeyError("Another rotation has begun, to another key. Keep every key until it has finished.")
