"""Connection limits that uvicorn has no options for.

The subclasses use only the interface of a custom uvicorn protocol (its constructor, `shutdown` and `retire`) and that
of `asyncio.Protocol`. They learn which requests are in progress from `ConnectionMiddleware`, through the ASGI state.
"""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn import Config
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from uvicorn.server import ServerState

from app.errors import InvalidRequestError

MAX_HEADER_BYTES = 2**18
DISCARD_DELAY_SECONDS = 0.0005  # per read and open connection, which bounds the total discard rate
FIRST_REQUEST_GRACE_SECONDS = 1
STREAM_GRACE_SECONDS = 20
MAX_UNAUTHENTICATED_BYTES = 2**15  # of a WebSocket, after its handshake; the longest opening message has half of this
UNAUTHENTICATED_CLOSE_SECONDS = 1  # for the client to read the error event
WEBSOCKET_READ_BYTES = 2**16


class Connection:
    """The state that a connection's protocols share with `ConnectionMiddleware`."""

    def __init__(self, transport: asyncio.Transport, idle_timeout_seconds: float) -> None:
        self.transport = transport
        self.total_requests = self.active_requests = self.idle_bytes = 0
        self.read_allowance_bytes = math.inf  # finite while a WebSocket is unauthenticated
        self._idle_timeout_seconds = idle_timeout_seconds
        self._close_timer: asyncio.TimerHandle | None = None
        self._stream_deadline: float | None = None
        self._receive_timeout: asyncio.Timeout | None = None
        self.schedule_close(idle_timeout_seconds)

    @contextmanager
    def track_request(self) -> Iterator[None]:
        """Suspend the idle timer. Unlike uvicorn's, it is not reset by trickling headers or a rejected body."""
        self.cancel_close()
        self.total_requests += 1
        self.active_requests += 1
        try:
            yield
        finally:
            self.active_requests -= 1
            self.idle_bytes = 0
            if not self.active_requests and not self.transport.is_closing():
                self.schedule_close(self._idle_timeout_seconds)

    @contextmanager
    def track_stream(self) -> Iterator[None]:
        try:
            with self.track_request():
                yield
        finally:
            self.transport.resume_reading()  # for the closing handshake
            if self.read_allowance_bytes < math.inf and not self.transport.is_closing():
                self.schedule_close(UNAUTHENTICATED_CLOSE_SECONDS)

    def schedule_close(self, delay_seconds: float) -> None:
        self.cancel_close()
        self._close_timer = asyncio.get_running_loop().call_later(delay_seconds, self.transport.close)

    def cancel_close(self) -> None:
        if self._close_timer is not None:
            self._close_timer.cancel()

    def schedule_stream_end(self, delay_seconds: float) -> None:
        self._stream_deadline = asyncio.get_running_loop().time() + delay_seconds
        if self._receive_timeout is not None:
            self._receive_timeout.reschedule(self._stream_deadline)

    def interrupt_receive(self) -> None:
        """A message that is already complete is still delivered."""
        if self._receive_timeout is not None and not self._receive_timeout.expired():
            self._receive_timeout.reschedule(0)

    async def receive_stream_message(self, receive: Receive) -> Message:
        """Return the next WebSocket message, or the `end` event once the deadline of a shutdown has passed.

        The socket is read only during this call, so what a client sends during authentication stays in the kernel.
        """
        if self.read_allowance_bytes:
            self.transport.resume_reading()
        deadline = self._stream_deadline if self.read_allowance_bytes else 0
        try:
            async with asyncio.timeout_at(deadline) as self._receive_timeout:
                return await receive()
        except TimeoutError:
            if not self.read_allowance_bytes:
                raise InvalidRequestError(
                    f"The stream sent {MAX_UNAUTHENTICATED_BYTES} bytes without a key. Begin with the opening message."
                ) from None
            return {"type": "websocket.receive", "text": '{"event": "end"}'}
        finally:
            self._receive_timeout = None
            self.transport.pause_reading()


