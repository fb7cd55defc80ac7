"""Connections and transactions, and their differences between SQLite and PostgreSQL."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Table, create_engine, event, exc
from sqlalchemy.dialects.postgresql import Insert as PostgresqlInsert
from sqlalchemy.dialects.sqlite import Insert as SqliteInsert

from app.errors import DatabasePrivilegeError, LockTimeoutError, StorageUnavailableError
from app.storage import sqlite
from app.storage.circuit_breaker import CircuitBreaker
from app.storage.locks import LOCK_TIMEOUT_MESSAGE, LOCK_TIMEOUT_SECONDS, LockQueues
from app.storage.tables import metadata

POOL_TIMEOUT_SECONDS = 4
LONG_TIMEOUT_SECONDS = 60
CONFIGURATION_LOCK_ID = int.from_bytes(b"voxseal")
# READ COMMITTED, whatever the server's default: a read after acquiring a lock must see its last holder's writes.
# The idle timeout releases the locks of a replica that freezes or disappears inside a transaction.
# Settings and advisory locks end with the transaction, as a pooler in transaction mode requires.
POSTGRESQL_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10s'"
POSTGRESQL_BEGIN_SHARED = "{begin}; {set_lock_timeout}; SELECT pg_advisory_xact_lock_shared({lock_id})"
POSTGRESQL_BEGIN_EXCLUSIVE = (  # waits for another replica's migration, however long
    "{begin}; SET LOCAL idle_in_transaction_session_timeout = '2min'; SELECT pg_advisory_xact_lock({lock_id}); "
    "{set_lock_timeout}"
)
UNAVAILABLE_MESSAGE = "The database is unavailable; the log says why. Try again shortly."

logger = logging.getLogger(__name__)


class Database:
    def __init__(self, url: URL) -> None:
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self._engine = create_engine(
            url,
            isolation_level="AUTOCOMMIT",  # reads need no BEGIN, and transactions send their own
            hide_parameters=True,  # they would put speaker ids into logged errors
            pool_size=10,
            max_overflow=-1 if self.is_sqlite else 10,  # SQLite has no connection limit to protect
            pool_timeout=POOL_TIMEOUT_SECONDS,
            pool_use_lifo=True,
        )
        self._lock_queues = LockQueues(releases_worker_slot=not self.is_sqlite)  # SQLite's lock blocks every job
        self._breaker = CircuitBreaker(self._ping_server)
        self.needs_scrub = True  # the previous process may have died between a deletion and its scrub
        if self.is_sqlite:
            sqlite.create_private_file(Path(str(url.database)))
            event.listen(self._engine, "connect", lambda raw, _: sqlite.configure_connection(raw))
        else:
            from app.storage import postgresql  # psycopg is slow to import

            postgresql.configure_engine(self._engine)

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        """Open a connection in autocommit mode, for reads."""
        try:
            if not self._breaker.allow_request():
                raise StorageUnavailableError(UNAVAILABLE_MESSAGE)
            with self._engine.connect() as connection:
                yield connection
        except (exc.DBAPIError, exc.TimeoutError) as error:
            if (converted := _convert_error(error)) is None:
                raise
            if not self.is_sqlite:
                from psycopg.errors import ConnectionTimeout

                self._breaker.is_open |= isinstance(getattr(error, "orig", None), ConnectionTimeout)
            logger.error("Database error: %s", _redact_error(error))  # only logged: it names hosts and files
            raise converted from error

    def begin(self, speaker_id: str | None = None) -> AbstractContextManager[Connection]:
        """Open a write transaction. Pass `speaker_id` if it waits for that speaker's row."""
        return self._begin("{begin}; {set_lock_timeout}", speaker_id, LOCK_TIMEOUT_SECONDS)

    def begin_exclusive(self) -> AbstractContextManager[Connection]:
        """Also take the configuration lock exclusively, to change the schema, the active model or the keys."""
        timeout_seconds = LONG_TIMEOUT_SECONDS if self.is_sqlite else LOCK_TIMEOUT_SECONDS
        return self._begin(POSTGRESQL_BEGIN_EXCLUSIVE, None, timeout_seconds)

    def begin_shared(self, speaker_id: str | None = None) -> AbstractContextManager[Connection]:
        """Also share the configuration lock, so that the active model and the encryption key cannot change."""
        return self._begin(POSTGRESQL_BEGIN_SHARED, speaker_id, LOCK_TIMEOUT_SECONDS)

    def require_privileges(self) -> None:
        """Raise unless PostgreSQL's user can read and write the existing tables."""
        if not self.is_sqlite:
            from app.storage import postgresql

            with self.connect() as connection:
                postgresql.require_privileges(connection, metadata.tables)

    def yield_write_lock(self) -> None:
        """Pause between the transactions of a long job. Other processes poll for SQLite's lock, and would starve."""
        if self.is_sqlite:
            time.sleep(0.02)

    def scrub_deleted_rows(self) -> None:
        """Overwrite the remains of deleted rows in SQLite's files. `needs_scrub` stays set if that fails."""
        if not self.is_sqlite:
            return
        self.needs_scrub = True
        # The deletion itself has succeeded, so a failure is no error.
        with suppress(StorageUnavailableError), self._queue_for_lock(None, LOCK_TIMEOUT_SECONDS):
            with self.connect() as connection:
                sqlite.rewrite_speakers_if_marked(connection)
            with self.connect() as connection:
                self.needs_scrub = not sqlite.truncate_wal(connection)

    def vacuum(self) -> None:
        """Rewrite all tables without their deleted rows. This blocks writers, and on PostgreSQL readers too."""
        with self.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("VACUUM")
            else:
                from app.storage import postgresql

                extend_response_timeout(connection, math.inf)
                postgresql.rewrite_tables(connection, metadata.tables)
        self.scrub_deleted_rows()

    def copy_sqlite(self, empty_file: Path) -> None:
        """Write a consistent snapshot, without blocking writers."""
        with self.connect() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(empty_file),))

    def close(self) -> None:
        self._engine.dispose()

    def _ping_server(self) -> None:
        with self._engine.connect() as connection:
            connection.exec_driver_sql("SELECT 1")

    def _queue_for_lock(self, speaker_id: str | None, timeout_seconds: float) -> AbstractContextManager[float]:
        """All of SQLite's writers share one queue. They would otherwise poll for the database lock."""
        name = "database" if self.is_sqlite else speaker_id
        return nullcontext(timeout_seconds) if name is None else self._lock_queues.acquire(name, timeout_seconds)

    @contextmanager
    def _begin(self, postgresql_template: str, speaker_id: str | None, timeout_seconds: float) -> Iterator[Connection]:
        """SQLite takes its write lock first, which replaces all other locks."""
        with (
            self._queue_for_lock(speaker_id, timeout_seconds) as remaining_seconds,
            self.connect() as connection,
            connection.begin(),
        ):
            if self.is_sqlite:
                sqlite.begin_immediate(connection, remaining_seconds)
            else:
                if postgresql_template is POSTGRESQL_BEGIN_EXCLUSIVE:
                    extend_response_timeout(connection, math.inf)
                # Half, because a row lock takes up to two waits: for the tuple, then for its holder's transaction.
                set_lock_timeout = f"SET LOCAL lock_timeout = {round(1000 * remaining_seconds / 2)}"
                connection.exec_driver_sql(
                    postgresql_template.format(
                        begin=POSTGRESQL_BEGIN, set_lock_timeout=set_lock_timeout, lock_id=CONFIGURATION_LOCK_ID
                    )
                )
            yield connection


