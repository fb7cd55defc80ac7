"""A request id, an access log entry and metrics for every request."""

import logging
import re
import secrets
import time
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.server import logs, metrics

# Without underscores, so that a caller can't put a generated key or an erasure receipt into the log.
REQUEST_ID_PATTERN = re.compile(r"[A-Za-z0-9.:=-]{1,128}")
METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
RESPONSE_START_TYPES = {"http.response.start", "websocket.accept", "websocket.http.response.start"}

logger = logging.getLogger("app.access")


@dataclass
class AccessLogMiddleware:
    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        start, status = time.perf_counter(), 500 if scope["type"] == "http" else 403
        client_request_id = Headers(scope=scope).get("x-request-id", "")
        request_id = client_request_id if REQUEST_ID_PATTERN.fullmatch(client_request_id) else secrets.token_hex(16)

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] in RESPONSE_START_TYPES:
                status = message.get("status", 101)
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", request_id.encode())]
            await send(message)

        token = logs.request_id.set(request_id)
        try:
            return await self.app(scope, receive, send_with_id)
        finally:
            _record_request(scope, status, time.perf_counter() - start)
            logs.request_id.reset(token)


def _record_request(scope: Scope, status: int, seconds: float) -> None:
    """Record the route template, because the path and the query contain speaker ids, even if no route matches."""
    method = scope.get("method", "GET")
    if method not in METHODS:  # bounds the cardinality of the label
        method = "OTHER"
    route, code = getattr(scope.get("route"), "path", "-"), scope["state"].get("problem_code")
    metrics.REQUESTS.labels(method, route, status, code or "").inc()
    metrics.DURATIONS.labels(method, route).observe(seconds)
    fields = {
        "method": method,
        "route": route,
        "status": status,
        "code": code,
        "duration_ms": round(1000 * seconds, 1),
        "client": scope["client"] and scope["client"][0],
        "scheme": scope["scheme"],
    }
    logger.info("%s %s %d %.1f ms", method, route, status, 1000 * seconds, extra={"fields": fields})
