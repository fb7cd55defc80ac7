"""WebSockets that send data and no key."""

import socket
import tracemalloc
from collections import Counter
from contextlib import ExitStack, suppress

import pytest
from websockets.frames import Frame, Opcode

from app.api.routes import streams as route
from tests.api.support import begin_request, encode_pcm, open_stream, receive_events, run_test_server, verify_stream
from tests.audio.transcoding import example
from tests.faults.support import enroll_examples
from tests.services.support import with_initial_model

MAX_STREAMS, SOCKET_COUNT = 10, 50
HANDSHAKE = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": 13}


@pytest.fixture(scope="module")
def api(new_settings):
    with new_settings() as settings, run_test_server(with_initial_model(settings, max_streams=MAX_STREAMS)) as api:
        enroll_examples(api, "john")
        yield api


def open_raw_stream(api, stack):
    headers = {**HANDSHAKE, "Sec-WebSocket-Key": "A" * 22 + "=="}
    connection = stack.enter_context(begin_request(api, "GET /v1/speakers/john/verify/stream", headers))
    assert connection.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 101"
    return connection


def read_until_closed(connection):
    received = b""
    with suppress(ConnectionResetError):
        while data := connection.recv(4096):
            received += data
    return received


def test_incomplete_messages_are_not_buffered(api):
    incomplete_frame = Frame(Opcode.TEXT, bytes(4 * 2**20)).serialize(mask=True)[:-1]
    with ExitStack() as stack:
        tracemalloc.start()
        stack.callback(tracemalloc.stop)
        connections = []
        for _ in range(MAX_STREAMS):
            connections.append(open_raw_stream(api, stack))
            connections[-1].sendall(incomplete_frame)
        assert all(b"bytes without a key" in read_until_closed(connection) for connection in connections)
        bytes_per_socket = tracemalloc.get_traced_memory()[1] / len(connections)
    assert bytes_per_socket < 2**18
    print(f"peak allocation: {bytes_per_socket / 1024:.0f} KB for each socket that sent 4 MB")


def test_excess_sockets_are_closed_and_a_key_in_the_header_is_still_served(api, monkeypatch):
    monkeypatch.setattr(route, "OPENING_TIMEOUT_SECONDS", 60)
    with ExitStack() as stack:
        connections = [open_raw_stream(api, stack) for _ in range(SOCKET_COUNT)]
        assert verify_stream(api, "john", encode_pcm(example("john", "probe-1")))["verdict"] == "accept"
        refusals = Counter(b'"overloaded"' in read_until_closed(each) for each in connections[MAX_STREAMS:])
    assert refusals == {True: SOCKET_COUNT - MAX_STREAMS}


@pytest.mark.parametrize("is_valid", [True, False])
def test_audio_may_follow_the_opening_before_the_key_is_checked(api, is_valid):
    key = api.headers["Authorization"].split()[1] if is_valid else "wrong"
    audio = encode_pcm(example("john", "enroll"))
    event = verify_stream(api, "john", audio, chunk_bytes=len(audio), key=key)
    assert event.get("verdict", event.get("code")) == ("accept" if is_valid else "unauthenticated")


def test_an_oversized_opening_gets_a_problem(api):
    with open_stream(api, "john", key="x" * 2**16) as stream:
        assert receive_events(stream)[-1]["code"] == "invalid_request"
