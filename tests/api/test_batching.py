"""The batch queue, and the isolation of the event loop from slow requests and database waits."""

import asyncio
import threading

import pytest
from sqlalchemy import Engine, event

from app.api import batching, executors
from app.api.batching import BatchQueue
from app.errors import OverloadedError
from app.server import logs
from app.services import verifications
from tests.api.support import (
    encode_pcm,
    enroll,
    identify,
    load_wav,
    verify,
    verify_stream,
)
from tests.audio.transcoding import example


def submit_items(process_batch, items):
    async def gather_results():
        queue = BatchQueue("test", process_batch)
        return await asyncio.wait_for(asyncio.gather(*map(queue.submit, items), return_exceptions=True), 30)

    return asyncio.run(gather_results())


def test_each_item_gets_its_own_result_from_a_bounded_batch():
    def process_batch(items):
        batches.append(items)
        return [ValueError(item) if item % 3 else item for item in items]

    batches = []
    results = submit_items(process_batch, range(200))
    assert list(map(repr, results)) == [repr(ValueError(item) if item % 3 else item) for item in range(200)]
    assert sorted(item for batch in batches for item in batch) == list(range(200))
    assert max(map(len, batches)) == batching.MAX_BATCH_SIZE


@pytest.mark.parametrize("slow_batch_seconds", [0, 10])
def test_unprocessed_items_return_to_the_queue(monkeypatch, slow_batch_seconds):
    monkeypatch.setattr(batching, "SLOW_BATCH_SECONDS", slow_batch_seconds)
    assert submit_items(lambda items: items[:3], range(40)) == list(range(40))


def test_a_failed_batch_fails_all_of_its_items():
    assert {type(result) for result in submit_items(lambda items: 1 / 0, range(40))} == {ZeroDivisionError}


def test_items_past_the_queue_timeout_are_not_processed(monkeypatch):
    monkeypatch.setattr(executors, "QUEUE_TIMEOUT_SECONDS", -1)
    assert {type(result) for result in submit_items(list, range(40))} == {OverloadedError}


def test_a_batch_logs_the_request_ids_of_all_its_items():
    async def submit_three():
        queue, futures = BatchQueue("test", lambda items: [logs.request_id.get()] * len(items)), []
        for request_id in "abc":
            logs.request_id.set(request_id)
            futures.append(queue.submit(request_id))
        return await asyncio.gather(*futures)

    assert asyncio.run(submit_three()) == ["a b c"] * 3


def test_slow_batches_overlap_up_to_the_concurrency_limit(monkeypatch):
    monkeypatch.setattr(batching, "MAX_BATCH_SIZE", 1)
    monkeypatch.setattr(batching, "SLOW_BATCH_SECONDS", 0.001)
    barrier = threading.Barrier(batching.MAX_CONCURRENT_BATCHES, timeout=10)
    results = submit_items(lambda _: [barrier.wait()], range(2 * barrier.parties))
    assert sorted(results) == sorted([*range(barrier.parties)] * 2)


def test_the_service_responds_while_a_probe_is_scored(api, john, inject_before_call):
    inject_before_call(verifications, "verify_probe", lambda: api.get("/v1/speakers").raise_for_status())
    assert verify(api, "john", load_wav()).json()["verdict"] == "accept"


def test_no_statement_runs_on_the_event_loop(api, request):
    def record_thread(*_):
        is_on_loop.append(asyncio._get_running_loop() is not None)

    is_on_loop = []
    event.listen(Engine, "before_cursor_execute", record_thread)
    request.addfinalizer(lambda: event.remove(Engine, "before_cursor_execute", record_thread))
    enroll(api, "john", load_wav("john", "enroll")).raise_for_status()
    verify(api, "john", load_wav()).raise_for_status()
    identify(api, load_wav()).raise_for_status()
    assert verify_stream(api, "john", encode_pcm(example()), 10**6)["event"] == "verdict"
    api.patch("/v1/speakers/john", json={}).raise_for_status()
    for url, methods in api.get("/openapi.json").json()["paths"].items():
        if "get" in methods:
            assert api.get(url.format(speaker_id="john", verification_id="unknown")).status_code in (200, 404)
    assert set(is_on_loop) == {False}
