"""The `voxseal` command."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from app.cli import backups, enrollment, evaluation, experiments, maintenance, server, speakers, training, verification
from app.cli.terminal import print_line
from app.errors import VoxsealError


class ErrorHandlingGroup(TyperGroup):
    """Prints an expected error as one line instead of a traceback, and exits with 1."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (VoxsealError, OSError) as error:
            print_line(f"Error: {error}", err=True)
            raise typer.Exit(1) from error


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version  # slow to import

        print_line(f"voxseal {version('voxseal')}")
        raise typer.Exit


def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


cli = typer.Typer(
    cls=ErrorHandlingGroup,
    callback=_declare_global_options,
    help="Speaker verification as a service. Configured by VOXSEAL_* environment variables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
cli.command("serve")(server.start_server)
cli.command("enroll")(enrollment.enroll_speakers)
cli.command("verify", cls=verification.VerdictCommand)(verification.verify_speaker)
cli.command("identify", cls=verification.VerdictCommand)(verification.identify_speaker)
cli.add_typer(speakers.commands, name="speakers")
cli.command("migrate")(server.migrate_database)
cli.command("reset-admin-key")(server.reset_admin_key)
cli.command("backup")(backups.create_backup)
cli.command("restore")(backups.restore_backup)
cli.command("apply-erasures")(backups.apply_erasures)
cli.command("export")(maintenance.export_audio)
cli.command("rotate-key")(maintenance.rotate_key)
cli.command("compact")(maintenance.compact_database)
cli.command()(training.train)
cli.command()(training.calibrate)
cli.command()(evaluation.evaluate)
cli.add_typer(experiments.commands, name="experiment")
