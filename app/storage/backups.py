"""Backup files. `voxseal backup` writes a SQLite file from either database; a `pg_dump` archive can be read too."""

import re
import shutil
import sqlite3
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, NullPool, Table, create_engine, exc, inspect, select, text, tuple_

from app.errors import RestoreError
from app.storage import migrations, tables

SQLITE_SIGNATURE, PG_DUMP_SIGNATURE = b"SQLite format 3\0", b"PGDMP"
COPY_PATTERN = re.compile(rb"COPY \S+ (\([\w, \"]+\)) FROM stdin;\r?\n")
LARGE_ROW_TABLES = tables.models, tables.enrollments, tables.statistics, tables.voiceprints, tables.fingerprints

# Grantee 0 is PUBLIC. The output of regclass and regrole is a quoted identifier.
_SELECT_GRANT_STATEMENTS = text("""
    SELECT 'GRANT ' || privilege_type || ' ON ' || CAST(CAST(pg_class.oid AS regclass) AS text)
        || ' TO ' || CASE grantee WHEN 0 THEN 'PUBLIC' ELSE CAST(CAST(grantee AS regrole) AS text) END
        || CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END
    FROM unnest(CAST(:names AS text[])) AS name JOIN pg_class ON pg_class.oid = to_regclass(name), aclexplode(relacl)
""")


def copy_database(source: Connection, target: Connection) -> None:
    """Create the tables in the empty `target` at the revision of `source`, and copy all rows."""
    _create_tables(target, migrations.get_revision(source))
    for table in _list_tables(target):
        for rows in _iterate_batches(source, table):
            target.execute(table.insert(), rows)


def load_backup(connection: Connection, file: Path) -> None:
    """Replace all tables with those of `file`, upgraded to the current revision, in the caller's transaction."""
    with file.open("rb") as content:
        signature = content.read(len(SQLITE_SIGNATURE))
    grant_statements = _read_grant_statements(connection)
    tables.metadata.drop_all(connection)
    connection.exec_driver_sql("DROP TABLE alembic_version")
    if signature == SQLITE_SIGNATURE:
        with _open_sqlite_backup(file) as source:
            copy_database(source, connection)
    elif signature.startswith(PG_DUMP_SIGNATURE):
        _load_pg_dump(connection, file)
    else:
        raise RestoreError(
            f"{file} is from neither `voxseal backup` nor `pg_dump --format custom`. "
            "If it is compressed, decompress it."
        )
    migrations.upgrade_database(connection)
    for statement in grant_statements:
        connection.exec_driver_sql(statement, execution_options={"no_parameters": True})  # a role name may contain %


def _read_grant_statements(connection: Connection) -> list[str]:
    """Return the statements that reissue the table privileges, which DROP TABLE discards."""
    if connection.dialect.name != "postgresql":
        return []
    return list(connection.scalars(_SELECT_GRANT_STATEMENTS, {"names": [*tables.metadata.tables, "alembic_version"]}))


def _create_tables(connection: Connection, revision: str | None) -> None:
    if revision is None:
        raise RestoreError("The backup holds no voxseal database. Check the file.")
    if revision not in migrations.REVISIONS:
        raise RestoreError(f"The data is at revision {revision}, which is newer than this program. Upgrade voxseal.")
    migrations.upgrade_database(connection, revision)


def _list_tables(connection: Connection) -> list[Table]:
    """Return the tables that exist at the connection's revision, parents first."""
    names = inspect(connection).get_table_names()
    return [table for table in tables.metadata.sorted_tables if table.name in names]


def _iterate_batches(connection: Connection, table: Table) -> Iterator[list[dict[str, Any]]]:
    """Keyset pagination, which bounds the memory use."""
    columns = [table.c[column["name"]] for column in inspect(connection).get_columns(table.name)]
    query = first_page = select(*columns).order_by(*table.primary_key).limit(20 if table in LARGE_ROW_TABLES else 2000)
    while rows := [dict(row) for row in connection.execute(query).mappings()]:
        yield rows
        query = first_page.where(tuple_(*table.primary_key) > tuple(rows[-1][key.name] for key in table.primary_key))


@contextmanager
def _open_sqlite_backup(file: Path) -> Iterator[Connection]:
    uri = f"{file.resolve().as_uri()}?mode=ro"
    engine = create_engine("sqlite://", creator=lambda: sqlite3.connect(uri, uri=True), poolclass=NullPool)
    with engine.connect() as connection:
        try:
            result = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar()
        except exc.DatabaseError as error:
            result = error.orig
        if result != "ok":
            raise RestoreError(f"{file} is damaged or incomplete ({result}). Use another backup.")
        yield connection


def _load_pg_dump(connection: Connection, file: Path) -> None:
    """`pg_restore` only unpacks the rows. On a connection of its own, it could not join this transaction."""
    if connection.dialect.name != "postgresql":
        raise RestoreError(f"{file} is a PostgreSQL archive. Set VOXSEAL_DATABASE_URL to a PostgreSQL database.")
    if not shutil.which("pg_restore"):
        raise RestoreError(f"{file} is from pg_dump, and reading it needs pg_restore. Install PostgreSQL's client.")
    with _unpack_table(file, "alembic_version") as (_, lines):
        revision = b"".join(lines).decode().strip()
    _create_tables(connection, revision)
    driver_connection: Any = connection.connection.driver_connection
    for table in _list_tables(connection):
        with (
            _unpack_table(file, table.name) as (columns, lines),
            driver_connection.cursor() as cursor,
            cursor.copy(f"COPY {table.name} {columns} FROM STDIN") as copy,
        ):
            for line in lines:
                copy.write(line)


@contextmanager
def _unpack_table(file: Path, table_name: str) -> Iterator[tuple[str, Iterator[bytes]]]:
    """Yield the table's column list, and its rows in the text format of COPY."""
    command = ["pg_restore", "--data-only", f"--table={table_name}", "--file=-", str(file.resolve())]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout is not None and process.stderr is not None
        if header := next(filter(None, map(COPY_PATTERN.fullmatch, process.stdout)), None):
            # A last line without its newline was cut off by a failure, which is reported below.
            lines = takewhile(lambda line: line.endswith(b"\n") and line.rstrip() != b"\\.", process.stdout)
            yield header[1].decode(), lines
        table_count = bool(header) + sum(bool(COPY_PATTERN.fullmatch(line)) for line in process.stdout)
        if error_message := process.stderr.read().decode(errors="replace").strip() if process.wait() else None:
            raise RestoreError(f"{file} cannot be read ({error_message}). Use another backup.")
    if process.returncode or table_count != 1:
        raise RestoreError(f"{file} holds {table_count} tables named {table_name}, not 1. Dump one whole database.")
