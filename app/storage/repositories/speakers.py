"""Speakers. Every transaction that writes a speaker's data locks the speaker's row first."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, bindparam, func, select

from app.engine.enrollment import MIN_SPEECH_SECONDS
from app.errors import SpeakerNotFoundError
from app.storage.columns import generate_id, utc_now
from app.storage.database import build_upsert
from app.storage.locks import release_worker_slot
from app.storage.pagination import Page, PageRequest, fetch_page
from app.storage.queries import InQuery
from app.storage.repositories.models import ACTIVE_MODEL_ID
from app.storage.sqlite import mark_speakers_for_rewrite
from app.storage.tables import models, speakers, voiceprints

NOT_FOUND_MESSAGE = "No speaker has this id. Check it (ids are case-sensitive), or enroll the speaker."


class Obstacle(StrEnum):  # the values of `left_behind`; generated clients have this class name
    """Why a voiceprint can't be rebuilt under the active model."""

    AUDIO_NOT_KEPT = "audio_not_kept"
    AUDIO_REFUSED = "audio_refused"
    NOT_ENOUGH_SPEECH = "not_enough_speech"
    REBUILD_FAILED = "rebuild_failed"


class Failure(NamedTuple):
    """A failed attempt, for lockout. Stored as a JSON array, so the order of the fields is part of the format."""

    time: float  # Unix timestamp
    weight: float
    is_consecutive: bool = True  # no verification was accepted since


@dataclass(frozen=True)
class Speaker:
    id: str
    model: str
    speech_seconds: float
    left_behind: Obstacle | None
    consent_reference: str | None
    metadata: dict[str, Any]
    created_at: datetime
    updated_at: datetime
    failures: Sequence[Failure]
    locked_until: datetime | None = None  # set by `LockoutPolicy.annotate_speaker`

    @property
    def remaining_speech_seconds(self) -> float:
        return compute_missing_speech_seconds(self.speech_seconds)

    @property
    def status(self) -> Literal["enrolling", "enrolled"]:
        return "enrolling" if self.remaining_speech_seconds else "enrolled"


@dataclass(frozen=True)
class SpeakerRecord:
    """A speaker's identity and lockout state. Foreign keys use `uid`; encryption contexts use `id`."""

    uid: str
    id: str
    failures: Sequence[Failure] = field(default=(), compare=False)
    accepted_at: datetime | None = field(default=None, compare=False)


_all_voiceprints = voiceprints.alias()
# A speaker is verified by the most recently activated model for which they have a voiceprint.
SPEAKER_MODEL_ID = (
    select(_all_voiceprints.c.model_id)
    .join_from(_all_voiceprints, models)
    .where(_all_voiceprints.c.speaker_uid == speakers.c.uid)
    .order_by(models.c.activation.desc())
    .limit(1)
    .correlate(speakers)
    .scalar_subquery()
)
SPEAKERS_WITH_VOICEPRINT = speakers.outerjoin(
    voiceprints, (voiceprints.c.speaker_uid == speakers.c.uid) & (voiceprints.c.model_id == SPEAKER_MODEL_ID)
)
RECORD_COLUMNS = speakers.c.uid, speakers.c.id, speakers.c.failures, speakers.c.accepted_at

_LOCK = select(*RECORD_COLUMNS).where(speakers.c.id == bindparam("id")).with_for_update()
_LOCK_IF_FREE = _LOCK.with_for_update(skip_locked=True)
_TRY_LOCK = InQuery(select(*RECORD_COLUMNS).with_for_update(skip_locked=True), speakers.c.uid)
_UPDATE = speakers.update().where(speakers.c.uid == bindparam("speaker_uid"))
_SELECT_SPEAKERS = select(
    speakers, voiceprints.c.speech_seconds, func.coalesce(voiceprints.c.model_id, ACTIVE_MODEL_ID).label("model_id")
).select_from(SPEAKERS_WITH_VOICEPRINT)


def compute_missing_speech_seconds(speech_seconds: float) -> float:
    return max(0.0, round(MIN_SPEECH_SECONDS - speech_seconds, 2))


def get_speaker(connection: Connection, speaker_id: str) -> Speaker:
    row = connection.execute(_SELECT_SPEAKERS.where(speakers.c.id == speaker_id)).first()
    if row is None:
        raise SpeakerNotFoundError(NOT_FOUND_MESSAGE)
    return _to_speaker(row)


def list_speakers(connection: Connection, request: PageRequest, *, left_behind: bool = False) -> Page[Speaker]:
    query = _SELECT_SPEAKERS.where(speakers.c.left_behind.is_not(None)) if left_behind else _SELECT_SPEAKERS
    return fetch_page(connection, query, speakers.c.uid, request, _to_speaker)


