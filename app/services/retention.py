"""Delete the speakers, audit entries and events whose retention period has expired."""

from datetime import timedelta
from itertools import takewhile
from threading import Event

from app.services import erasures
from app.services.runtime import Runtime
from app.services.verification_commits import ACCEPTED_AT_RESOLUTION
from app.storage.columns import utc_now
from app.storage.repositories import events, speakers, verifications

BATCH_SIZE = 1000  # rows per transaction, which bounds how long verifications wait


def enforce_retention(runtime: Runtime, stop: Event) -> None:
    if days := runtime.settings.speaker_retention_days:
        cutoff = utc_now() - timedelta(days) - ACCEPTED_AT_RESOLUTION
        with runtime.database.connect() as connection:
            idle_speakers = speakers.list_records(connection, idle_since=cutoff)
        erasures.erase_idle_speakers(runtime, takewhile(lambda _: not stop.is_set(), idle_speakers), cutoff)
    if days := runtime.settings.audit_retention_days:
        cutoff = utc_now() - timedelta(days)
        for delete_batch in verifications.delete_verifications, events.delete_events:
            deleted_count = BATCH_SIZE
            while deleted_count == BATCH_SIZE and not stop.is_set():
                runtime.database.yield_write_lock()
                with runtime.database.begin() as connection:
                    deleted_count = delete_batch(connection, cutoff, BATCH_SIZE)
                if deleted_count:
                    runtime.database.needs_scrub = True
