"""Admission control: limits on a worker's concurrent requests, buffered bodies and streams. Excess gets 503 at once.

Only the event loop uses these counters, so they need no lock.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from starlette.types import ASGIApp, Receive, Scope, Send

from app.api import problems
from app.errors import OverloadedError


@dataclass
class _QueueUsage:
    request_count: int = 0
    body_bytes: int = 0


@dataclass
class QueueSlot:
    """One admitted request, from its headers to the end of its response."""

    queue: _QueueUsage
    max_queue_bytes: int
    body_bytes: int = 0

    def reserve_bytes(self, byte_count: int) -> None:
        """Count received bytes. `Content-Length` reserves nothing, so a false one cannot exhaust the queue."""
        if self.queue.body_bytes + byte_count > self.max_queue_bytes:
            raise OverloadedError("The buffered uploads have reached VOXSEAL_QUEUE_MEGABYTES. Try again shortly.")
        self.queue.body_bytes += byte_count
        self.body_bytes += byte_count


@dataclass
class StreamLimiter:
    """A non-blocking semaphore for each phase of a stream. The route acquires it, as only it knows the phase."""

    max_streams: int
    _counts: Counter[str] = field(default_factory=Counter)

    @contextmanager
    def acquire(self, phase: str) -> Iterator[None]:
        if self._counts[phase] >= self.max_streams:
            raise OverloadedError("The open streams have reached VOXSEAL_MAX_STREAMS. Try again shortly.")
        self._counts[phase] += 1
        try:
            yield
        finally:
            self._counts[phase] -= 1


@dataclass
class AdmissionMiddleware:
    app: ASGIApp
    max_requests: int
    max_queue_bytes: int
    stream_limiter: StreamLimiter
    _queues: dict[str, _QueueUsage] = field(default_factory=lambda: defaultdict(_QueueUsage))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            scope["state"]["stream_limiter"] = self.stream_limiter
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        queue = self._queues[queue_name := _get_queue_name(scope)]
        if queue.request_count >= self.max_requests and queue_name != "liveness":
            error = OverloadedError("The queued requests have reached VOXSEAL_QUEUE_REQUESTS. Try again shortly.")
            return await problems.build_error_response(error)(scope, receive, send)
        slot = scope["state"]["queue_slot"] = QueueSlot(queue, self.max_queue_bytes)
        queue.request_count += 1
        try:
            return await self.app(scope, receive, send)
        finally:
            queue.request_count -= 1
            queue.body_bytes -= slot.body_bytes


def _get_queue_name(scope: Scope) -> str:
    """Separate the kinds of request, so that an overload of one does not block the others."""
    path: str = scope["path"].removeprefix(scope["root_path"])
    if path == "/healthz":
        return "liveness"
    if path in ("/readyz", "/metrics"):
        return "monitoring"
    if path.endswith("/enrollments/validate"):
        return "enrollments"
    if scope["method"] == "POST" and path.endswith(("/verify", "/enrollments", "/identify")):
        return path.rpartition("/")[2]
    return "other"
