"""Commit a verdict: the retry check, lockout, the replay check and the audit entry, in one transaction.

Uploads, streams and accepted identifications all end here.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta

from sqlalchemy import Connection

from app.engine.arrays import FloatArray
from app.engine.frontend.fingerprint import Fingerprint, compute_fingerprint, contains_replay
from app.engine.frontend.waveform import Waveform
from app.engine.scoring.decision import Reason, Verdict
from app.engine.verification import mark_replayed
from app.errors import EncryptionKeyError, SpeakerLockedError
from app.services.runtime import Runtime
from app.storage.columns import utc_now
from app.storage.encryption import Keyring, compute_hmac
from app.storage.repositories import encryption_keys, fingerprints, speakers, verifications
from app.storage.repositories.api_keys import ApiKey
from app.storage.repositories.fingerprints import EncryptedFingerprints
from app.storage.repositories.speakers import Failure, SpeakerRecord
from app.storage.repositories.verifications import Kind, Verification

RETRY_WINDOW = timedelta(seconds=60)
ACCEPTED_AT_RESOLUTION = timedelta(hours=1)  # retention counts in days, so most accepts need not update the speaker


@dataclass(frozen=True, eq=False)
class PendingVerification:
    """A scored verification. It must not reach the caller before it is committed."""

    speaker: SpeakerRecord
    verification: Verification
    retry_digest: bytes | None
    reserved_attempt: Failure | None = None
    fingerprint: Fingerprint | None = None  # None if the commit needs no replay check
    checked_fingerprint_ids: Collection[str] = ()

    @property
    def stores_fingerprint(self) -> bool:
        return self.fingerprint is not None and self.verification.decision.verdict is Verdict.ACCEPT


type CommitResults = dict[PendingVerification, Verification | SpeakerLockedError]


def check_replay(
    runtime: Runtime, pending: PendingVerification, waveform: Waveform, stored: EncryptedFingerprints | None = None
) -> PendingVerification:
    """Search the speaker's `stored` fingerprints, read here by default. The commit searches only newer ones."""
    speaker, verification = pending.speaker, pending.verification
    if not runtime.settings.replay_check or verification.decision.score is None:
        return pending
    if stored is None:
        with runtime.database.connect() as connection:
            stored = fingerprints.get_encrypted_fingerprints(connection, [speaker.uid])
    known = fingerprints.decrypt_fingerprints(runtime.keyring, stored, speaker)
    fingerprint = compute_fingerprint(waveform)
    if known and contains_replay(fingerprint, list(known.values())):
        return replace(pending, verification=replace(verification, decision=mark_replayed(verification.decision)))
    return replace(pending, fingerprint=fingerprint, checked_fingerprint_ids=set(known))


def commit_batch(runtime: Runtime, batch: Sequence[PendingVerification]) -> CommitResults:
    """Commit each speaker's first verification, without waiting for row locks.

    Those missing from the result need `commit_verification`: a speaker's later ones, those whose row is locked or
    erased, and all if one has an encryption error.
    """
    if not (first_by_speaker := {pending.speaker: pending for pending in reversed(batch)}):
        return {}
    try:
        with _begin_transaction(runtime, first_by_speaker.values()) as (connection, keyring):
            locked = {each: first_by_speaker[each] for each in speakers.try_lock_rows(connection, first_by_speaker)}
            return _write_verifications(runtime, connection, keyring, locked)
    except EncryptionKeyError:
        return {}


def commit_verification(runtime: Runtime, pending: PendingVerification) -> Verification:
    """Wait for the speaker's row and commit. Raise `SpeakerLockedError` if a lockout has begun since scoring."""
    with _begin_transaction(runtime, [pending], pending.speaker.id) as (connection, keyring):
        speaker = speakers.lock_same_row(connection, pending.speaker)
        result = _write_verifications(runtime, connection, keyring, {speaker: pending})[pending]
    if isinstance(result, SpeakerLockedError):
        raise result
    return result


def reserve_attempt(runtime: Runtime, speaker: SpeakerRecord) -> Failure | None:
    """Count an inconclusive attempt in advance, for a stream that may never be committed. The commit replaces it."""
    if not runtime.lockout.max_failures:
        return None
    with runtime.database.begin(speaker.id) as connection:
        speaker = speakers.lock_same_row(connection, speaker)
        runtime.lockout.require_unlocked(speaker.failures)
        failures = runtime.lockout.count_attempt(speaker.failures, Reason.INCONCLUSIVE)
        speakers.update_state(connection, speaker, failures=failures)
    return failures[-1]


