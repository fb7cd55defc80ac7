"""Receipts: tokens that record an erasure, an opt-out or a revocation outside the database, for a restore.

They are logged, because the log survives the loss of the database. Their formats are stored data.
All but a lift's are logged before COMMIT, because PostgreSQL can execute a COMMIT after the client has timed out.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from app.storage.encryption import compute_hmac
from app.storage.repositories.speakers import SpeakerRecord

RECEIPT_PATTERN = re.compile(rb"vx(?:[eilr]|o_[0-9a-f]{32})_[0-9a-f]{32}")


@dataclass(frozen=True)
class Receipts:
    erasures: set[str] = field(default_factory=set)
    erased_id_digests: set[bytes] = field(default_factory=set)
    opt_outs: dict[str, bytes] = field(default_factory=dict)  # digests, by opt-out id
    lifted_opt_out_ids: set[str] = field(default_factory=set)
    revoked_key_ids: set[str] = field(default_factory=set)

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def parse_lines(self, lines: Iterable[bytes]) -> bool:
        """Add the receipts in any text, and return whether it has one. Removing NUL bytes makes UTF-16 match too."""
        has_receipt = False
        for line in lines:
            for receipt in RECEIPT_PATTERN.findall(line.replace(b"\0", b"")):
                has_receipt = True
                match receipt.decode().split("_"):
                    case "vxe", value:
                        self.erasures.add(f"vxe_{value}")
                    case "vxi", digest:
                        self.erased_id_digests.add(bytes.fromhex(digest))
                    case "vxo", opt_out_id, digest:
                        self.opt_outs[opt_out_id] = bytes.fromhex(digest)
                    case "vxl", opt_out_id:
                        self.lifted_opt_out_ids.add(opt_out_id)
                    case "vxr", key_id:
                        self.revoked_key_ids.add(key_id)
        return has_receipt


def compute_id_digest(hmac_key: bytes, speaker_id: str) -> bytes:
    """All that is kept of an erased or opted-out id. A rotation re-encrypts `hmac_key`, so the digest stays valid."""
    return compute_hmac(hmac_key, b"", "speaker id", speaker_id)[:16]


def compute_erasure_receipt(hmac_key: bytes, speaker: SpeakerRecord) -> str:
    # The uid is deleted with the speaker, so ids cannot be tested against a receipt, and a reused id does not match.
    return f"vxe_{compute_hmac(hmac_key, b'', 'erasure', speaker.uid, speaker.id)[:16].hex()}"


def format_erased_id_receipt(digest: bytes) -> str:
    return f"vxi_{digest.hex()}"


def format_opt_out_receipt(opt_out_id: str, digest: bytes) -> str:
    return f"vxo_{opt_out_id}_{digest.hex()}"


def format_lift_receipt(opt_out_id: str) -> str:
    return f"vxl_{opt_out_id}"


def format_revocation_receipt(key_id: str) -> str:
    return f"vxr_{key_id}"