def mark_authenticated(scope: Scope) -> None:
    """Lift a WebSocket's limit of `MAX_UNAUTHENTICATED_BYTES`."""
    if connection := scope["state"].get("connection"):
        connection.read_allowance_bytes = math.inf


@dataclass
class ConnectionMiddleware:
    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection: Connection | None = scope["state"].get("connection")
        if connection is None:  # the lifespan scope, or another ASGI server
            return await self.app(scope, receive, send)
        if scope["type"] == "websocket":
            with connection.track_stream():
                return await self.app(scope, partial(connection.receive_stream_message, receive), send)
        with connection.track_request():
            return await self.app(scope, receive, send)


class HttpProtocol(H11Protocol):
    """Based on h11, because httptools drops the body of a request with `Upgrade: h2c`."""

    def __init__(self, config: Config, server_state: ServerState, app_state: dict[str, Any], **options: Any) -> None:
        self._config, self._server_state, self._state = config, server_state, dict(app_state)
        super().__init__(config, server_state, self._state, **options)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._connection = self._state["connection"] = Connection(transport, self._config.timeout_keep_alive)
        super().connection_made(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._connection.cancel_close()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        """Throttle the rest of a rejected body. Many clients read the response only after they have sent all of it."""
        connection = self._connection
        if connection.active_requests or connection.idle_bytes <= MAX_HEADER_BYTES:
            connection.idle_bytes += len(data)
            super().data_received(data)
        else:
            connection.transport.pause_reading()
            delay_seconds = DISCARD_DELAY_SECONDS * len(self._server_state.connections)
            asyncio.get_running_loop().call_later(delay_seconds, self._resume_reading, data)

    def shutdown(self) -> None:
        """Serve the first request of a new connection: a gateway cannot retry one that it has begun to send."""
        if self._connection.total_requests:
            super().shutdown()
        else:
            self.retire(within=0)
            self._connection.schedule_close(FIRST_REQUEST_GRACE_SECONDS)

    def _resume_reading(self, delayed_data: bytes) -> None:
        if not self._connection.transport.is_closing():
            self._connection.transport.resume_reading()
            super().data_received(delayed_data)


class WebSocketProtocol(WebSocketsSansIOProtocol, asyncio.BufferedProtocol):
    """A buffered protocol chooses the size of each read, which enforces `MAX_UNAUTHENTICATED_BYTES`."""

    def __init__(self, config: Config, server_state: ServerState, app_state: dict[str, Any], **options: Any) -> None:
        super().__init__(config, server_state, app_state, **options)
        self._connection: Connection = app_state["connection"]
        self._connection.read_allowance_bytes = MAX_UNAUTHENTICATED_BYTES
        self._read_buffer = bytearray()

    def get_buffer(self, sizehint: int) -> bytearray:
        allowance_bytes = self._connection.read_allowance_bytes
        self._read_buffer = bytearray(int(min(allowance_bytes or math.inf, WEBSOCKET_READ_BYTES)))
        return self._read_buffer

    def buffer_updated(self, nbytes: int) -> None:
        connection, data, self._read_buffer = self._connection, self._read_buffer, bytearray()
        if not connection.read_allowance_bytes:  # the stream was rejected: discard, and end the closing handshake
            with suppress(OSError):
                connection.transport.write_eof()
            return
        connection.read_allowance_bytes -= nbytes
        self.data_received(bytes(data[:nbytes]))
        if not connection.read_allowance_bytes and connection.active_requests:
            connection.transport.pause_reading()
            connection.interrupt_receive()

    def connection_lost(self, exc: Exception | None) -> None:
        self._connection.cancel_close()
        super().connection_lost(exc)

    def pause_writing(self) -> None:
        """Abort. A stream's events never fill the write buffer; only unread pongs do."""
        self._connection.transport.abort()

    def shutdown(self) -> None:
        """Give an active stream `STREAM_GRACE_SECONDS`, then a verdict. uvicorn would close it immediately."""
        if self._connection.active_requests:
            self._connection.schedule_stream_end(STREAM_GRACE_SECONDS)
        else:
            super().shutdown()
