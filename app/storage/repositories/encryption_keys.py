"""The encryption keys that a database needs, and which of them encrypts new values.

Each row has a copy of the HMAC key, encrypted with that row's key. Decrypting all copies proves that a keyring is
complete, and HMACs stay valid across key rotations.
"""

import secrets

from sqlalchemy import Connection, inspect, select

from app.storage.columns import utc_now
from app.storage.database import build_upsert
from app.storage.encryption import Keyring
from app.storage.tables import encryption_keys

HMAC_KEY_CONTEXT = "digest key"  # part of the stored format

_SELECT_PRIMARY_ID = select(encryption_keys.c.id).where(encryption_keys.c.sealing)


def has_keys(connection: Connection) -> bool:
    """Also works before the first migration."""
    return inspect(connection).has_table(encryption_keys.name) and bool(_get_encrypted_hmac_keys(connection))


def has_key(connection: Connection, key_id: bytes) -> bool:
    return connection.scalar(select(encryption_keys.c.id).where(encryption_keys.c.id == key_id.hex())) is not None


def decrypt_hmac_key(connection: Connection, keyring: Keyring) -> bytes:
    """Raise `EncryptionKeyError` unless `keyring` has every key in use."""
    copies = [keyring.decrypt(encrypted, HMAC_KEY_CONTEXT) for encrypted in _get_encrypted_hmac_keys(connection)]
    return copies[0]


def get_write_keyring(connection: Connection, keyring: Keyring) -> Keyring:
    """Return `keyring` with the database's primary key, so that no replica encrypts with a retired key."""
    return keyring.with_primary_key(bytes.fromhex(connection.execute(_SELECT_PRIMARY_ID).scalar_one()))


def set_primary_key(connection: Connection, keyring: Keyring) -> None:
    """Make all replicas encrypt new values with the primary key of `keyring`."""
    hmac_key = decrypt_hmac_key(connection, keyring) if has_keys(connection) else secrets.token_bytes(32)
    key_id, encrypted = keyring.primary_key_id.hex(), keyring.encrypt(hmac_key, HMAC_KEY_CONTEXT)
    connection.execute(
        build_upsert(connection, encryption_keys).on_conflict_do_nothing(),
        {"id": key_id, "created_at": utc_now(), "sealing": True, "sealed_digest_key": encrypted},
    )
    connection.execute(encryption_keys.update().values(sealing=encryption_keys.c.id == key_id))


def delete_secondary_keys(connection: Connection) -> int:
    return connection.execute(encryption_keys.delete().where(~encryption_keys.c.sealing)).rowcount


def _get_encrypted_hmac_keys(connection: Connection) -> list[bytes]:
    return list(connection.scalars(select(encryption_keys.c.sealed_digest_key)))
