"""Runs migrations on the connection that voxseal passes in or, for the `alembic` command, on the configured database.

SQLite enforces foreign keys during a migration: rebuilding a table in batch mode would cascade to its children.
"""

from alembic import context
from sqlalchemy import Connection

from app.settings import Settings
from app.storage.database import Database
from app.storage.tables import metadata


def run_migrations(connection: Connection) -> None:
    context.configure(connection, target_metadata=metadata)
    context.run_migrations()


if "connection" in context.config.attributes:
    run_migrations(context.config.attributes["connection"])
else:
    with Database(Settings.load().database).begin_exclusive() as own_connection:
        run_migrations(own_connection)