def extend_response_timeout(connection: Connection, timeout_seconds: float = LONG_TIMEOUT_SECONDS) -> None:
    """Allow statements whose duration grows with a table, until `connection` returns to the pool."""
    if connection.dialect.name == "postgresql":
        driver_connection: Any = connection.connection.driver_connection
        driver_connection.response_timeout_seconds = max(driver_connection.response_timeout_seconds, timeout_seconds)


def build_upsert(connection: Connection, table: Table) -> SqliteInsert | PostgresqlInsert:
    """Return an INSERT that supports ON CONFLICT."""
    return SqliteInsert(table) if connection.dialect.name == "sqlite" else PostgresqlInsert(table)


def _convert_error(error: Exception) -> StorageUnavailableError | None:
    """Return None for a bug, which neither a retry nor an operator fixes."""
    original = getattr(error, "orig", None)
    match getattr(original, "sqlstate", None) or getattr(original, "sqlite_errorname", "").split("_")[:2]:
        case "55P03" | ["SQLITE", "BUSY"]:  # lock_not_available
            return LockTimeoutError(LOCK_TIMEOUT_MESSAGE)
        case "42501":  # insufficient_privilege
            return DatabasePrivilegeError(
                f"The database user lacks a privilege: {_redact_error(error)}. Serving needs SELECT, INSERT, UPDATE "
                "and DELETE on the tables. `voxseal migrate` needs CREATE on the schema, and must run as their owner."
            )
        case ["SQLITE", "READONLY"]:
            return DatabasePrivilegeError("This user lacks write permission on the database's files or directory.")
    if isinstance(error, exc.IntegrityError | exc.ProgrammingError | exc.DataError):
        return None
    return StorageUnavailableError(UNAVAILABLE_MESSAGE)


def _redact_error(error: Exception) -> str:
    """Drop the parts that quote stored values: PostgreSQL's detail and context, and SQLite's undecodable text."""
    original = getattr(error, "orig", error)
    primary = getattr(getattr(original, "diag", None), "message_primary", None)
    return " ".join((primary or str(original)).partition(" with text ")[0].split())
