"""Run the application in one process or several, until a signal ends them."""

import sys
from contextlib import nullcontext, suppress
from typing import Any

from prometheus_client import start_http_server
from uvicorn import Config, Server
from uvicorn.config import STARTUP_FAILURE

from app.errors import InvalidSettingsError
from app.server import metrics
from app.server.protocols import MAX_HEADER_BYTES, HttpProtocol, WebSocketProtocol
from app.server.supervisor import Supervisor
from app.settings import Settings

SHUTDOWN_GRACE_SECONDS = 30  # for requests in flight at SIGTERM, in addition to the upload timeout

UVICORN_OPTIONS: dict[str, Any] = {
    # uvloop accepts one connection per iteration, so under overload new ones, /healthz included, wait for seconds.
    "loop": "asyncio",
    "http": HttpProtocol,
    "h11_max_incomplete_event_size": MAX_HEADER_BYTES,
    "ws": WebSocketProtocol,
    "ws_max_size": 4 * 2**20,
    "ws_per_message_deflate": False,  # audio compresses poorly, and each stream would hold a compressor
    "ws_ping_interval": None,  # streams have their own timeouts
    "lifespan": "on",
    "access_log": False,  # it would log speaker ids; the application writes its own
    "proxy_headers": False,  # it would trust loopback; the application applies `trusted_proxies`
    "server_header": False,
    "timeout_keep_alive": 75,  # over the usual 60 s of load balancers, which fail a request if the server closes first
    "timeout_worker_healthcheck": 30,  # a busy machine must not get workers killed
}


def run_server(settings: Settings, host: str, port: int, worker_count: int, log_config: dict[str, Any]) -> None:
    config = Config(
        "app.main:create_app",
        factory=True,
        host=host,
        port=port,
        workers=worker_count,
        log_config=log_config,
        timeout_graceful_shutdown=round(settings.upload_timeout_seconds) + SHUTDOWN_GRACE_SECONDS,
        **UVICORN_OPTIONS,
    )
    with metrics.enable_multiprocess_metrics() if worker_count > 1 else nullcontext(), suppress(KeyboardInterrupt):
        if settings.metrics_port:
            _serve_metrics(host, settings.metrics_port)
        if worker_count > 1:
            (supervisor := Supervisor(config)).run()
            failed = any(process.exitcode == STARTUP_FAILURE for process in supervisor.processes)
        else:
            (server := Server(config)).run()
            failed = not server.started
        if failed:
            sys.exit(STARTUP_FAILURE)


def _serve_metrics(host: str, port: int) -> None:
    try:
        start_http_server(port, host, metrics.get_registry())
    except OSError as error:
        raise InvalidSettingsError(
            f"VOXSEAL_METRICS_PORT: port {port} on {host} can't be opened ({error.strerror}). Choose another."
        ) from None
