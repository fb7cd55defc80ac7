"""Opt-out: erase a speaker, and refuse their id until an admin lifts it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from sqlalchemy import Connection

from app.errors import SpeakerNotFoundError, SpeakerOptedOutError
from app.services import erasures
from app.services.receipts import compute_id_digest, format_lift_receipt, format_opt_out_receipt
from app.services.runtime import Runtime
from app.storage.columns import generate_id
from app.storage.repositories import events, opt_outs, speakers
from app.storage.repositories.events import Actor, EventType

logger = logging.getLogger(__name__)


class OptOutReceipts(NamedTuple):
    opt_out: str
    erasure: str | None  # None if no speaker had the id


def opt_out_speaker(runtime: Runtime, actor: Actor, speaker_id: str) -> OptOutReceipts:
    """Idempotent."""
    digest, erasure_receipt = compute_id_digest(runtime.hmac_key, speaker_id), None
    with runtime.database.begin(speaker_id) as connection:
        opt_outs.lock_digest(connection, digest)
        with suppress(SpeakerNotFoundError):
            speaker = speakers.lock_row(connection, speaker_id)
            erasure_receipt = erasures.delete_speaker(connection, runtime.hmac_key, actor, speaker)
        opt_out_id = next(iter(opt_outs.find_opt_out_ids(connection, digest)), None)
        if opt_out_id is None:
            opt_outs.insert_opt_out(connection, opt_out_id := generate_id(), digest)
            events.insert_event(connection, EventType.SPEAKER_OPTED_OUT, actor, opt_out_id=opt_out_id)
        logger.info("Recorded an opt-out. Receipt: %s", receipt := format_opt_out_receipt(opt_out_id, digest))
        if erasure_receipt:
            erasures.log_erasure(runtime, speaker_id, erasure_receipt)
    if erasure_receipt:
        runtime.database.scrub_deleted_rows()
    return OptOutReceipts(receipt, erasure_receipt)


def lift_opt_out(runtime: Runtime, actor: Actor, speaker_id: str) -> None:
    """Idempotent."""
    digest = compute_id_digest(runtime.hmac_key, speaker_id)
    with runtime.database.begin(speaker_id) as connection:
        opt_outs.lock_digest(connection, digest)
        for opt_out_id in (lifted_ids := opt_outs.find_opt_out_ids(connection, digest)):
            opt_outs.lift_opt_out(connection, opt_out_id)
            events.insert_event(connection, EventType.OPT_OUT_LIFTED, actor, opt_out_id=opt_out_id)
    for opt_out_id in lifted_ids:  # after the commit, or a restore could apply a lift that was rolled back
        logger.info("Lifted an opt-out. Receipt: %s", format_lift_receipt(opt_out_id))


def require_not_opted_out(runtime: Runtime, connection: Connection, speaker_id: str) -> None:
    if opt_outs.find_opt_out_ids(connection, compute_id_digest(runtime.hmac_key, speaker_id)):
        raise SpeakerOptedOutError(
            "This speaker has opted out of voice verification. Use another method; only an admin can lift the opt-out."
        )


@contextmanager
def detect_opt_out(runtime: Runtime, speaker_id: str) -> Iterator[None]:
    """Report a missing speaker as opted out if they are. An existing speaker never is, and so costs no query."""
    try:
        yield
    except SpeakerNotFoundError:
        with runtime.database.connect() as connection:
            require_not_opted_out(runtime, connection, speaker_id)
        raise
