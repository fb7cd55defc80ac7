"""The event log: who changed what. An event is inserted in the transaction of its change."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import Connection, Row, select

from app.storage.columns import generate_id, utc_now
from app.storage.database import extend_response_timeout
from app.storage.pagination import Page, PageRequest, fetch_page
from app.storage.repositories.speakers import SpeakerRecord
from app.storage.tables import events, speakers
from app.storage.time_ranges import build_range_conditions, delete_expired_rows


class EventType(StrEnum):
    SPEAKER_ENROLLED = "speaker.enrolled"
    SPEAKER_REPLACED = "speaker.replaced"
    SPEAKER_UPDATED = "speaker.updated"
    SPEAKER_UNLOCKED = "speaker.unlocked"
    SPEAKER_EXPORTED = "speaker.exported"
    SPEAKER_ERASED = "speaker.erased"
    SPEAKER_OPTED_OUT = "speaker.opted_out"
    OPT_OUT_LIFTED = "speaker.opt_out_lifted"
    ENROLLMENT_DELETED = "enrollment.deleted"
    STREAM_ABORTED = "stream.aborted"
    KEY_CREATED = "key.created"
    KEY_REVOKED = "key.revoked"
    MODEL_ADDED = "model.added"
    MODEL_ACTIVATED = "model.activated"
    MODEL_DELETED = "model.deleted"
    ENCRYPTION_KEY_ROTATED = "encryption_key.rotated"
    DATABASE_RESTORED = "database.restored"


class EventSource(StrEnum):
    API = "api"
    COMMAND_LINE = "command_line"
    RETENTION = "retention"


@dataclass(frozen=True)
class Actor:
    """Who makes a change. Only `EventSource.API` has a key."""

    source: EventSource
    key_id: str | None = None
    key_name: str | None = None


COMMAND_LINE, RETENTION = Actor(EventSource.COMMAND_LINE), Actor(EventSource.RETENTION)


@dataclass(frozen=True)
class Event:
    id: str
    type: EventType
    speaker_id: str | None
    source: EventSource
    key_id: str | None
    key_name: str | None
    details: dict[str, Any]
    created_at: datetime


@dataclass(frozen=True)
class EventFilter:
    speaker_id: str | None = None
    type: EventType | None = None
    since: datetime | None = None
    until: datetime | None = None


def insert_event(
    connection: Connection, event_type: EventType, actor: Actor, speaker: SpeakerRecord | None = None, **details: object
) -> None:
    """The caller holds the row lock of `speaker`. `details` must not hold personal data."""
    row = {"id": generate_id(), "created_at": utc_now(), "type": event_type, "speaker_uid": speaker and speaker.uid}
    connection.execute(events.insert(), {**row, **vars(actor), "details": details})


def list_events(connection: Connection, filters: EventFilter, request: PageRequest) -> Page[Event]:
    extend_response_timeout(connection)
    query = select(events, speakers.c.id.label("speaker_id")).outerjoin_from(events, speakers)
    if filters.speaker_id is not None:
        query = query.where(speakers.c.id == filters.speaker_id)
    if filters.type is not None:
        query = query.where(events.c.type == filters.type)
    query = query.where(*build_range_conditions(events, filters.since, filters.until))
    return fetch_page(connection, query, events.c.id, request, _to_event, descending=True)


def anonymize_events(connection: Connection, speaker: SpeakerRecord) -> None:
    extend_response_timeout(connection)
    connection.execute(events.update().where(events.c.speaker_uid == speaker.uid).values(speaker_uid=None))


def delete_events(connection: Connection, before: datetime, limit: int) -> int:
    return delete_expired_rows(connection, events, before, limit)


def _to_event(row: Row[Any]) -> Event:
    return Event(
        id=row.id,
        type=EventType(row.type),
        speaker_id=row.speaker_id,
        source=EventSource(row.source),
        key_id=row.key_id,
        key_name=row.key_name,
        details=row.details,
        created_at=row.created_at,
    )
