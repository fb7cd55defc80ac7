"""The `speakers list`, `speakers show` and `speakers erase` commands."""

import json
from typing import Annotated

import typer

from app.cli.connection import open_client
from app.cli.options import AsJson, SpeakerId
from app.cli.terminal import escape_unprintable, format_table, print_result

commands = typer.Typer(help="List, show and erase the speakers of a running service.", no_args_is_help=True)


@commands.command("list")
def list_speakers(as_json: AsJson = False) -> None:
    """List all speakers, oldest first."""
    with open_client(as_json=as_json) as client:
        speakers = list(client.list_speakers())
    rows = [
        (speaker["id"], speaker["status"], f"{speaker['speech_seconds']:.1f} s", speaker["created_at"][:10])
        for speaker in speakers
    ]
    lines = format_table([("ID", "STATUS", "SPEECH", "CREATED"), *rows]) if rows else ["There are no speakers."]
    print_result({"items": speakers, "next_cursor": None}, lines, as_json=as_json)


@commands.command("show")
def show_speaker(speaker_id: SpeakerId, as_json: AsJson = False) -> None:
    """Show one speaker."""
    with open_client(as_json=as_json) as client:
        speaker = client.get_speaker(speaker_id)
    rows = [
        (name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
        for name, value in speaker.items()
        if value not in (None, {})
    ]
    print_result(speaker, format_table(rows), as_json=as_json)


@commands.command("erase")
def erase_speaker(
    speaker_id: SpeakerId,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Skip the confirmation prompt.")] = False,
    as_json: AsJson = False,
) -> None:
    """Permanently erase a speaker's voiceprint, recordings and ID."""
    with open_client(as_json=as_json) as client:
        if not yes:
            client.get_speaker(speaker_id)  # fails on an unknown ID before the prompt
            typer.confirm(
                escape_unprintable(f"Erase {speaker_id} from {client.settings.url} for good?"), abort=True, err=True
            )
        receipt = client.erase_speaker(speaker_id)
    lines = [f"Erased {speaker_id}.", f"Receipt, which erases them again after a restore: {receipt}"]
    print_result({"id": speaker_id, "receipt": receipt}, lines, as_json=as_json)
