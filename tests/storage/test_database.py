from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import exc, inspect, make_url, select

from app import resources
from app.errors import DatabaseVersionError, StorageUnavailableError
from app.storage import migrations, tables
from app.storage.columns import utc_now
from app.storage.database import Database
from app.storage.repositories import speakers

PRAGMAS = {"journal_mode": "wal", "synchronous": 2, "foreign_keys": 1, "secure_delete": 1}


@pytest.fixture
def database(settings):
    with closing(Database(settings.database)) as database:
        with database.begin_exclusive() as connection:
            migrations.upgrade_database(connection)
        yield database


def test_postgresql_ends_a_transaction_whose_replica_is_idle(database):
    if database.is_sqlite:
        pytest.skip("SQLite's locks end with their process")
    for transaction, limit in (database.begin, "10s"), (database.begin_exclusive, "2min"), (database.connect, "0"):
        for _ in range(8):  # psycopg prepares a statement that it has seen five times
            with transaction() as connection:
                assert connection.exec_driver_sql("SHOW idle_in_transaction_session_timeout").scalar() == limit


def test_a_transaction_sees_what_was_written_before_it_acquired_a_lock(database):
    if database.is_sqlite:
        pytest.skip("SQLite's transactions take their lock first")
    for transaction in database.begin, database.begin_shared, database.begin_exclusive:
        with transaction() as connection:
            assert connection.exec_driver_sql("SHOW transaction_isolation").scalar() == "read committed"


def test_ids_sort_as_bytes(database):
    ids = ["99", "a9", "aa", "ab", "ff"]
    with database.begin() as connection:
        connection.execute(
            tables.erasures.insert(), [{"id": each, "receipt": each, "created_at": utc_now()} for each in ids]
        )
        assert connection.scalars(select(tables.erasures.c.id).order_by("id")).all() == ids


def test_a_writer_times_out_waiting_for_the_write_lock(tmp_path, monkeypatch):
    monkeypatch.setattr("app.storage.database.LOCK_TIMEOUT_SECONDS", 0.01)
    with closing(Database(make_url(f"sqlite:///{tmp_path}/a.db"))) as database, database.begin():
        with pytest.raises(StorageUnavailableError), database.begin():
            pass
        database.scrub_deleted_rows()
        assert database.needs_scrub


def test_the_migrations_make_the_tables(database):
    with database.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
        found = inspect(connection)
        for name, table in tables.metadata.tables.items():
            keys = [found.get_pk_constraint(name), *found.get_foreign_keys(name), *found.get_unique_constraints(name)]
            assert {key["name"] for key in keys} == {constraint.name for constraint in table.constraints}


def test_the_migrations_can_be_undone(database):
    with database.begin_exclusive() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(resources.MIGRATIONS_DIRECTORY))
        command.downgrade(config, "base")
        assert inspect(connection).get_table_names() == ["alembic_version"]


def test_a_newer_database_is_rejected(database):
    with database.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
        with pytest.raises(DatabaseVersionError, match="newer"):
            migrations.upgrade_database(connection)


def test_a_failed_transaction_leaves_nothing_and_its_error_names_no_speaker(database):
    with pytest.raises(exc.IntegrityError) as caught, database.begin() as connection:
        speakers.lock_or_create_row(connection, "john")
        connection.execute(tables.voiceprints.insert().values(speaker_uid="x", model_id="x"))
    assert "john" not in str(caught.value)
    with database.connect() as connection:
        assert connection.execute(tables.speakers.select()).all() == []


def test_a_speakers_lock_holds_between_replicas(database, settings):
    def increment_counter(_):
        with closing(Database(settings.database)) as replica:
            for _ in range(10):
                with replica.begin() as connection:
                    speaker = speakers.lock_row(connection, "john")
                    count = speakers.get_speaker(connection, "john").metadata.get("count", 0)
                    speakers.update_speaker(connection, speaker, {"metadata": {"count": count + 1}})

    with database.begin() as connection:
        speakers.lock_or_create_row(connection, "john")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment_counter, range(4)))
    with database.connect() as connection:
        assert speakers.get_speaker(connection, "john").metadata == {"count": 40}


def test_sqlite_is_durable_and_private(tmp_path):
    with (
        closing(Database(make_url(f"sqlite:///{tmp_path}/new/a.db"))) as database,
        database.begin_exclusive() as connection,
    ):
        migrations.upgrade_database(connection)
        pragmas = [connection.exec_driver_sql(f"PRAGMA {name}").scalar() for name in PRAGMAS]
        assert pragmas == list(PRAGMAS.values())
        assert {file.stat().st_mode & 0o777 for file in (tmp_path / "new").iterdir()} == {0o600}
    assert (tmp_path / "new").stat().st_mode & 0o777 == 0o700


def test_a_file_that_is_no_database_is_reported(tmp_path, caplog):
    (tmp_path / "a.db").write_text("This is not a database." * 100)
    with pytest.raises(StorageUnavailableError), Database(make_url(f"sqlite:///{tmp_path}/a.db")).connect():
        pass
    assert "not a database" in caplog.text


def test_the_program_knows_every_revision():
    scripts = ScriptDirectory(resources.MIGRATIONS_DIRECTORY).walk_revisions()
    assert [script.revision for script in scripts] == list(reversed(migrations.REVISIONS))
