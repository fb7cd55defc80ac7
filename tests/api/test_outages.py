"""A database that fails, and comes back."""

from contextlib import closing, contextmanager

import pytest
from sqlalchemy import event
from sqlalchemy.pool import Pool

from app.storage.database import Database
from tests.api.support import assert_problem, enroll, get_speaker_url, list_items, load_wav, run_test_server, verify
from tests.services.support import with_initial_model

REFUSE = """
CREATE FUNCTION refuse() RETURNS trigger AS $$ BEGIN RAISE disk_full; END $$ LANGUAGE plpgsql;
CREATE TRIGGER refuse BEFORE INSERT ON voiceprints EXECUTE FUNCTION refuse();
CREATE TRIGGER refuse BEFORE INSERT ON verifications EXECUTE FUNCTION refuse();
"""


@contextmanager
def simulate_full_disk(settings, request):
    """Each database gives its own error for it: SQLite at a page limit, PostgreSQL from a trigger."""
    with closing(Database(settings.database)) as database, database.connect() as connection:
        if not database.is_sqlite:
            connection.exec_driver_sql(REFUSE)
            yield
            connection.exec_driver_sql("DROP FUNCTION refuse CASCADE")
            return

    def limit_pages(connection, *_):
        connection.execute(f"PRAGMA max_page_count={pages}")

    pages = 1  # which SQLite raises to the present size
    event.listen(Pool, "checkout", limit_pages)
    request.addfinalizer(lambda: event.remove(Pool, "checkout", limit_pages))
    yield
    pages = 2**30


def test_a_full_disk_gives_no_unrecorded_verdict_and_does_no_damage(settings, request):
    with run_test_server(with_initial_model(settings)) as api:
        john = enroll(api, "john", load_wav("john", "enroll")).json()
        with simulate_full_disk(settings, request):
            for response in enroll(api, "cori", load_wav("cori", "enroll")), enroll(api, "john", load_wav()):
                assert_problem(response, 503, "storage_unavailable")
            verdict_count = 0
            while (response := verify(api, "john", load_wav())).status_code == 200:
                verdict_count += 1
                assert verdict_count < 200
            assert_problem(response, 503, "storage_unavailable")
            assert len(list_items(api, "/v1/verifications", limit=1000)) == verdict_count
            assert list_items(api, "/v1/speakers") == [john]
        assert enroll(api, "cori", load_wav("cori", "enroll")).status_code == 201
        assert verify(api, "john", load_wav()).json()["verdict"] == "accept"


def test_the_service_recovers_from_an_outage_of_postgresql(settings):
    if settings.database.get_backend_name() == "sqlite":
        pytest.skip("SQLite has no server to lose")
    name, server = settings.database.database, Database(settings.database.set(database="postgres"))
    with run_test_server(with_initial_model(settings)) as api, closing(server), server.connect() as connection:
        enroll(api, "john", load_wav("john", "enroll")).raise_for_status()
        terminate_sql = f"SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = '{name}'"
        connection.exec_driver_sql(terminate_sql)
        assert verify(api, "john", load_wav()).json()["verdict"] == "accept"  # as after a restart that nobody noticed
        connection.exec_driver_sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        connection.exec_driver_sql(terminate_sql)
        for response in verify(api, "john", load_wav()), api.get("/readyz"), api.delete(get_speaker_url("john")):
            assert_problem(response, 503, "storage_unavailable")
        connection.exec_driver_sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        assert verify(api, "john", load_wav()).json()["verdict"] == "accept"
