"""PostgreSQL's connection settings, its client-side timeout, and checks of the user's privileges."""

import time
from collections.abc import Collection, Generator
from contextlib import suppress
from typing import Any

import psycopg
from sqlalchemy import Connection, Engine, event, exc, text

from app.errors import DatabasePrivilegeError

RESPONSE_TIMEOUT_SECONDS = 4
CANCEL_TIMEOUT_SECONDS = 0.5
CONNECTION_OPTIONS: dict[str, Any] = {  # the URL's own take precedence
    "connect_timeout": str(RESPONSE_TIMEOUT_SECONDS),
    # For statements without a response timeout, when the server disappears without closing its connections.
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
}
TABLE_PRIVILEGES = ["SELECT", "INSERT", "UPDATE", "DELETE"]

_SELECT_MISSING_PRIVILEGES = text("""
    SELECT string_agg(DISTINCT privilege, ', '), string_agg(DISTINCT name, ', '), quote_ident(current_user)
    FROM unnest(CAST(:names AS text[])) AS name, unnest(CAST(:privileges AS text[])) AS privilege
    WHERE NOT has_table_privilege(to_regclass(name), privilege) AND (name <> 'alembic_version' OR privilege = 'SELECT')
""")
_SELECT_FILE_NODES = text("SELECT name, pg_relation_filenode(name) FROM unnest(CAST(:names AS text[])) AS name")


class ResponseTimeout(psycopg.errors.ConnectionTimeout):
    """The server has sent nothing for `response_timeout_seconds`."""


class TimeoutConnection(psycopg.Connection[Any]):
    """Times out on the client. A frozen server enforces no timeout, and its kernel still answers TCP keepalives."""

    response_timeout_seconds: float = RESPONSE_TIMEOUT_SECONDS

    def wait[T](self, gen: Generator[Any, Any, T], *args: Any, **kwargs: Any) -> T:
        try:
            return super().wait(_limit_inactivity(gen, self.response_timeout_seconds), *args, **kwargs)
        except ResponseTimeout:
            with suppress(psycopg.Error):  # or a backend that waits for a lock would outlive its connection
                self.cancel_safe(timeout=CANCEL_TIMEOUT_SECONDS)
            self.close()
            raise


def configure_engine(engine: Engine) -> None:
    event.listen(engine, "do_connect", lambda _dialect, _record, args, options: _open_connection(args, options))
    event.listen(engine, "checkout", _prepare_checkout)


def require_privileges(connection: Connection, table_names: Collection[str]) -> None:
    """Raise unless the user can read and write those of the tables that exist."""
    if connection.scalar(text("SELECT current_schema()")) is None:
        raise DatabasePrivilegeError(
            "No schema in the database user's search_path exists and grants them USAGE. "
            "As its owner, run: GRANT USAGE ON SCHEMA public TO the user."
        )
    parameters = {"names": [*table_names, "alembic_version"], "privileges": TABLE_PRIVILEGES}
    privileges, names, user = connection.execute(_SELECT_MISSING_PRIVILEGES, parameters).one()
    if privileges:
        raise DatabasePrivilegeError(
            f"The database user lacks a privilege. As the tables' owner, run: GRANT {privileges} ON {names} TO {user};"
        )


def rewrite_tables(connection: Connection, table_names: Collection[str]) -> None:
    """Run VACUUM FULL, and raise if it has skipped a table, which it reports only as a warning."""
    parameters = {"names": list(table_names)}
    old_files = set(connection.execute(_SELECT_FILE_NODES, parameters))
    connection.exec_driver_sql("VACUUM FULL")
    if skipped := old_files.intersection(connection.execute(_SELECT_FILE_NODES, parameters)):
        names = ", ".join(sorted(name for name, _ in skipped))
        raise DatabasePrivilegeError(f"Only their owner can rewrite the tables {names}. Run this as that user.")


def _open_connection(args: list[Any], options: dict[str, Any]) -> TimeoutConnection:
    connection = TimeoutConnection.connect(*args, **(CONNECTION_OPTIONS | options), autocommit=True)
    # A pooler reports a process id of its own. It may change the backend between transactions, and so lose
    # prepared statements.
    if connection.execute("SELECT pg_backend_pid()").fetchone() != (connection.info.backend_pid,):
        connection.prepare_threshold = None
    return connection


def _prepare_checkout(connection: TimeoutConnection, *_: object) -> None:
    """Detect a shutdown without the round trip of a ping. PostgreSQL sends an error and then EOF: two reads."""
    connection.response_timeout_seconds = RESPONSE_TIMEOUT_SECONDS
    try:
        connection.pgconn.consume_input()
        connection.pgconn.consume_input()
    except psycopg.OperationalError as error:
        raise exc.DisconnectionError from error


def _limit_inactivity[T](operation: Generator[Any, Any, T], timeout_seconds: float) -> Generator[Any, Any, T]:
    """Wrap one of psycopg's I/O generators, which is sent a false value after each interval without socket events."""
    active_at = time.monotonic()
    try:
        awaited_events = next(operation)
        while True:
            if ready_events := (yield awaited_events):
                active_at = time.monotonic()
            elif time.monotonic() > active_at + timeout_seconds:
                raise ResponseTimeout(f"the server has not responded for {timeout_seconds:g} s")
            awaited_events = operation.send(ready_events)
    except StopIteration as stop:
        result: T = stop.value
        return result
