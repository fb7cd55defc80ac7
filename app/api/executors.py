"""Thread pools for computation and database access, neither of which may run on the event loop."""

import asyncio
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from threading import Event

from app.errors import OverloadedError
from app.storage.locks import worker_slot_released

QUEUE_TIMEOUT_SECONDS = 20  # by then the client has probably timed out


class WorkerPool:
    """Threads for one kind of work, which bounds its memory and isolates it from the other kinds."""

    def __init__(self, name: str, thread_count: int) -> None:
        self._executor = ThreadPoolExecutor(thread_count, name)

    def run[**P, T](self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> asyncio.Future[T]:
        """Call `function` on a thread, in the current context, which holds the request id."""
        queued_at = time.monotonic()

        def call_function() -> T:
            check_queue_timeout(queued_at)
            return function(*args, **kwargs)

        return asyncio.wrap_future(self._executor.submit(copy_context().run, call_function))


class ElasticWorkerPool(WorkerPool):
    """`thread_count` slots. A job that waits for a row lock keeps its thread, and releases its slot for good."""

    def __init__(self, name: str, thread_count: int) -> None:
        super().__init__(f"{name} slot", thread_count)
        self._job_executor = ThreadPoolExecutor(sys.maxsize, name)  # admission control bounds the jobs

    def run[**P, T](self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> asyncio.Future[T]:
        def hold_slot() -> Future[T]:
            worker_slot_released.set(released := Event())
            job = self._job_executor.submit(copy_context().run, lambda: function(*args, **kwargs))
            job.add_done_callback(lambda _: released.set())
            released.wait()
            return job

        async def await_job(slot: asyncio.Future[Future[T]]) -> T:
            return await asyncio.wrap_future(await slot)

        return asyncio.create_task(await_job(super().run(hold_slot)))


def check_queue_timeout(queued_at: float) -> None:
    if time.monotonic() > queued_at + QUEUE_TIMEOUT_SECONDS:
        raise OverloadedError(f"The request was queued for over {QUEUE_TIMEOUT_SECONDS} s. Try again shortly.")


# CPU-bound threads contend for the GIL, so the pools are small. Worker processes use the other cores.
ENROLLMENT_POOL = ElasticWorkerPool("enroll", 2)
IDENTIFICATION_POOL = ElasticWorkerPool("identify", 2)
STREAM_POOL = ElasticWorkerPool("stream", 2)
COMMIT_POOL = ElasticWorkerPool("commit", 4)  # for verifications that wait for a row lock
