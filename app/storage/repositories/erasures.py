"""Erasure receipts, and the HMACs of erased ids."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, select

from app.storage.columns import generate_id, utc_now
from app.storage.database import build_upsert
from app.storage.pagination import Page, PageRequest, fetch_page
from app.storage.tables import erased_ids, erasures


@dataclass(frozen=True)
class Erasure:
    receipt: str
    created_at: datetime


def insert_erasure(connection: Connection, receipt: str) -> None:
    """Idempotent."""
    row = {"id": generate_id(), "created_at": utc_now(), "receipt": receipt}
    connection.execute(build_upsert(connection, erasures).on_conflict_do_nothing(), row)


def list_erasures(connection: Connection, request: PageRequest) -> Page[Erasure]:
    return fetch_page(
        connection, select(erasures), erasures.c.id, request, lambda row: Erasure(row.receipt, row.created_at)
    )


def insert_erased_id(connection: Connection, digest: bytes) -> None:
    """Idempotent."""
    connection.execute(build_upsert(connection, erased_ids).on_conflict_do_nothing(), {"digest": digest})


def has_erased_id(connection: Connection, digest: bytes) -> bool:
    return connection.scalar(select(erased_ids.c.digest).where(erased_ids.c.digest == digest)) is not None


def delete_erased_id(connection: Connection, digest: bytes) -> None:
    connection.execute(erased_ids.delete().where(erased_ids.c.digest == digest))
