"""Overload, timeouts and header limits."""

import socket
import time
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPResponse

import pytest

from tests.api.support import (
    assert_problem,
    begin_request,
    begin_upload,
    build_auth_headers,
    enroll,
    get_speaker_url,
    load_wav,
    run_test_server,
    verify,
    wait_until,
)
from tests.services.support import with_initial_model

VERIFY = "/v1/speakers/john/verify"
MEGABYTE = 2**20


@pytest.fixture(scope="module")
def small_queue_api(new_settings):
    with (
        new_settings() as settings,
        run_test_server(with_initial_model(settings, queue_requests=3, queue_megabytes=64)) as api,
    ):
        enroll(api, "john", load_wav("john", "enroll")).raise_for_status()
        yield api


@pytest.fixture(scope="module")
def short_timeout_api(new_settings):
    with (
        new_settings() as settings,
        run_test_server(with_initial_model(settings, upload_timeout_seconds=0.3), timeout_keep_alive=0.3) as api,
    ):
        api.headers["Connection"] = "close"
        yield api


@contextmanager
def hold_uploads_open(api, url, count, length=1000):
    with ExitStack() as stack:
        yield [stack.enter_context(begin_upload(api, url, length)) for _ in range(count)]
    wait_until(lambda: api.post(url, content=b"text").status_code == 415)


def send_slowly(connection):
    """Send until the server disconnects. Fail if it never does."""
    with pytest.raises(ConnectionError):
        for _ in range(1000):
            connection.sendall(b"a")
            time.sleep(0.02)


def test_a_full_queue_rejects_before_reading_the_body_and_recovers(small_queue_api):
    with hold_uploads_open(small_queue_api, VERIFY, 3):
        response = verify(small_queue_api, "john", load_wav())
        assert_problem(response, 503, "overloaded")
        assert response.headers["Retry-After"] == "5"
        with begin_request(
            small_queue_api, f"POST {VERIFY}", {"Content-Length": 9, "Expect": "100-continue"}
        ) as connection:
            assert connection.recv(12) == b"HTTP/1.1 503"
        for url in "/healthz", "/readyz", "/metrics", get_speaker_url("john"):
            assert small_queue_api.get(url).status_code == 200
    assert verify(small_queue_api, "john", load_wav()).json()["verdict"] == "accept"


def test_a_full_enrollment_queue_does_not_block_verification(small_queue_api):
    with hold_uploads_open(small_queue_api, f"{get_speaker_url('cori')}/enrollments", 3):
        assert_problem(enroll(small_queue_api, "cori", load_wav("cori")), 503, "overloaded")
        assert verify(small_queue_api, "john", load_wav()).json()["verdict"] == "accept"


def test_buffered_bodies_share_a_byte_limit(small_queue_api):
    large = bytes(40 * MEGABYTE)
    with hold_uploads_open(small_queue_api, VERIFY, 1, length=len(large) + 1) as [connection]:
        assert verify(small_queue_api, "nobody", large).status_code == 404  # a declared length reserves no bytes
        connection.sendall(large)
        assert "uploads" in assert_problem(verify(small_queue_api, "nobody", large), 503, "overloaded")
        assert verify(small_queue_api, "john", load_wav()).json()["verdict"] == "accept"
    wait_until(lambda: verify(small_queue_api, "nobody", large).status_code == 404)


@pytest.mark.parametrize("url", [VERIFY, "/v1/keys"])
def test_a_slow_upload_times_out(short_timeout_api, url):
    with begin_upload(short_timeout_api, url, 100_000) as connection:
        send_slowly(connection)
        (response := HTTPResponse(connection)).begin()
        assert response.status == 408
        assert b"within 0.3 s" in response.read()


def test_a_rejected_body_is_not_read_indefinitely(short_timeout_api):
    with begin_request(
        short_timeout_api, f"POST {VERIFY}", {**build_auth_headers("wrong"), "Content-Length": 100_000}
    ) as connection:
        assert connection.recv(12) == b"HTTP/1.1 401"
        send_slowly(connection)


def test_slow_headers_time_out(short_timeout_api):
    with socket.create_connection((short_timeout_api.base_url.host, short_timeout_api.base_url.port)) as connection:
        connection.sendall(b"GET /")
        send_slowly(connection)


@pytest.mark.parametrize("before", ["", "Transfer-Encoding: chunked\r\n\r\n0\r\n"], ids=["head", "trailer"])
def test_an_oversized_header_gets_400(api, before):
    start = f"POST {VERIFY} HTTP/1.1\r\nHost: test\r\nAuthorization: {api.headers['Authorization']}\r\n{before}Cookie: "
    with socket.create_connection((api.base_url.host, api.base_url.port), timeout=10) as connection:
        with suppress(ConnectionError):
            connection.sendall(start.encode() + b"a" * MEGABYTE)
        assert connection.recv(12) == b"HTTP/1.1 400"
