"""Commands that back up and restore the database. They take the server's settings."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.terminal import print_line
from app.errors import InvalidRequestError

if TYPE_CHECKING:
    from app.services.receipts import Receipts
    from app.services.restore import AppliedReceipts


def create_backup(file: Annotated[Path, typer.Argument(help="The backup file to create.")]) -> None:
    """Back up the SQLite or PostgreSQL database. Safe while the service is running."""
    from app.services import backup
    from app.settings import Settings

    backup.back_up_database(Settings.load(), file)
    print_line(f"Wrote {file}. Restoring it needs the encryption key: store that separately.")
    print_line("Voiceprints and audio are encrypted. Speaker ids, metadata, references and the audit log are not.")


def restore_backup(
    file: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="From `voxseal backup` or `pg_dump --format custom`.")
    ],
    receipt_files: Annotated[
        list[Path] | None,
        typer.Option("--receipts", exists=True, dir_okay=False, help="A log, or any text with receipts. Repeatable."),
    ] = None,
    allow_no_history: Annotated[
        bool, typer.Option("--no-history", help="Restore even if nothing records the later erasures and revocations.")
    ] = False,
    is_confirmed: Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")] = False,
) -> None:
    """Replace the database with a backup, keeping the erasures, opt-outs and key revocations made since."""
    from app.services import restore
    from app.settings import Settings

    settings, receipts = Settings.load(), _read_receipts(receipt_files or [])
    if not is_confirmed:
        question = (
            f"Replace {settings.database.set(query={})}? Enrollments and verifications since the backup are lost."
        )
        typer.confirm(question, abort=True)
    result = restore.restore_database(settings, file, receipts, allow_no_history=allow_no_history)
    print_line(f"Restored {file}.")
    if result.used_replaced_database:
        print_line("Erasures, opt-outs and revocations were carried forward from the replaced database.")
    elif receipts:
        print_line("There was no database to carry forward from. Only what the receipts record was applied.")
    else:
        print_line(
            "Warning: there was no database to carry forward from, and no receipts. Speakers erased, ids opted out "
            "and keys revoked since the backup work again. Run `voxseal apply-erasures` on any logs that you find.",
            err=True,
        )
    _print_applied_receipts(result.applied)


def apply_erasures(
    files: Annotated[list[Path], typer.Argument(exists=True, dir_okay=False, help="Logs or other text with receipts.")],
) -> None:
    """After a restore, repeat the erasures, opt-outs and key revocations that the receipts record."""
    from app.services.restore import apply_receipts
    from app.services.startup import open_runtime
    from app.settings import Settings

    receipts = _read_receipts(files)
    with open_runtime(Settings.load()) as runtime:
        applied = apply_receipts(runtime, receipts)
    _print_applied_receipts(applied, prefix=f"Receipts read: {len(receipts.erasures)}. ")


def _read_receipts(files: list[Path]) -> Receipts:
    from app.services.receipts import Receipts

    receipts = Receipts()
    for file in files:
        with file.open("rb") as lines:
            if not receipts.parse_lines(lines):
                print_line(f"Warning: {file} contains no receipt. If it is compressed, decompress it.", err=True)
        if _has_next_cursor(file):
            print_line(f"Warning: {file} is not the last page of receipts. Follow its next_cursor.", err=True)
    if files and not receipts:
        raise InvalidRequestError("No receipt was found. Pass logs or GET /v1/erasures responses that contain vxe_...")
    return receipts


def _has_next_cursor(file: Path) -> bool:
    with file.open("rb") as text:
        text.seek(max(0, file.stat().st_size - 1000))
        tail = text.read().replace(b"\0", b"")  # as in `Receipts.parse_lines`, for UTF-16
    return re.search(rb'"next_cursor":\s*"[^"]+"\s*}\s*$', tail) is not None


def _print_applied_receipts(applied: AppliedReceipts, prefix: str = "") -> None:
    print_line(f"{prefix}Speakers erased: {applied.erased_count}. The database held {applied.speaker_count}.")
    if not applied.speaker_count:
        print_line("Warning: the database is empty. Check VOXSEAL_DATA_DIR or VOXSEAL_DATABASE_URL.", err=True)
    print_line(f"Opt-outs in force: {applied.opt_out_count}. Keys revoked: {len(applied.revoked_keys)}.")
    for key in applied.revoked_keys:
        print_line(f"Revoked: {key.name} ({key.id})")
