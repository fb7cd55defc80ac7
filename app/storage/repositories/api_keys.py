"""API keys. Only the hashes of their secrets are stored."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import Connection, Row, func, select

from app.storage.columns import generate_id, utc_now
from app.storage.database import build_upsert
from app.storage.pagination import Page, PageRequest, fetch_page
from app.storage.queries import InQuery
from app.storage.repositories.events import Actor, EventSource
from app.storage.tables import api_keys, revoked_secrets


class Role(StrEnum):
    """`enroller` includes `client`, and `admin` includes every role."""

    CLIENT = "client"
    ENROLLER = "enroller"
    SUPPORT = "support"
    ADMIN = "admin"

    def includes(self, other: Role) -> bool:
        return self in (other, Role.ADMIN) or (self, other) == (Role.ENROLLER, Role.CLIENT)


@dataclass(frozen=True)
class ApiKey:
    name: str
    role: Role
    evidence: bool
    built_in: bool = False
    id: str = field(default_factory=generate_id)
    created_at: datetime = field(default_factory=utc_now)
    expires_at: datetime | None = None
    last_used_at: datetime | None = None
    false_accept_rate: float | None = None

    @property
    def actor(self) -> Actor:
        return Actor(EventSource.API, self.id, self.name)

    @property
    def is_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= utc_now()


_SELECT_BY_DIGESTS = InQuery(select(api_keys), api_keys.c.digest)


def insert_key(connection: Connection, key: ApiKey, secret: str) -> None:
    connection.execute(api_keys.insert(), {**vars(key), "digest": _hash_secret(secret)})


def find_keys_by_secrets(connection: Connection, secrets: Sequence[str]) -> list[ApiKey | None]:
    digests = list(map(_hash_secret, secrets))
    keys = {row.digest: _to_key(row) for row in _SELECT_BY_DIGESTS.fetch_rows(connection, set(digests))}
    return list(map(keys.get, digests))


def find_key(connection: Connection, key_id: str) -> ApiKey | None:
    row = connection.execute(select(api_keys).where(api_keys.c.id == key_id)).first()
    return None if row is None else _to_key(row)


def list_keys(connection: Connection, request: PageRequest) -> Page[ApiKey]:
    return fetch_page(connection, select(api_keys), api_keys.c.id, request, _to_key)


def find_built_in_key(connection: Connection) -> ApiKey | None:
    row = connection.execute(select(api_keys).where(api_keys.c.built_in)).first()
    return None if row is None else _to_key(row)


def update_last_use(connection: Connection, key_id: str, used_at: datetime) -> None:
    is_later = func.coalesce(api_keys.c.last_used_at < used_at, True)
    connection.execute(api_keys.update().where(api_keys.c.id == key_id, is_later).values(last_used_at=used_at))


def delete_key(connection: Connection, key_id: str) -> bool:
    """Record the key's secret as revoked. Return whether the key existed."""
    digest = connection.scalar(api_keys.delete().where(api_keys.c.id == key_id).returning(api_keys.c.digest))
    if digest is not None:
        insert_revoked_digest(connection, digest)
    return digest is not None


def insert_revoked_digest(connection: Connection, digest: bytes) -> None:
    """Idempotent."""
    connection.execute(build_upsert(connection, revoked_secrets).on_conflict_do_nothing(), {"digest": digest})


def is_secret_revoked(connection: Connection, secret: str) -> bool:
    query = select(revoked_secrets).where(revoked_secrets.c.digest == _hash_secret(secret))
    return connection.scalar(query) is not None


def _hash_secret(secret: str) -> bytes:
    # Secrets are long and random, so a slow password hash would add latency and no security.
    return hashlib.sha256(secret.encode()).digest()


def _to_key(row: Row[Any]) -> ApiKey:
    return ApiKey(
        name=row.name,
        role=Role(row.role),
        evidence=row.evidence,
        built_in=row.built_in,
        id=row.id,
        created_at=row.created_at,
        expires_at=row.expires_at,
        last_used_at=row.last_used_at,
        false_accept_rate=row.false_accept_rate,
    )
