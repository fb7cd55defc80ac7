"""A PostgreSQL server that the test starts, and then stops with SIGSTOP."""

import os
import signal
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.servers import run_postgres
from tests.api.support import (
    enroll,
    get_speaker_url,
    identify,
    list_items,
    load_wav,
    run_test_server,
    verify,
    verify_stream,
    wait_until,
)
from tests.faults.support import assert_unavailable, create_shared_directory, enroll_examples, require_postgresql
from tests.services.support import with_initial_model


@contextmanager
def freeze_postgres(data_directory):
    postmaster = int((data_directory / "postmaster.pid").read_text().split()[0])
    os.kill(postmaster, signal.SIGSTOP)  # first, so that it forks no more backends
    children = []
    try:
        children = [int(pid) for pid in Path(f"/proc/{postmaster}/task/{postmaster}/children").read_text().split()]
        send_signal(children, signal.SIGSTOP)
        yield
    finally:
        send_signal([*children, postmaster], signal.SIGCONT)


def send_signal(pids, signal_number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal_number)


def test_requests_get_503_within_10_seconds_and_the_service_recovers(settings):
    require_postgresql(settings)
    with (
        create_shared_directory() as directory,
        run_postgres(directory) as postgres,
        run_test_server(with_initial_model(settings, database_url=postgres.url)) as api,
    ):
        enroll_examples(api, "john")
        recording = load_wav()
        requests = 12 * [  # more than the authentication queue runs at once
            lambda: verify(api, "john", recording),
            lambda: verify_stream(api, "john", b""),
            lambda: identify(api, recording),
            lambda: enroll(api, "john", recording),
            lambda: api.delete(get_speaker_url("john")),
            lambda: api.get("/readyz"),
        ]
        with freeze_postgres(directory / "postgres"):
            duration_seconds = assert_unavailable(requests, max_seconds=10)
            assert api.get("/healthz").status_code == 200
        wait_until(lambda: api.get("/readyz").is_success)
        assert verify(api, "john", recording).json()["verdict"] == "accept"
        assert len(list_items(api, "/v1/verifications")) == 1
    print(f"{len(requests)} requests got 503 within {duration_seconds:.1f} s; recovered without a restart")
