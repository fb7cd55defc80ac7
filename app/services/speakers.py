"""Read, update and unlock speakers."""

from collections.abc import Mapping
from typing import Any

from app.services.consent import require_reference
from app.services.runtime import Runtime
from app.storage.pagination import Page, PageRequest
from app.storage.repositories import events, speakers
from app.storage.repositories.events import Actor, EventType
from app.storage.repositories.speakers import Speaker


def get_speaker(runtime: Runtime, speaker_id: str) -> Speaker:
    with runtime.database.connect() as connection:
        return runtime.lockout.annotate_speaker(speakers.get_speaker(connection, speaker_id))


def list_speakers(runtime: Runtime, request: PageRequest, *, left_behind: bool = False) -> Page[Speaker]:
    with runtime.database.connect() as connection:
        page = speakers.list_speakers(connection, request, left_behind=left_behind)
    return Page(list(map(runtime.lockout.annotate_speaker, page.items)), page.next_cursor)


def update_speaker(runtime: Runtime, actor: Actor, speaker_id: str, changes: Mapping[str, Any]) -> Speaker:
    if "consent_reference" in changes:
        require_reference(runtime, changes["consent_reference"])
    with runtime.database.begin(speaker_id) as connection:
        speakers.update_speaker(connection, speaker := speakers.lock_row(connection, speaker_id), changes)
        events.insert_event(connection, EventType.SPEAKER_UPDATED, actor, speaker, fields=sorted(changes))
        return runtime.lockout.annotate_speaker(speakers.get_speaker(connection, speaker_id))


def unlock_speaker(runtime: Runtime, actor: Actor, speaker_id: str) -> Speaker:
    """End a lockout by clearing all failures, including those that count toward the daily limit."""
    with runtime.database.begin(speaker_id) as connection:
        speakers.update_state(connection, speaker := speakers.lock_row(connection, speaker_id), failures=[])
        events.insert_event(connection, EventType.SPEAKER_UNLOCKED, actor, speaker)
        return speakers.get_speaker(connection, speaker_id)
