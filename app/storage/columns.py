"""Ids and timestamps that behave the same on SQLite and PostgreSQL."""

import secrets
import time
from datetime import UTC, datetime

from sqlalchemy import DateTime, Dialect, TypeDecorator

ID_LENGTH = 32


def generate_id() -> str:
    """Return a unique id that sorts by creation time, and so also serves as a pagination cursor."""
    return f"{time.time_ns():016x}{secrets.token_hex(8)}"


def compute_id_prefix(timestamp: datetime, offset_seconds: float) -> str:
    """Return the time prefix of the ids generated `offset_seconds` after `timestamp`."""
    return f"{min(max(0, round((timestamp.timestamp() + offset_seconds) * 1e9)), 2**64 - 1):016x}"


def utc_now() -> datetime:
    return datetime.now(UTC)


class UtcDateTime(TypeDecorator[datetime]):
    """SQLite drops time zones, and PostgreSQL returns the session's."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)
