"""Each module of this directory injects one fault and prints its measurements. `benchmarks.drills` runs them too."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.api.support import enroll, load_wav


def require_postgresql(settings):
    if settings.database.get_backend_name() == "sqlite":
        pytest.skip("This fault needs a database server.")


@contextmanager
def create_shared_directory():
    """Unlike `tmp_path`, it is accessible to the `postgres` user."""
    with tempfile.TemporaryDirectory(prefix="voxseal-fault-") as name:
        (directory := Path(name)).chmod(0o755)
        yield directory


def enroll_examples(api, *voices):
    for voice in voices:
        enroll(api, voice, load_wav(voice, "enroll")).raise_for_status()


def time_request(request):
    """Return the problem of a response or of a stream's last event, and the duration in seconds."""
    started_at = time.monotonic()
    response = request()
    body = response if isinstance(response, dict) else response.json() if response.content else {}
    return (body.get("status"), body.get("code")), time.monotonic() - started_at


def assert_unavailable(requests, max_seconds):
    """Send `requests` concurrently. Return the longest duration."""
    with ThreadPoolExecutor(len(requests)) as pool:
        problems, durations = zip(*pool.map(time_request, requests), strict=True)
    assert set(problems) == {(503, "storage_unavailable")}, problems
    assert max(durations) < max_seconds
    return max(durations)
