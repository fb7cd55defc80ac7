"""The registrations of running workers. One expires unless its worker renews it."""

from datetime import timedelta

from sqlalchemy import Connection, func, select

from app.storage.columns import utc_now
from app.storage.database import build_upsert
from app.storage.tables import replicas

TTL_SECONDS = 60


def upsert_replica(connection: Connection, replica_id: str, false_accept_rate: float) -> None:
    """Also delete the expired registrations."""
    now = utc_now()
    values = {"false_accept_rate": false_accept_rate, "expires_at": now + timedelta(seconds=TTL_SECONDS)}
    upsert = build_upsert(connection, replicas).values(id=replica_id, **values)
    connection.execute(upsert.on_conflict_do_update(index_elements=[replicas.c.id], set_=values))
    expired_ids = select(replicas.c.id).where(replicas.c.expires_at < now).with_for_update(skip_locked=True)
    connection.execute(replicas.delete().where(replicas.c.id.in_(expired_ids)))


def delete_replica(connection: Connection, replica_id: str) -> None:
    connection.execute(replicas.delete().where(replicas.c.id == replica_id))


def find_lowest_false_accept_rate(connection: Connection) -> float | None:
    query = select(func.min(replicas.c.false_accept_rate)).where(replicas.c.expires_at >= utc_now())
    rate: float | None = connection.scalar(query)
    return rate
