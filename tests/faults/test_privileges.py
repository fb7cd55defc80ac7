"""A database user who does not own the tables."""

import re
import secrets
from contextlib import closing

import pytest
from sqlalchemy import make_url

from app.errors import DatabasePrivilegeError
from app.services.backup import back_up_database
from app.services.receipts import Receipts
from app.services.restore import restore_database
from app.services.startup import initialize_database
from app.storage.database import Database
from tests.api.support import assert_problem, get_speaker_url, load_wav, run_test_server, verify
from tests.faults.support import enroll_examples, require_postgresql
from tests.services.support import update_settings, with_initial_model


@pytest.fixture
def owner(settings):
    """A connection of the user who owns the database."""
    require_postgresql(settings)
    with closing(Database(settings.database)) as database, database.connect() as connection:
        yield connection


@pytest.fixture
def user_settings(settings, owner):
    """The settings of a new user without any grant."""
    name, password = f"voxseal_test_{secrets.token_hex(8)}", secrets.token_hex(16)
    owner.exec_driver_sql(f"CREATE ROLE {name} LOGIN PASSWORD '{password}'; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    url = settings.database.set(username=name, password=password).render_as_string(hide_password=False)
    yield with_initial_model(settings, database_url=url)
    owner.exec_driver_sql(f"DROP OWNED BY {name}; DROP ROLE {name}")


def test_errors_name_the_missing_privilege_and_their_grant_suffices_to_serve(settings, owner, user_settings):
    with pytest.raises(DatabasePrivilegeError, match="CREATE on the schema"):
        initialize_database(user_settings)
    initialize_database(update_settings(user_settings, database_url=settings.database_url))
    for migrate in True, False:
        with pytest.raises(DatabasePrivilegeError, match="GRANT DELETE, INSERT, SELECT, UPDATE ON") as caught:
            initialize_database(user_settings, migrate=migrate)
    owner.exec_driver_sql(re.search("GRANT .*", str(caught.value))[0])

    initialize_database(user_settings, migrate=False)
    with run_test_server(user_settings) as api:
        enroll_examples(api, "john")
        assert verify(api, "john", load_wav()).json()["verdict"] == "accept"
        owner.exec_driver_sql(f"REVOKE INSERT ON verifications FROM {user_settings.database.username}")
        assert "table verifications" in assert_problem(verify(api, "john", load_wav()), 503, "storage_unavailable")
        assert api.delete(get_speaker_url("john")).status_code == 204
    with pytest.raises(DatabasePrivilegeError, match="GRANT INSERT ON verifications TO"):
        initialize_database(user_settings, migrate=False)
    with closing(Database(user_settings.database)) as database, pytest.raises(DatabasePrivilegeError, match="owner"):
        database.vacuum()
    print("served after the GRANT statement of the error message")


def test_a_restore_keeps_the_grants(settings, owner, user_settings, tmp_path):
    def read_grants():
        columns = "table_name, grantee, privilege_type, is_grantable"
        query = f"SELECT {columns} FROM information_schema.table_privileges WHERE table_schema = 'public'"
        return set(owner.exec_driver_sql(query))

    initialize_database(with_initial_model(settings))
    user = user_settings.database.username
    owner.exec_driver_sql(
        f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {user}; "
        f"GRANT SELECT ON events TO {user} WITH GRANT OPTION; GRANT SELECT ON models TO PUBLIC"
    )
    expected = read_grants()
    back_up_database(settings, tmp_path / "backup")
    restore_database(settings, tmp_path / "backup", Receipts(), allow_no_history=False)
    assert read_grants() == expected
    initialize_database(user_settings, migrate=False)


def test_a_schema_without_usage_is_not_reported_as_empty(owner, user_settings):
    owner.exec_driver_sql("REVOKE USAGE ON SCHEMA public FROM PUBLIC")
    with pytest.raises(DatabasePrivilegeError, match="GRANT USAGE"):
        initialize_database(user_settings, migrate=False)


def test_a_read_only_sqlite_database_is_reported(tmp_path):
    database = Database(make_url(f"sqlite:///{tmp_path}/a.db"))
    with (
        closing(database),
        pytest.raises(DatabasePrivilegeError, match="write permission"),
        database.connect() as connection,
    ):
        connection.exec_driver_sql("PRAGMA query_only=ON")  # file modes do not apply to root
        connection.exec_driver_sql("CREATE TABLE t (c)")
