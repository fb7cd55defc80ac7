"""The audit log: every verification, without its audio."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select

from app.engine.frontend.quality import Quality
from app.engine.scoring.decision import Decision, Reason, Stage, Thresholds, Verdict, Votes
from app.storage.columns import generate_id, utc_now
from app.storage.database import extend_response_timeout
from app.storage.pagination import Page, PageRequest, fetch_page
from app.storage.queries import InQuery
from app.storage.repositories.speakers import SpeakerRecord
from app.storage.tables import speakers, verifications
from app.storage.time_ranges import build_range_conditions, delete_expired_rows


class Kind(StrEnum):
    UPLOAD = "upload"
    STREAM = "stream"
    SEARCH = "search"


@dataclass(frozen=True)
class Verification:
    kind: Kind
    speaker_id: str | None  # None once the speaker is erased, and for a search without a match
    key_id: str
    key_name: str
    reference: str | None
    model_id: str
    thresholds: Thresholds
    decision: Decision
    attempts_remaining: int | None = None  # None if lockout is off
    id: str = field(default_factory=generate_id)
    created_at: datetime = field(default_factory=utc_now)


@dataclass(frozen=True)
class VerificationFilter:
    speaker_id: str | None = None
    verdict: Verdict | None = None
    since: datetime | None = None
    until: datetime | None = None


_INSERT = verifications.insert()
_SELECT_ENTRIES = select(verifications, speakers.c.id.label("speaker_id")).outerjoin_from(verifications, speakers)
_SELECT_BY_DIGESTS = InQuery(
    _SELECT_ENTRIES.where(verifications.c.created_at >= bindparam("since")), verifications.c.request_digest
)


def insert_verification(
    connection: Connection, speaker: SpeakerRecord | None, verification: Verification, retry_digest: bytes | None
) -> None:
    decision = verification.decision
    row = {
        "id": verification.id,
        "speaker_uid": speaker and speaker.uid,
        "created_at": verification.created_at,
        "kind": verification.kind,
        "key_id": verification.key_id,
        "key_name": verification.key_name,
        "model_id": verification.model_id,
        "reference": verification.reference,
        "request_digest": retry_digest,
        "verdict": decision.verdict,
        "reason": decision.reason,
        "detail": decision.detail,
        "attempts_remaining": verification.attempts_remaining,
        "score": decision.score,
        "stage": decision.stage,
        "accept_threshold": verification.thresholds.accept,
        "reject_threshold": verification.thresholds.reject,
        "accepted_frames": decision.votes and decision.votes.accepted,
        "rejected_frames": decision.votes and decision.votes.rejected,
        "mean_ratio": decision.mean_ratio,
        "speech_seconds": decision.speech_seconds,
        "snr_db": decision.quality.snr_db,
        "bandwidth_hz": decision.quality.bandwidth_hz,
        "clipped_fraction": decision.quality.clipped_fraction,
    }
    connection.execute(_INSERT, row)


def find_verification(connection: Connection, verification_id: str) -> Verification | None:
    row = connection.execute(_SELECT_ENTRIES.where(verifications.c.id == verification_id)).first()
    return None if row is None else _to_verification(row)


def find_by_retry_digests(
    connection: Connection, digests: Collection[bytes], since: datetime
) -> dict[bytes, Verification]:
    rows = _SELECT_BY_DIGESTS.fetch_rows(connection, digests, since=since)
    return {row.request_digest: _to_verification(row) for row in rows}


def list_verifications(connection: Connection, filters: VerificationFilter, request: PageRequest) -> Page[Verification]:
    extend_response_timeout(connection)
    query = _SELECT_ENTRIES
    if filters.speaker_id is not None:
        query = query.where(speakers.c.id == filters.speaker_id)
    if filters.verdict is not None:
        query = query.where(verifications.c.verdict == filters.verdict)
    query = query.where(*build_range_conditions(verifications, filters.since, filters.until))
    return fetch_page(connection, query, verifications.c.id, request, _to_verification, descending=True)


def anonymize_verifications(connection: Connection, speaker: SpeakerRecord) -> None:
    """Keep the verdicts, and clear all that identifies the speaker, including `reference`, which may name them."""
    extend_response_timeout(connection)
    connection.execute(
        verifications.update()
        .where(verifications.c.speaker_uid == speaker.uid)
        .values(speaker_uid=None, reference=None, request_digest=None)
    )


def delete_verifications(connection: Connection, before: datetime, limit: int) -> int:
    return delete_expired_rows(connection, verifications, before, limit)


def _to_verification(row: Row[Any]) -> Verification:
    decision = Decision(
        verdict=Verdict(row.verdict),
        reason=Reason(row.reason),
        detail=row.detail,
        score=row.score,
        stage=row.stage and Stage(row.stage),
        votes=None if row.accepted_frames is None else Votes(row.accepted_frames, row.rejected_frames),
        mean_ratio=row.mean_ratio,
        speech_seconds=row.speech_seconds,
        quality=Quality(row.snr_db, row.bandwidth_hz, row.clipped_fraction),
    )
    return Verification(
        kind=Kind(row.kind),
        speaker_id=row.speaker_id,
        key_id=row.key_id,
        key_name=row.key_name,
        reference=row.reference,
        model_id=row.model_id,
        thresholds=Thresholds(row.accept_threshold, row.reject_threshold),
        decision=decision,
        attempts_remaining=row.attempts_remaining,
        id=row.id,
        created_at=row.created_at,
    )
