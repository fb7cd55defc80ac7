"""A real server on loopback, and the calls that tests make of it."""

import io
import json
import socket
import threading
import time
from contextlib import contextmanager, suppress
from functools import cache
from urllib.parse import quote

import httpx
import soundfile
import uvicorn
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect as open_socket

from app.engine import SAMPLE_RATE
from app.main import create_app
from app.server.workers import UVICORN_OPTIONS
from app.services.startup import initialize_database
from tests.audio.transcoding import example


@contextmanager
def run_test_server(settings, **options):
    """Yield an admin client of a server that runs in a thread."""
    initialize_database(settings)
    config = uvicorn.Config(create_app(settings), port=0, log_config=None, **{**UVICORN_OPTIONS, **options})
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        while not server.started:
            assert thread.is_alive(), "the server did not start"
            time.sleep(0.01)
        with create_client(
            server.servers[0].sockets[0].getsockname()[1], settings.admin_key.get_secret_value()
        ) as client:
            yield client
    finally:
        server.should_exit = True
        thread.join()


def create_client(port, key):
    return httpx.Client(
        base_url=f"http://127.0.0.1:{port}", headers=build_auth_headers(key), timeout=60, trust_env=False
    )


def build_auth_headers(key):
    return {"Authorization": f"Bearer {key}"}


def create_key_headers(api, role, **fields):
    """The headers of a new key."""
    return build_auth_headers(
        api.post("/v1/keys", json={"name": role, "role": role, **fields}).raise_for_status().json()["key"]
    )


def encode_wav(samples, subtype="PCM_16"):
    file = io.BytesIO()
    soundfile.write(file, samples, SAMPLE_RATE, subtype, format="WAV")
    return file.getvalue()


@cache
def load_wav(voice="john", name="probe-1"):
    return encode_wav(example(voice, name))


def get_speaker_url(speaker_id):
    return f"/v1/speakers/{quote(speaker_id, safe='')}"


def enroll(api, speaker_id, *recordings, headers=None, **params):
    files = [("audio", ("clip", recording)) for recording in recordings]
    return api.post(f"{get_speaker_url(speaker_id)}/enrollments", files=files, params=params, headers=headers)


def verify(api, speaker_id, recording, headers=None, **params):
    return api.post(f"{get_speaker_url(speaker_id)}/verify", content=recording, params=params, headers=headers)


def identify(api, recording, headers=None, **params):
    return api.post("/v1/identify", content=recording, params=params, headers=headers)


def encode_pcm(samples):
    return (samples * 32767).astype("<i2").tobytes()


@contextmanager
def open_stream(api, speaker_id, headers=None, **opening):
    """Without a `key` among the opening's fields, the client's own goes in the header."""
    url = (
        f"ws://127.0.0.1:{api.base_url.port}{api.base_url.path.rstrip('/')}{get_speaker_url(speaker_id)}/verify/stream"
    )
    headers = headers or ({} if "key" in opening else {"Authorization": api.headers["Authorization"]})
    with open_socket(url, additional_headers=headers, proxy=None) as socket:
        socket.send(json.dumps({"sample_rate": SAMPLE_RATE, "encoding": "pcm_s16le", **opening}))
        yield socket


def receive_events(socket):
    """Receive until the connection closes."""
    received = []
    with suppress(ConnectionClosed):
        while True:
            received.append(json.loads(socket.recv(timeout=30)))
    return received


def verify_stream(api, speaker_id, audio, chunk_bytes=640, **opening):
    """Return the last event."""
    with open_stream(api, speaker_id, **opening) as socket:
        with suppress(ConnectionClosed):
            for start in range(0, len(audio), chunk_bytes):
                socket.send(audio[start : start + chunk_bytes])
            socket.send('{"event": "end"}')
        return receive_events(socket)[-1]


def list_items(api, url, **params):
    return api.get(url, params=params).raise_for_status().json()["items"]


def reset_server(api):
    """Delete all speakers, and all keys but the built-in one."""
    for speaker in list_items(api, "/v1/speakers", limit=1000):
        api.delete(get_speaker_url(speaker["id"])).raise_for_status()
    for key in list_items(api, "/v1/keys", limit=1000):
        if not key["built_in"]:
            api.delete(f"/v1/keys/{key['id']}").raise_for_status()


def assert_problem(response, status, code):
    """Returns the detail."""
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json"), (
        response.text
    )
    problem = response.json()
    assert (problem["status"], problem["code"]) == (status, code), problem
    assert problem["type"] and problem["title"] and problem["detail"]
    return problem["detail"]


@contextmanager
def begin_request(api, request_line, headers):
    """A socket on which only the request headers have been sent."""
    head = "".join(f"{name}: {value}\r\n" for name, value in {"Host": "test", **headers}.items())
    with socket.create_connection((api.base_url.host, api.base_url.port), timeout=10) as connection:
        connection.sendall(f"{request_line} HTTP/1.1\r\n{head}\r\n".encode())
        yield connection


@contextmanager
def begin_upload(api, url, length):
    """A socket on which the service has admitted a request, and waits for its body."""
    headers = {"Authorization": api.headers["Authorization"], "Content-Length": length, "Expect": "100-continue"}
    with begin_request(api, f"POST {url}", headers) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        yield connection


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
