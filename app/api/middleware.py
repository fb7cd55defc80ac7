"""The middleware stack."""

import logging
from dataclasses import dataclass
from typing import Any, cast

from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from app.api import problems
from app.api.access_log import AccessLogMiddleware
from app.api.admission import AdmissionMiddleware, StreamLimiter
from app.errors import InvalidRequestError
from app.server.protocols import ConnectionMiddleware
from app.settings import Settings

logger = logging.getLogger(__name__)


def build_middleware(settings: Settings) -> list[Middleware]:
    """Return the stack, outermost first. The order gives error responses a request id and CORS headers too."""
    proxies = Middleware(cast(Any, ProxyHeadersMiddleware), [str(network) for network in settings.trusted_proxies])
    cors = Middleware(
        CORSMiddleware,
        allow_origins=settings.cors_origins,
        allow_methods=["GET", "POST", "PUT", "PATCH", "DELETE"],
        allow_headers=["Authorization", "Content-Type", "X-Request-ID"],
        expose_headers=["Erasure-Receipt", "Opt-Out-Receipt", "Retry-After", "X-Request-ID"],
    )
    stream_limiter = StreamLimiter(settings.max_streams)
    return [
        Middleware(ConnectionMiddleware),
        *([proxies] if settings.trusted_proxies else []),
        *([Middleware(PathPrefixMiddleware, settings.path_prefix)] if settings.path_prefix else []),
        Middleware(AccessLogMiddleware),
        *([cors] if settings.cors_origins else []),
        Middleware(InternalErrorMiddleware),
        Middleware(AdmissionMiddleware, settings.queue_requests, settings.queue_megabytes * 2**20, stream_limiter),
        Middleware(EncodedSlashMiddleware),
    ]


@dataclass
class PathPrefixMiddleware:
    """Accepts paths with and without `prefix`: some gateways strip it, and health checks omit it."""

    app: ASGIApp
    prefix: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            scope["root_path"] = self.prefix
            if not scope["path"].startswith(f"{self.prefix}/"):
                scope["path"] = self.prefix + scope["path"]
        await self.app(scope, receive, send)


@dataclass
class InternalErrorMiddleware:
    """Turns an unhandled exception into a 500. Starlette's own handler is outermost, where the request id is unset."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        can_respond = scope["type"] == "http"

        async def track_send(message: Message) -> None:
            nonlocal can_respond
            can_respond = False
            await send(message)

        try:
            await self.app(scope, receive, track_send)
        except Exception:
            if not can_respond:
                raise
            logger.exception("A request failed.")
            await problems.ProblemResponse(problems.INTERNAL_ERROR)(scope, receive, send)


@dataclass
class EncodedSlashMiddleware:
    """Rejects `%2F`. Routing uses the decoded path, so the id `john/enrollments/1` would match another route."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        if b"%2f" in scope.get("raw_path", b"").lower():
            error = InvalidRequestError("An id must not contain a slash. Use another separator.")
            app = problems.build_error_response(error)
        await app(scope, receive, send)
