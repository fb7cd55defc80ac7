"""Dynamic batching: concurrent requests share one thread switch, their queries and one transaction."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from app.api.executors import WorkerPool, check_queue_timeout
from app.errors import OverloadedError
from app.server import logs

MAX_BATCH_SIZE = 16
MAX_CONCURRENT_BATCHES = 4
SLOW_BATCH_SECONDS = 0.2


@dataclass(frozen=True)
class _Entry[Item, Result]:
    item: Item
    future: asyncio.Future[Result]
    queued_at: float = field(default_factory=time.monotonic)
    request_id: str | None = field(default_factory=logs.request_id.get)


class BatchQueue[Item, Result]:
    """Calls `process_batch` on a thread. It must return a result or an exception for each item, in order.
    It may stop after any item but must process the first; the remaining items return to the front of the queue.

    Batches only items that are already queued; adds no delay. Batches run one at a time, since threads would contend
    for the GIL, but one that exceeds `SLOW_BATCH_SECONDS` no longer delays the next.
    """

    def __init__(self, name: str, process_batch: Callable[[list[Item]], Sequence[Result | Exception]]) -> None:
        self._process_batch = process_batch
        self._pool = WorkerPool(name, MAX_CONCURRENT_BATCHES)
        self._entries: deque[_Entry[Item, Result]] = deque()
        self._dispatcher: asyncio.Task[None] | None = None
        self._running: set[asyncio.Task[None]] = set()

    def submit(self, item: Item) -> asyncio.Future[Result]:
        entry = _Entry[Item, Result](item, asyncio.get_running_loop().create_future())
        self._entries.append(entry)
        self._start_dispatcher()
        return entry.future

    def _start_dispatcher(self) -> None:
        if self._dispatcher is None or self._dispatcher.done():
            self._dispatcher = asyncio.create_task(self._dispatch_batches())

    async def _dispatch_batches(self) -> None:
        while batch := self._pop_batch():
            self._running.add(task := asyncio.create_task(self._run_batch(batch)))
            await asyncio.wait([task], timeout=SLOW_BATCH_SECONDS)
            self._running = {task for task in self._running if not task.done()}
            if len(self._running) == MAX_CONCURRENT_BATCHES:
                _, self._running = await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED)

    def _pop_batch(self) -> list[_Entry[Item, Result]]:
        batch: list[_Entry[Item, Result]] = []
        while self._entries and len(batch) < MAX_BATCH_SIZE:
            entry = self._entries.popleft()
            try:
                check_queue_timeout(entry.queued_at)
                batch.append(entry)
            except OverloadedError as error:
                _resolve_future(entry.future, error)
        return batch

    async def _run_batch(self, batch: list[_Entry[Item, Result]]) -> None:
        logs.request_id.set(" ".join(entry.request_id for entry in batch if entry.request_id) or None)
        try:
            results = await self._pool.run(self._process_batch, [entry.item for entry in batch])
        except Exception as error:
            results = [error] * len(batch)
        for entry, result in zip(batch, results, strict=False):
            _resolve_future(entry.future, result)
        if unprocessed := batch[len(results) :]:
            self._entries.extendleft(reversed(unprocessed))
            self._start_dispatcher()


def _resolve_future[Result](future: asyncio.Future[Result], result: Result | Exception) -> None:
    if future.cancelled():
        return
    if isinstance(result, Exception):
        future.set_exception(result)
    else:
        future.set_result(result)
