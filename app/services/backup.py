"""Back up a database that is in use."""

import tempfile
from contextlib import closing
from pathlib import Path

from sqlalchemy import URL, NullPool, create_engine

from app.errors import InvalidRequestError
from app.settings import Settings
from app.storage import migrations
from app.storage.backups import copy_database
from app.storage.database import Database, extend_response_timeout


def back_up_database(settings: Settings, file: Path) -> None:
    """Write the SQLite `file` atomically. This needs no encryption key, and works on earlier schema revisions too."""
    if file.exists():
        raise InvalidRequestError(f"{file} exists. Name a new file.")
    if not file.parent.is_dir():
        raise InvalidRequestError(f"The directory {file.parent} does not exist. Create it first.")
    with closing(Database(settings.database)) as database:
        with database.connect() as connection:
            migrations.require_tables(connection)
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=".partial-") as directory:
            (copy := Path(directory, file.name)).touch(mode=0o600)
            if database.is_sqlite:
                database.copy_sqlite(copy)
            else:
                _copy_postgresql(database, copy)
            copy.rename(file)


def _copy_postgresql(database: Database, empty_file: Path) -> None:
    url = URL.create("sqlite", database=str(empty_file))
    with database.connect() as source, source.begin():
        extend_response_timeout(source)
        source.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")  # one snapshot for all tables
        with create_engine(url, poolclass=NullPool, hide_parameters=True).begin() as target:
            copy_database(source, target)
