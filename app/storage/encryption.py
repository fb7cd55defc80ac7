"""AES-GCM for stored values, and HMACs for values that only need to be matched."""

import copy
import hmac
import json
import secrets
from collections.abc import Sequence
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from app.errors import EncryptionKeyError

KEY_ID_BYTES = 8
NONCE_BYTES = 12


class Keyring:
    """Encrypts with the primary key, by default the first, and decrypts with any key.

    An encrypted value is key id, nonce, ciphertext and tag. `context` is the associated data: it names the value's
    type and owner, so that a value copied to another row fails to decrypt. Contexts are part of the stored format.
    """

    def __init__(self, keys: Sequence[str]) -> None:
        self._ciphers = {_derive_key(key, b"id", KEY_ID_BYTES): AESGCM(_derive_key(key, b"cipher", 32)) for key in keys}
        self.primary_key_id = next(iter(self._ciphers))

    def with_primary_key(self, key_id: bytes) -> Self:
        self._get_cipher(key_id)
        keyring = copy.copy(self)
        keyring.primary_key_id = key_id
        return keyring

    def encrypt(self, data: bytes, *context: str) -> bytes:
        nonce = secrets.token_bytes(NONCE_BYTES)
        return (
            self.primary_key_id
            + nonce
            + self._ciphers[self.primary_key_id].encrypt(nonce, data, _encode_context(context))
        )

    def decrypt(self, encrypted: bytes, *context: str) -> bytes:
        key_id, rest = encrypted[:KEY_ID_BYTES], memoryview(encrypted)[KEY_ID_BYTES:]
        try:
            return self._get_cipher(key_id).decrypt(rest[:NONCE_BYTES], rest[NONCE_BYTES:], _encode_context(context))
        except InvalidTag:
            raise EncryptionKeyError(
                "Encrypted data in the database was altered or belongs to another record. Restore it from a backup."
            ) from None

    def _get_cipher(self, key_id: bytes) -> AESGCM:
        if key_id not in self._ciphers:
            raise EncryptionKeyError(
                f"The database holds data under another encryption key (id {key_id.hex()}). "
                "Put that key in VOXSEAL_ENCRYPTION_KEY."
            )
        return self._ciphers[key_id]


def compute_hmac(key: bytes, data: bytes, *context: str) -> bytes:
    """Keyed, so that a copy of the database does not reveal whether it knows a given recording."""
    return hmac.digest(key, _encode_context(context) + data, "sha256")


def _derive_key(key: str, purpose: bytes, length: int) -> bytes:
    return HKDF(SHA256(), length, salt=b"voxseal", info=purpose).derive(key.encode())


def _encode_context(context: Sequence[str]) -> bytes:
    return json.dumps(context).encode()  # unlike concatenation, this is injective
