"""Database maintenance commands. They use the server's settings, and are safe while servers are running."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from app.services.runtime import Runtime


def export_audio(
    output_directory: Annotated[Path, typer.Argument(file_okay=False, help="The directory to create.")],
) -> None:
    """Export all enrollment audio, decrypted, as a corpus for `train` and `calibrate`."""
    from app.services.exports import export_corpus

    with _open_configured_runtime() as runtime:
        counts = export_corpus(runtime, output_directory)
    typer.echo(f"Wrote {output_directory}. Speakers: {counts.speakers}. Recordings: {counts.recordings}.")
    if counts.speakers_without_audio:
        typer.echo(f"Speakers left out because no audio of theirs was kept: {counts.speakers_without_audio}.")


def rotate_key() -> None:
    """Re-encrypt all data with the first key in VOXSEAL_ENCRYPTION_KEY. Every server must already have that key."""
    from app.services.key_rotation import rotate_encryption_key

    with _open_configured_runtime() as runtime:
        rotation = rotate_encryption_key(runtime)
    typer.echo(f"Values encrypted again: {rotation.reencrypted_count}. Keys retired: {rotation.retired_key_count}.")
    typer.echo("The database needs only the first key now. Earlier backups still need theirs.")


def compact_database() -> None:
    """Rewrite the database files to remove all traces of deleted data. Blocks requests while it runs."""
    with _open_configured_runtime() as runtime:
        runtime.database.vacuum()
    typer.echo("Compacted.")


def _open_configured_runtime() -> AbstractContextManager[Runtime]:
    from app.services.startup import open_runtime
    from app.settings import Settings

    return open_runtime(Settings.load())
