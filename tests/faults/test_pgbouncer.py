"""The real PgBouncer in transaction mode, with fewer server connections than the service has."""

import os
import shutil
import socket
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from app.storage.database import Database
from benchmarks.servers import find_free_port
from tests.api.support import get_speaker_url, list_items, load_wav, run_test_server, verify, wait_until
from tests.faults.support import create_shared_directory, enroll_examples, require_postgresql
from tests.services.support import with_initial_model

PGBOUNCER = os.environ.get("VOXSEAL_TEST_PGBOUNCER") or shutil.which("pgbouncer")
CONFIG = """
[databases]
{url.database} = host={url.host} port={server_port} user={url.username} {password}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
"""


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def run_pgbouncer(url):
    """Yield the URL of the same database through PgBouncer."""
    port, password = find_free_port(), f"password={url.password}" if url.password else ""
    with create_shared_directory() as directory:
        config = directory / "pgbouncer.ini"
        config.write_text(CONFIG.format(url=url, server_port=url.port or 5432, port=port, password=password))
        user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        with subprocess.Popen([PGBOUNCER, "--quiet", config], user=user, cwd="/") as process:
            try:
                wait_until(lambda: process.poll() is not None or is_listening(port))
                yield url.set(host="127.0.0.1", port=port).render_as_string(hide_password=False)
            finally:
                process.kill()


@pytest.mark.skipif(not PGBOUNCER, reason="PgBouncer is not installed.")
def test_the_service_migrates_and_serves_through_pgbouncer(settings):
    require_postgresql(settings)
    with (
        run_pgbouncer(settings.database) as url,
        run_test_server(with_initial_model(settings, database_url=url)) as api,
        ThreadPoolExecutor(8) as pool,
    ):
        enroll_examples(api, "john")
        requests = 30 * [
            lambda: verify(api, "john", load_wav()),
            lambda: api.get(get_speaker_url("john")),
            lambda: api.patch(get_speaker_url("john"), json={"metadata": {}}),
            lambda: api.get("/readyz"),
        ]
        statuses = Counter(pool.map(lambda request: request().status_code, requests))
        assert statuses == {200: len(requests)}
        assert len(list_items(api, "/v1/verifications")) == 30
        assert api.delete(get_speaker_url("john")).status_code == 204
    print(f"statuses: {dict(statuses)}")


def test_a_direct_connection_keeps_prepared_statements(settings):
    require_postgresql(settings)
    with closing(Database(settings.database)) as database, database.connect() as connection:
        counts = [connection.exec_driver_sql("SELECT count(*) FROM pg_prepared_statements").scalar() for _ in range(8)]
    assert counts[-1] == 1