def compute_retry_digest(
    runtime: Runtime, kind: Kind, key: ApiKey, speaker: SpeakerRecord, reference: str | None, samples: FloatArray
) -> bytes | None:
    """Return the request's idempotency key. Without a `reference` it has none: the same audio is a new request."""
    if reference is None:
        return None
    return compute_hmac(runtime.hmac_key, samples.tobytes(), kind, key.id, speaker.uid, reference)


def find_retried_verifications(connection: Connection, digests: Collection[bytes]) -> dict[bytes, Verification]:
    return verifications.find_by_retry_digests(connection, digests, utc_now() - RETRY_WINDOW)


@contextmanager
def _begin_transaction(
    runtime: Runtime, batch: Collection[PendingVerification], speaker_id: str | None = None
) -> Iterator[tuple[Connection, Keyring]]:
    if any(pending.stores_fingerprint for pending in batch):
        with runtime.database.begin_shared(speaker_id) as connection:
            yield connection, encryption_keys.get_write_keyring(connection, runtime.keyring)
    else:
        with runtime.database.begin(speaker_id) as connection:
            yield connection, runtime.keyring


def _write_verifications(
    runtime: Runtime, connection: Connection, keyring: Keyring, locked: Mapping[SpeakerRecord, PendingVerification]
) -> CommitResults:
    """Look for retries and replays again under the row locks, or two concurrent copies could both be accepted."""
    originals = find_retried_verifications(connection, [p.retry_digest for p in locked.values() if p.retry_digest])
    checked_ids = {p.speaker.uid: p.checked_fingerprint_ids for p in locked.values() if p.fingerprint is not None}
    new_fingerprints = fingerprints.get_new_fingerprints(connection, checked_ids)
    results: CommitResults = {}
    for speaker, pending in locked.items():
        original = originals.get(pending.retry_digest) if pending.retry_digest else None
        try:
            results[pending] = _write_verification(
                runtime, connection, keyring, speaker, pending, original, new_fingerprints
            )
        except SpeakerLockedError as error:  # raised before any write
            results[pending] = error
    return results


def _write_verification(
    runtime: Runtime,
    connection: Connection,
    keyring: Keyring,
    speaker: SpeakerRecord,
    pending: PendingVerification,
    original: Verification | None,
    new_fingerprints: EncryptedFingerprints,
) -> Verification:
    """Count the attempt toward lockout and insert the audit entry. A retry returns `original` instead."""
    lockout, verification, reserved = runtime.lockout, pending.verification, pending.reserved_attempt
    other_failures = [failure for failure in speaker.failures if not reserved or failure.time != reserved.time]
    if original:
        if reserved:
            speakers.update_state(connection, speaker, failures=other_failures)
        return original
    lockout.require_unlocked(other_failures)

    decision = verification.decision
    if pending.fingerprint is not None:
        newer = fingerprints.decrypt_fingerprints(keyring, new_fingerprints, speaker)
        if newer and contains_replay(pending.fingerprint, list(newer.values())):
            decision = mark_replayed(decision)
        elif pending.stores_fingerprint:
            fingerprints.insert_fingerprint(connection, keyring, speaker, pending.fingerprint)
            if len(pending.checked_fingerprint_ids) + len(newer) >= fingerprints.MAX_RECENT_FINGERPRINTS:
                fingerprints.prune_fingerprints(connection, speaker, was_enrolled=False)

    failures = speaker.failures  # a search is not an attempt, and an unscored verdict keeps the reserved one
    if verification.kind is not Kind.SEARCH and decision.score is not None:
        failures = lockout.count_attempt(other_failures, decision.reason)
    accepted_at, now = speaker.accepted_at, utc_now()
    if decision.verdict is Verdict.ACCEPT and (accepted_at is None or now - accepted_at > ACCEPTED_AT_RESOLUTION):
        accepted_at = now
    if (failures, accepted_at) != (speaker.failures, speaker.accepted_at):
        speakers.update_state(connection, speaker, failures=failures, accepted_at=accepted_at)

    attempts_remaining = lockout.count_remaining_attempts(failures)
    verification = replace(verification, decision=decision, attempts_remaining=attempts_remaining)
    verifications.insert_verification(connection, speaker, verification, pending.retry_digest)
    return verification
