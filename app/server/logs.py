"""Logging as JSON lines or as text. Neither format contains speaker ids, references or keys."""

import json
import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from app.errors import VoxsealError

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def build_log_config(*, as_json: bool) -> dict[str, Any]:
    """Return the argument of `logging.config.dictConfig`, which uvicorn calls in every process."""
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "handlers": {"stderr": {"()": f"{__name__}.create_handler", "as_json": as_json}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {
            "app": {"level": "INFO"},
            "uvicorn.error": {"level": "INFO"},
            "python_multipart": {"level": "CRITICAL"},  # it quotes malformed uploads
            "psycopg": {"level": "ERROR"},  # its warnings quote the server's errors, and those quote rows
        },
    }


def create_handler(*, as_json: bool) -> logging.Handler:
    logging.captureWarnings(True)  # otherwise they bypass the formatter
    stderr = logging.StreamHandler()
    stderr.addFilter(lambda record: '"WebSocket %s"' not in str(record.msg))  # uvicorn's, with the speaker's id
    stderr.addFilter(lambda record: record.msg != "Unsupported upgrade request.")  # h2c, which is served as HTTP/1.1
    stderr.setFormatter(JsonFormatter() if as_json else TextFormatter("%(asctime)s %(levelname)s %(message)s"))
    return stderr


class TextFormatter(logging.Formatter):
    def formatException(self, info: Any) -> str:  # noqa: N802
        """Omit the messages of other libraries' exceptions, which may quote a row, a path or a key."""
        chain: list[BaseException] = []
        error = info[1]
        while error is not None and error not in chain:
            chain.append(error)
            error = error.__cause__ or error.__context__
        return "\nwhich led to:\n".join(map(_format_error, reversed(chain)))


class JsonFormatter(TextFormatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
            "request_id": request_id.get(),
            **getattr(record, "fields", {}),
            "traceback": record.exc_info and self.formatException(record.exc_info),
        }
        return json.dumps({name: value for name, value in entry.items() if value is not None})


def _format_error(error: BaseException) -> str:
    name = f"{type(error).__module__}.{type(error).__qualname__}".removeprefix("builtins.")
    message = str(error) if isinstance(error, VoxsealError) else getattr(error, "strerror", None)
    return "".join(traceback.format_tb(error.__traceback__)) + (f"{name}: {message}" if message else name)
