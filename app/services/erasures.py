"""Erase speakers, with receipts that erase them again after a restore."""

import logging
from collections.abc import Iterable
from datetime import datetime

from sqlalchemy import Connection

from app.errors import LockTimeoutError, SpeakerNotFoundError
from app.services.receipts import compute_erasure_receipt, compute_id_digest, format_erased_id_receipt
from app.services.runtime import Runtime
from app.storage.pagination import Page, PageRequest
from app.storage.repositories import erasures, events, speakers, verifications
from app.storage.repositories.erasures import Erasure
from app.storage.repositories.events import RETENTION, Actor, EventType
from app.storage.repositories.speakers import SpeakerRecord

logger = logging.getLogger(__name__)


def erase_speaker(runtime: Runtime, actor: Actor, speaker_id: str) -> str:
    """Return the receipt."""
    with runtime.database.begin(speaker_id) as connection:
        receipt = delete_speaker(connection, runtime.hmac_key, actor, speakers.lock_row(connection, speaker_id))
        log_erasure(runtime, speaker_id, receipt)
    runtime.database.scrub_deleted_rows()
    return receipt


def erase_idle_speakers(runtime: Runtime, records: Iterable[SpeakerRecord], idle_since: datetime) -> int:
    """Erase each in its own transaction, and return how many were erased. A locked row fails the call last."""
    erased_count, lock_error = 0, None
    try:
        for speaker in records:
            runtime.database.yield_write_lock()
            try:
                with runtime.database.begin(speaker.id) as connection:
                    speakers.lock_same_row(connection, speaker)
                    if not speakers.is_idle(connection, speaker, idle_since):
                        continue
                    receipt = delete_speaker(connection, runtime.hmac_key, RETENTION, speaker)
                    log_erasure(runtime, speaker.id, receipt)
                erased_count += 1
            except SpeakerNotFoundError:
                pass
            except LockTimeoutError as error:
                lock_error = error
    finally:
        if erased_count:
            runtime.database.scrub_deleted_rows()
    if lock_error:
        raise lock_error
    return erased_count


def list_erasures(runtime: Runtime, request: PageRequest) -> Page[Erasure]:
    with runtime.database.connect() as connection:
        return erasures.list_erasures(connection, request)


def delete_speaker(connection: Connection, hmac_key: bytes, actor: Actor, speaker: SpeakerRecord) -> str:
    """Erase a speaker whose row is locked, and return the receipt. Log it before the commit, and scrub after."""
    receipt = compute_erasure_receipt(hmac_key, speaker)
    verifications.anonymize_verifications(connection, speaker)
    events.anonymize_events(connection, speaker)
    speakers.delete_speaker(connection, speaker)
    erasures.insert_erasure(connection, receipt)
    erasures.insert_erased_id(connection, compute_id_digest(hmac_key, speaker.id))
    events.insert_event(connection, EventType.SPEAKER_ERASED, actor, receipt=receipt)
    return receipt


def log_erasure(runtime: Runtime, speaker_id: str, receipt: str) -> None:
    id_receipt = format_erased_id_receipt(compute_id_digest(runtime.hmac_key, speaker_id))
    logger.info("Erased a speaker (%s). Receipt: %s", id_receipt, receipt)
