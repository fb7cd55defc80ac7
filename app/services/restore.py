"""Restore a backup without undoing the erasures, opt-outs and revocations that were made after it."""

from contextlib import closing, suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sqlalchemy import Connection

from app.errors import RestoreError, SpeakerNotFoundError
from app.services.api_keys import delete_key
from app.services.erasures import delete_speaker
from app.services.receipts import Receipts, compute_erasure_receipt, compute_id_digest
from app.services.runtime import Runtime
from app.services.startup import load_encryption_keys
from app.settings import Settings
from app.storage import migrations
from app.storage.backups import load_backup
from app.storage.database import Database
from app.storage.encryption import Keyring
from app.storage.pagination import iterate_items
from app.storage.repositories import api_keys, encryption_keys, erasures, events, history, opt_outs, speakers
from app.storage.repositories.api_keys import ApiKey
from app.storage.repositories.events import COMMAND_LINE, EventType
from app.storage.repositories.history import History


@dataclass(frozen=True)
class AppliedReceipts:
    speaker_count: int  # before the erasures
    erased_count: int
    opt_out_count: int  # in force afterward
    revoked_keys: list[ApiKey]


@dataclass(frozen=True)
class RestoreResult:
    used_replaced_database: bool
    applied: AppliedReceipts


def restore_database(settings: Settings, file: Path, receipts: Receipts, *, allow_no_history: bool) -> RestoreResult:
    """Replace the database in one transaction, so that a failure changes nothing and no erased speaker is visible."""
    with closing(Database(settings.database)) as database:
        with database.begin_exclusive() as connection:
            migrations.upgrade_database(connection)
            replaced = history.read_history(connection)
            load_backup(connection, file)
            if not encryption_keys.has_keys(connection):
                raise RestoreError(f"{file} holds a database that was never set up. Use another backup.")
            hmac_key = encryption_keys.decrypt_hmac_key(connection, Keyring(load_encryption_keys(connection, settings)))
            if is_same_database := not replaced.random_ids.isdisjoint(history.list_random_ids(connection)):
                history.merge_logs(connection, replaced)
                history.merge_revoked_digests(connection, replaced)
                receipts = _add_history(connection, receipts, replaced)
            elif replaced.has_speakers or any(replaced.opt_outs.values()):
                raise RestoreError(
                    f"{file} is a backup of another database, and this one holds speakers or opt-outs. Nothing was "
                    "changed. Check VOXSEAL_DATA_DIR and VOXSEAL_DATABASE_URL, or restore into an empty database."
                )
            elif not receipts and not allow_no_history:
                raise RestoreError(
                    "There is no record of what happened after this backup: the database is empty or another one, and "
                    "no receipts were given. Erased speakers, opted-out ids and revoked keys would work again, so "
                    "nothing was changed. Give the servers' logs with --receipts, or accept that with --no-history."
                )
            applied = _apply_receipts(connection, hmac_key, receipts)
            events.insert_event(
                connection,
                EventType.DATABASE_RESTORED,
                COMMAND_LINE,
                used_replaced_database=is_same_database,
                has_history=is_same_database or bool(receipts),
            )
        database.scrub_deleted_rows()
    return RestoreResult(is_same_database, applied)


def apply_receipts(runtime: Runtime, receipts: Receipts) -> AppliedReceipts:
    """For a database that was restored by other means, or without all receipts. Idempotent."""
    with runtime.database.begin_exclusive() as connection:
        applied = _apply_receipts(connection, runtime.hmac_key, receipts)
    runtime.database.scrub_deleted_rows()
    return applied


def _add_history(connection: Connection, receipts: Receipts, replaced: History) -> Receipts:
    """A revoked key has no row, so every restored key that the replaced database lacks counts as revoked."""
    receipts = deepcopy(receipts)
    receipts.erasures.update(row["receipt"] for row in replaced.erasure_rows)
    receipts.erased_id_digests.update(replaced.erased_id_digests)
    receipts.opt_outs.update({key: digest for key, digest in replaced.opt_outs.items() if digest})
    receipts.lifted_opt_out_ids.update(key for key, digest in replaced.opt_outs.items() if not digest)
    receipts.revoked_key_ids.update(history.find_missing_key_ids(connection, replaced))
    return receipts


def _apply_receipts(connection: Connection, hmac_key: bytes, receipts: Receipts) -> AppliedReceipts:
    for receipt in sorted(receipts.erasures):  # also those without a match, whose speakers an older backup may have
        erasures.insert_erasure(connection, receipt)
    for digest in receipts.erased_id_digests:
        erasures.insert_erased_id(connection, digest)
    _apply_opt_outs(connection, receipts)

    opted_out_digests = set(filter(None, opt_outs.list_opt_outs(connection).values()))
    records, erased_count = speakers.list_records(connection), 0
    for speaker in records:
        is_erased = compute_erasure_receipt(hmac_key, speaker) in receipts.erasures
        if is_erased or compute_id_digest(hmac_key, speaker.id) in opted_out_digests:
            with suppress(SpeakerNotFoundError):
                delete_speaker(connection, hmac_key, COMMAND_LINE, speakers.lock_same_row(connection, speaker))
                erased_count += 1

    revoked_keys = [key for key in _list_keys(connection) if key.id in receipts.revoked_key_ids]
    for key in revoked_keys:
        delete_key(connection, COMMAND_LINE, key)
    return AppliedReceipts(len(records), erased_count, len(opted_out_digests), revoked_keys)


def _apply_opt_outs(connection: Connection, receipts: Receipts) -> None:
    """Write an event for each opt-out that takes effect or ends, and none for a receipt that changes nothing."""
    digests = opt_outs.list_opt_outs(connection)
    for opt_out_id in sorted(receipts.lifted_opt_out_ids):
        opt_outs.lift_opt_out(connection, opt_out_id)
        if digests.get(opt_out_id):
            events.insert_event(connection, EventType.OPT_OUT_LIFTED, COMMAND_LINE, opt_out_id=opt_out_id)
    for opt_out_id in sorted(receipts.opt_outs.keys() - digests.keys() - receipts.lifted_opt_out_ids):
        opt_outs.insert_opt_out(connection, opt_out_id, receipts.opt_outs[opt_out_id])
        events.insert_event(connection, EventType.SPEAKER_OPTED_OUT, COMMAND_LINE, opt_out_id=opt_out_id)


def _list_keys(connection: Connection) -> list[ApiKey]:
    return list(iterate_items(partial(api_keys.list_keys, connection)))
