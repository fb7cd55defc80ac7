"""Check and upgrade the schema revision of a database."""

from sqlalchemy import Connection, inspect, text

from app import resources
from app.errors import DatabaseVersionError

# Those of alembic/versions, oldest first. Importing Alembic to list them would make every start 20% slower.
REVISIONS = ("0001", "0002", "0003", "0004")


def upgrade_database(connection: Connection, revision: str = "head") -> None:
    if not _is_current(connection):
        from alembic import command
        from alembic.config import Config

        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(resources.MIGRATIONS_DIRECTORY).replace("%", "%%"))
        command.upgrade(config, revision)


def require_current_revision(connection: Connection) -> None:
    if not _is_current(connection):
        raise DatabaseVersionError(
            "The database is empty or from an earlier version. "
            "Check VOXSEAL_DATA_DIR and VOXSEAL_DATABASE_URL, then run `voxseal migrate`."
        )


def has_tables(connection: Connection) -> bool:
    """Raise if they are newer than this program."""
    return _is_current(connection) or get_revision(connection) is not None


def require_tables(connection: Connection) -> None:
    if get_revision(connection) is None:
        raise DatabaseVersionError("The database is empty. Check VOXSEAL_DATA_DIR and VOXSEAL_DATABASE_URL.")


def _is_current(connection: Connection) -> bool:
    if (revision := get_revision(connection)) not in (None, *REVISIONS):
        raise DatabaseVersionError(
            f"The database is at revision {revision}, which is newer than this program. Upgrade voxseal."
        )
    return revision == REVISIONS[-1]


def get_revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return revision
