"""Opt-outs. Each holds the HMAC of a speaker id, and never the id."""

from sqlalchemy import Connection, func, select

from app.storage.database import build_upsert
from app.storage.tables import opt_outs


def lock_digest(connection: Connection, digest: bytes) -> None:
    """Serialize the opt-outs and the enrollments of one id, which may have no row to lock."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(int.from_bytes(digest[:8], signed=True))))


def find_opt_out_ids(connection: Connection, digest: bytes) -> list[str]:
    """There are several only after a restore that lacked the receipt of a lift."""
    return list(connection.scalars(select(opt_outs.c.id).where(opt_outs.c.digest == digest).order_by(opt_outs.c.id)))


def list_opt_outs(connection: Connection) -> dict[str, bytes | None]:
    """Map each opt-out's id to its digest, which is None if it was lifted."""
    return {row.id: row.digest for row in connection.execute(select(opt_outs))}


def insert_opt_out(connection: Connection, opt_out_id: str, digest: bytes) -> None:
    """Idempotent. A lifted opt-out stays lifted."""
    row = {"id": opt_out_id, "digest": digest}
    connection.execute(build_upsert(connection, opt_outs).on_conflict_do_nothing(), row)


def lift_opt_out(connection: Connection, opt_out_id: str) -> None:
    """Also records the lift of an opt-out that this database has not seen."""
    upsert = build_upsert(connection, opt_outs).values(id=opt_out_id)
    connection.execute(upsert.on_conflict_do_update(index_elements=[opt_outs.c.id], set_={"digest": None}))
