"""Time ranges of the log tables. A row's id starts with its creation time, so the indexes on ids serve them too."""

from datetime import datetime

from sqlalchemy import ColumnElement, Connection, Table, select

from app.storage.columns import compute_id_prefix


def build_range_conditions(table: Table, since: datetime | None, until: datetime | None) -> list[ColumnElement[bool]]:
    """`since` is inclusive, and `until` is exclusive."""
    conditions = []
    if since is not None:
        conditions += [table.c.created_at >= since, table.c.id > compute_id_prefix(since, -1)]
    if until is not None:
        conditions += [table.c.created_at < until, table.c.id < compute_id_prefix(until, 1)]
    return conditions


def delete_expired_rows(connection: Connection, table: Table, before: datetime, limit: int) -> int:
    expired_ids = select(table.c.id).where(*build_range_conditions(table, None, before)).limit(limit)
    return connection.execute(table.delete().where(table.c.id.in_(expired_ids))).rowcount
