"""The `serve`, `migrate` and `reset-admin-key` commands."""

import logging.config
import sys
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from app.services.startup import StartupReport
    from app.settings import Settings

MAX_DEFAULT_WORKERS = 8  # each worker uses memory and database connections

logger = logging.getLogger(__name__)


def start_server(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 8000,
    workers: Annotated[
        int | None,
        typer.Option(
            min=1, show_default=f"one per core, up to {MAX_DEFAULT_WORKERS}", help="The number of worker processes."
        ),
    ] = None,
    migrate: Annotated[bool, typer.Option(help="Apply database migrations first.")] = True,
) -> None:
    """Initialize the database, load the model and serve the HTTP API."""
    from app import cpu
    from app.server import logs
    from app.server.workers import run_server

    settings, report = _initialize_service(migrate=migrate)
    as_json = settings.log_format == "json" if settings.log_format else not sys.stderr.isatty()
    logging.config.dictConfig(log_config := logs.build_log_config(as_json=as_json))
    (_log_startup_report if as_json else _print_startup_report)(settings, report)
    run_server(settings, host, port, workers or min(cpu.get_cpu_count(), MAX_DEFAULT_WORKERS), log_config)


def migrate_database() -> None:
    """Create or upgrade the database schema without starting the server."""
    _print_startup_report(*_initialize_service(migrate=True))


def reset_admin_key() -> None:
    """Replace a lost or leaked admin key. The old key is revoked immediately."""
    from app.services import admin_key
    from app.settings import Settings

    settings = Settings.load()
    generated_key, receipt = admin_key.replace_admin_key(settings)
    typer.echo("The old admin key no longer works.")
    if receipt:
        typer.echo(f"Receipt: {receipt}. Keep it with the servers' logs, for `voxseal restore --receipts`.")
    typer.echo(_format_admin_key(settings, generated_key))


def _initialize_service(*, migrate: bool) -> tuple[Settings, StartupReport]:
    from app.services.startup import initialize_database
    from app.settings import Settings

    settings = Settings.load()
    return settings, initialize_database(settings, migrate=migrate)


def _print_startup_report(settings: Settings, report: StartupReport) -> None:
    typer.echo("\n".join(_format_summary(settings, report.model_id, report.generated_admin_key)))
    for warning in report.warnings:
        typer.echo(f"Warning: {warning}", err=True)


def _log_startup_report(settings: Settings, report: StartupReport) -> None:
    for line in _format_summary(settings, report.model_id, generated_key=None):
        logger.info("%s", line)
    for warning in report.warnings:
        logger.warning("%s", warning)


def _format_summary(settings: Settings, model_id: str, generated_key: str | None) -> list[str]:
    return [
        f"Database:  {settings.database.set(query={})}",  # str(URL) masks the password, but not one in the query
        f"Model:     {model_id}",
        _format_admin_key(settings, generated_key),
    ]


def _format_admin_key(settings: Settings, generated_key: str | None) -> str:
    from app.services import admin_key

    location = "from VOXSEAL_ADMIN_KEY" if settings.admin_key else f"in {admin_key.get_admin_key_path(settings)}"
    if generated_key and sys.stdout.isatty():  # redirected output may be a log
        location = f"{generated_key} (also {location})"
    return f"Admin key: {location}"
