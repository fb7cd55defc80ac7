"""What a restore reads from the database that it replaces, and writes into the restored one."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, select

from app.storage.database import build_upsert
from app.storage.repositories.api_keys import insert_revoked_digest
from app.storage.repositories.opt_outs import list_opt_outs
from app.storage.tables import api_keys, erased_ids, erasures, events, metadata, models, revoked_secrets, speakers


@dataclass(frozen=True)
class History:
    random_ids: set[str]
    has_speakers: bool
    key_digests: set[bytes]
    revoked_digests: set[bytes]
    erased_id_digests: set[bytes]
    opt_outs: dict[str, bytes | None]
    erasure_rows: list[dict[str, Any]]
    event_rows: list[dict[str, Any]]


def read_history(connection: Connection) -> History:
    """Lock all tables first, so that a server that still runs cannot commit an erasure that this misses."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"LOCK TABLE {', '.join(metadata.tables)}")
    return History(
        random_ids=list_random_ids(connection),
        has_speakers=connection.scalar(select(speakers.c.uid).limit(1)) is not None,
        key_digests=set(connection.scalars(select(api_keys.c.digest))),
        revoked_digests=set(connection.scalars(select(revoked_secrets.c.digest))),
        erased_id_digests=set(connection.scalars(select(erased_ids.c.digest))),
        opt_outs=list_opt_outs(connection),
        erasure_rows=[dict(row) for row in connection.execute(select(erasures)).mappings()],
        event_rows=[dict(row) for row in connection.execute(select(events)).mappings()],
    )


def list_random_ids(connection: Connection) -> set[str]:
    """Two databases share one of these only if they are versions of the same database."""
    columns = models.c.uid, api_keys.c.id, speakers.c.uid, erasures.c.id, events.c.id
    return {value for column in columns for value in connection.scalars(select(column))}


def find_missing_key_ids(connection: Connection, history: History) -> set[str]:
    """Return the keys that `history` lacks. Compare digests, since a reinstalled built-in key has a new id."""
    rows = connection.execute(select(api_keys.c.id, api_keys.c.digest))
    return {row.id for row in rows if row.digest not in history.key_digests}


def merge_revoked_digests(connection: Connection, history: History) -> None:
    for digest in history.revoked_digests:
        insert_revoked_digest(connection, digest)


def merge_logs(connection: Connection, history: History) -> None:
    """Add the missing erasures and events. An event is anonymized if its speaker is not in this database."""
    uids = set(connection.scalars(select(speakers.c.uid)))
    event_rows = [row if row["speaker_uid"] in uids else {**row, "speaker_uid": None} for row in history.event_rows]
    for table, rows in (erasures, history.erasure_rows), (events, event_rows):
        if rows:
            connection.execute(build_upsert(connection, table).on_conflict_do_nothing(), rows)
