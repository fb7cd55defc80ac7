import json
import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack
from http.client import HTTPResponse

import psutil
import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from tests.api.support import (
    begin_request,
    begin_upload,
    build_auth_headers,
    create_client,
    enroll,
    load_wav,
    verify,
    wait_until,
)
from tests.cli.support import PROGRAM, build_environment, find_free_port, is_listening, run_server, run_server_process


def run_cli(directory, *arguments, **variables):
    return CliRunner().invoke(cli, arguments, env={**build_environment(directory), **variables})


def test_first_start_serves_and_logs_no_private_data(tmp_path):
    with run_server(tmp_path) as api:
        enroll(api, "john", load_wav("john", "enroll"), consent_reference="form-2291").raise_for_status()
        assert verify(api, "john", load_wav(), reference="login-7731").json()["verdict"] == "accept"
        api.get("/v1/verifications?speaker_id=john").raise_for_status()
        api.get("/v1/speakers/john/unknown")
        receipt = api.delete("/v1/speakers/john").headers["Erasure-Receipt"]
    log = (tmp_path / "log").read_text().replace(str(tmp_path), "")
    assert any(json.loads(line)["message"].endswith(f"Receipt: {receipt}") for line in log.splitlines())
    assert "POST /v1/speakers/{speaker_id}/verify 200" in log
    assert "admin.key" in log
    secrets = [(tmp_path / "data" / name).read_text().strip() for name in ("admin.key", "encryption.key")]
    assert [text for text in ("john", "form-2291", "login-7731", *secrets) if text in log] == []


@pytest.mark.parametrize("workers", [1, 2])
def test_workers_aggregate_metrics_and_shut_down_gracefully(tmp_path, workers):
    """Combined in one test because worker startup dominates its duration."""
    port, log = find_free_port(), tmp_path / "log"
    settings = {"VOXSEAL_LOG_FORMAT": "text", "VOXSEAL_MODEL": "paper", "VOXSEAL_METRICS_PORT": str(port)}
    with (
        run_server_process(tmp_path, "--workers", str(workers), **settings) as (api, process),
        create_client(port, "none") as metrics_client,
    ):
        wait_until(lambda: log.read_text().count("Application startup complete") == workers)
        if workers > 1:
            process.send_signal(signal.SIGHUP)  # must not restart any worker
        assert_metrics_are_aggregated(api, metrics_client)
        assert_graceful_shutdown(api, process)
    assert log.read_text().count("Started server process") == workers
    assert "INFO POST /v1/speakers/{speaker_id}/enrollments 201" in log.read_text()
    assert "promises no false-accept rate" in log.read_text()


def assert_metrics_are_aggregated(api, metrics_client):
    def get_request_count(client):
        return float(re.search(r'voxseal_requests_total.*route="/healthz".* (.+)', client.get("/metrics").text)[1])

    api.headers["Connection"] = "close"  # distributes the requests over the workers
    for _ in range(100):
        api.get("/healthz").raise_for_status()
    wait_until(lambda: get_request_count(metrics_client) == 100)
    assert [get_request_count(api) for _ in range(10)] == [100] * 10
    assert "voxseal_requests_total" in metrics_client.get("/v1/keys").text  # the metrics port serves only metrics


def assert_graceful_shutdown(api, process):
    with begin_upload(api, "/v1/speakers/john/enrollments", len(load_wav())) as connection:
        process.terminate()
        wait_until(lambda: not is_listening(api.base_url.port))
        connection.sendall(load_wav())
        (response := HTTPResponse(connection)).begin()
        assert (response.status, json.load(response)["id"]) == (201, "john")
    process.wait(60)


def test_admin_key_reset_applies_to_running_workers(tmp_path):
    assert run_cli(tmp_path, "migrate").exit_code == 0
    with run_server(tmp_path, "--workers", "2", "--no-migrate") as api:
        assert api.get("/v1/keys").status_code == 200
        (tmp_path / "data/admin.key").unlink()
        result = run_cli(tmp_path, "reset-admin-key")
        new_key = (tmp_path / "data/admin.key").read_text().strip()
        assert result.exit_code == 0
        assert new_key not in result.output
        assert api.get("/v1/keys").status_code == 401
        assert api.get("/v1/keys", headers=build_auth_headers(new_key)).status_code == 200


def test_generated_admin_key_is_printed_to_tty(tmp_path):
    master_fd, slave_fd = pytest.importorskip("pty").openpty()
    with os.fdopen(master_fd, "rb", buffering=0) as reader, os.fdopen(slave_fd, "wb") as writer:
        subprocess.run([PROGRAM, "migrate"], env=build_environment(tmp_path), stdout=writer, check=True)
        assert (tmp_path / "data/admin.key").read_bytes().strip() in reader.read(4096)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux balances SO_REUSEPORT connections")
def test_connections_are_balanced_after_worker_restart_and_port_is_exclusive(tmp_path):
    def find_accepting_workers():
        """Open 30 concurrent connections, and return the workers that accepted any."""
        with ExitStack() as stack:
            sockets = [stack.enter_context(begin_request(api, "GET /healthz", {})) for _ in range(30)]
            assert {connection.recv(12) for connection in sockets} == {b"HTTP/1.1 200"}
            ports = {connection.getsockname()[1] for connection in sockets}
            workers = psutil.Process(process.pid).children()
            return {w for w in workers if any(c.raddr and c.raddr.port in ports for c in w.net_connections())}

    with run_server_process(tmp_path, "--workers", "2", VOXSEAL_MODEL="paper") as (api, process):
        killed, survivor = find_accepting_workers()
        killed.kill()
        wait_until(lambda: not killed.is_running())
        assert len(find_accepting_workers() - {survivor}) == 1
        duplicate_command = [PROGRAM, "serve", "--workers", "2", "--port", str(api.base_url.port)]
        assert (
            "in use"
            in subprocess.run(
                duplicate_command, env=build_environment(tmp_path), capture_output=True, text=True, timeout=60
            ).stderr
        )