def list_records(connection: Connection, idle_since: datetime | None = None) -> list[SpeakerRecord]:
    """Return identities only, without the lockout state."""
    query = select(speakers.c.uid, speakers.c.id).order_by(speakers.c.uid)
    if idle_since is not None:
        query = query.where(_build_idle_condition(idle_since))
    return [SpeakerRecord(row.uid, row.id) for row in connection.execute(query)]


def has_consent(connection: Connection, speaker_id: str) -> bool:
    return connection.scalar(select(speakers.c.consent_reference).where(speakers.c.id == speaker_id)) is not None


def get_failures(connection: Connection, speaker_id: str) -> Sequence[Failure]:
    row = connection.execute(select(*RECORD_COLUMNS).where(speakers.c.id == speaker_id)).first()
    return () if row is None else to_record(row).failures


def is_idle(connection: Connection, speaker: SpeakerRecord, since: datetime) -> bool:
    query = select(speakers.c.uid).where(speakers.c.uid == speaker.uid, _build_idle_condition(since))
    return connection.scalar(query) is not None


def count_left_behind(connection: Connection) -> int:
    return connection.execute(select(func.count()).where(speakers.c.left_behind.is_not(None))).scalar_one()


def clear_left_behind(connection: Connection) -> None:
    connection.execute(speakers.update().where(speakers.c.left_behind.is_not(None)).values(left_behind=None))


def lock_row(connection: Connection, speaker_id: str) -> SpeakerRecord:
    """Lock the speaker's row until the transaction ends, and return its current state."""
    if (row := connection.execute(_LOCK_IF_FREE, {"id": speaker_id}).first()) is None:
        release_worker_slot()
        row = connection.execute(_LOCK, {"id": speaker_id}).first()
    if row is None:
        raise SpeakerNotFoundError(NOT_FOUND_MESSAGE)
    return to_record(row)


def lock_same_row(connection: Connection, speaker: SpeakerRecord) -> SpeakerRecord:
    """Like `lock_row`, but also raise if `speaker` was erased and the id was enrolled again."""
    if (current := lock_row(connection, speaker.id)) != speaker:
        raise SpeakerNotFoundError(NOT_FOUND_MESSAGE)
    return current


def try_lock_rows(connection: Connection, records: Collection[SpeakerRecord]) -> list[SpeakerRecord]:
    """Like `lock_same_row`, but skip the speakers that are erased, or locked by another transaction."""
    return [to_record(row) for row in _TRY_LOCK.fetch_rows(connection, [record.uid for record in records])]


def lock_or_create_row(connection: Connection, speaker_id: str) -> SpeakerRecord:
    release_worker_slot()  # an upsert cannot skip a locked row
    now = utc_now()
    row = connection.execute(
        build_upsert(connection, speakers)
        .values(uid=generate_id(), id=speaker_id, created_at=now, updated_at=now, failures=[], metadata={})
        .on_conflict_do_update(index_elements=[speakers.c.id], set_={"updated_at": now})
        .returning(*RECORD_COLUMNS)
    ).one()
    return to_record(row)


def update_speaker(connection: Connection, speaker: SpeakerRecord, changes: Mapping[str, object]) -> None:
    update_state(connection, speaker, **changes, updated_at=utc_now())


def update_state(connection: Connection, speaker: SpeakerRecord, **values: object) -> None:
    """Set internal columns without touching `updated_at`, on which retention depends."""
    connection.execute(_UPDATE, {"speaker_uid": speaker.uid, **values})


def delete_speaker(connection: Connection, speaker: SpeakerRecord) -> None:
    """Cascades to enrollments, statistics, voiceprints and fingerprints."""
    connection.execute(speakers.delete().where(speakers.c.uid == speaker.uid))
    mark_speakers_for_rewrite(connection)


def to_record(row: Row[*tuple[Any, ...]]) -> SpeakerRecord:
    return SpeakerRecord(row.uid, row.id, [Failure(*failure) for failure in row.failures], row.accepted_at)


def _build_idle_condition(since: datetime) -> ColumnElement[bool]:
    return (speakers.c.updated_at < since) & (func.coalesce(speakers.c.accepted_at, speakers.c.updated_at) < since)


def _to_speaker(row: Row[Any]) -> Speaker:
    return Speaker(
        id=row.id,
        model=row.model_id,
        speech_seconds=row.speech_seconds or 0.0,
        left_behind=row.left_behind and Obstacle(row.left_behind),
        consent_reference=row.consent_reference,
        metadata=row.metadata,
        created_at=row.created_at,
        updated_at=row.updated_at,
        failures=to_record(row).failures,
    )
