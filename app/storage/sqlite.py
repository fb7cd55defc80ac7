"""SQLite's connection settings, and the removal of deleted rows from its files."""

import sqlite3
import time
from pathlib import Path
from typing import cast

from sqlalchemy import Connection

# `PRAGMA user_version` records whether the pages of `speakers` may hold deleted rows. It is transactional, and it
# is 0 in a database that has never set it.
SPEAKERS_DIRTY, SPEAKERS_CLEAN = 0, 1
BUSY_TIMEOUT_SECONDS = 10  # outside of `begin_immediate`


def create_private_file(path: Path) -> None:
    """SQLite would make it world-readable. Its WAL and index files inherit the mode."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(mode=0o600)


def configure_connection(connection: sqlite3.Connection) -> None:
    _set_busy_timeout(connection, BUSY_TIMEOUT_SECONDS)
    _enable_wal(connection, BUSY_TIMEOUT_SECONDS)
    for pragma in ("synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def begin_immediate(connection: Connection, timeout_seconds: float) -> None:
    driver_connection = cast(sqlite3.Connection, connection.connection.driver_connection)
    _set_busy_timeout(driver_connection, timeout_seconds)
    try:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    finally:
        if not connection.invalidated:
            _set_busy_timeout(driver_connection, BUSY_TIMEOUT_SECONDS)


def mark_speakers_for_rewrite(connection: Connection) -> None:
    """Call in the transaction that deletes a speaker, so that a crash cannot skip the rewrite."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(f"PRAGMA user_version={SPEAKERS_DIRTY}")


def rewrite_speakers_if_marked(connection: Connection) -> None:
    """Free and zero the table's pages: `secure_delete` misses the copies left by rows that moved between pages."""
    if connection.exec_driver_sql("PRAGMA user_version").scalar() == SPEAKERS_CLEAN:
        return
    try:
        for statement in (
            "PRAGMA foreign_keys=OFF",  # or the deletion would cascade
            "PRAGMA temp_store=MEMORY",
            "BEGIN IMMEDIATE",
            "CREATE TEMP TABLE speakers_copy AS SELECT * FROM speakers",
            "DELETE FROM speakers",
            "INSERT INTO speakers SELECT * FROM speakers_copy",
            f"PRAGMA user_version={SPEAKERS_CLEAN}",
            "COMMIT",
        ):
            connection.exec_driver_sql(statement)
    finally:
        connection.invalidate()  # it must not return to the pool without foreign keys


def truncate_wal(connection: Connection) -> bool:
    """Return whether it succeeded. The timeout is short: a checkpoint blocks writers while it waits for readers."""
    connection.exec_driver_sql("PRAGMA busy_timeout=250")
    try:
        return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
    finally:
        connection.invalidate()


def _set_busy_timeout(connection: sqlite3.Connection, timeout_seconds: float) -> None:
    connection.execute(f"PRAGMA busy_timeout={round(1000 * timeout_seconds)}")


def _enable_wal(connection: sqlite3.Connection, timeout_seconds: float) -> None:
    # When two connections switch a new or restored file at once, SQLite fails one of them without waiting.
    deadline = time.monotonic() + timeout_seconds
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
