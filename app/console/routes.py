"""Routes for the console's static files and its session endpoint."""

from pathlib import Path
from typing import Annotated

from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

from app.engine.enrollment import MIN_SPEECH_SECONDS
from app.storage.repositories.api_keys import ApiKey

STATIC_DIRECTORY = Path(__file__).with_name("static")

CSP_DIRECTIVES = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "media-src blob:",  # playback of a recording before upload
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # the browser rejects strings assigned to HTML sinks
)
STATIC_HEADERS = {
    "Content-Security-Policy": "; ".join(CSP_DIRECTIVES),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",  # prevents a mix of old and new modules after an upgrade
}
# `mimetypes` reads the Windows registry, which may map .js to text/plain; browsers do not execute that.
MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


class _ConsoleFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        name = "index.html" if path == "." else path
        response = await super().get_response(name, scope)
        response.headers.update(STATIC_HEADERS)
        if media_type := MEDIA_TYPES.get(Path(name).suffix):
            response.headers["Content-Type"] = f"{media_type}; charset=utf-8"
        return response


def mount_console(app: FastAPI, *, require_key: object) -> None:
    """Add the console's routes to `app`. `require_key` is the dependency that accepts an API key of any role."""

    @app.api_route("/console", methods=["GET", "HEAD"], include_in_schema=False)
    async def redirect_to_console() -> Response:
        return RedirectResponse("console/")  # relative, to work under any path prefix

    @app.get("/console/session", include_in_schema=False)
    async def get_session(key: Annotated[ApiKey, require_key]) -> Response:
        session = {"id": key.id, "name": key.name, "role": key.role, "enrollment_seconds": MIN_SPEECH_SECONDS}
        return JSONResponse(session, headers={"Cache-Control": "no-store"})

    app.mount("/console", _ConsoleFiles(directory=STATIC_DIRECTORY))
