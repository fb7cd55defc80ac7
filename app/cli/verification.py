"""The `verify` and `identify` commands."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from app.cli.connection import open_client
from app.cli.options import AsJson, Channel, Encoding, SampleRate, SpeakerId
from app.cli.terminal import format_table, print_result

if TYPE_CHECKING:
    from app.cli.client import JsonObject

EXIT_CODES = {"accept": 0, "reject": 3}  # 1 is a runtime error, and 2 a usage error
EXIT_UNDECIDED = 4

ProbeFile = Annotated[Path, typer.Argument(readable=False, metavar="FILE", help="About 5 s of speech.")]
Reference = Annotated[str | None, typer.Option(help="Your ID for the login or call, for the audit log.")]


class VerdictCommand(TyperCommand):
    """Accepts --help only as the sole argument.

    Help exits with 0, so a speaker ID of "--help" would otherwise be indistinguishable from an accept.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if len(args) > 1:
            ctx.help_option_names = []
        return super().parse_args(ctx, args)


def verify_speaker(
    speaker_id: SpeakerId,
    file: ProbeFile,
    reference: Reference = None,
    channel: Channel = None,
    encoding: Encoding = None,
    sample_rate: SampleRate = None,
    as_json: AsJson = False,
) -> None:
    """Verify that a recording is of the speaker. Exit code: 0 accept, 3 reject, 4 undecided, 1 error."""
    from app.cli.client import read_audio

    with open_client(as_json=as_json) as client:
        result = client.verify_speaker(
            speaker_id,
            read_audio(file),
            reference=reference,
            channel=channel,
            encoding=encoding,
            sample_rate=sample_rate,
        )
    _exit_with_verdict(result, as_json=as_json)


def identify_speaker(
    file: ProbeFile,
    speaker_ids: Annotated[
        list[str] | None, typer.Option("--speaker", metavar="ID", help="Search only this speaker. Repeatable.")
    ] = None,
    limit: Annotated[int | None, typer.Option(show_default="5", help="The maximum number of candidates.")] = None,
    reference: Reference = None,
    channel: Channel = None,
    encoding: Encoding = None,
    sample_rate: SampleRate = None,
    as_json: AsJson = False,
) -> None:
    """Identify the speaker of a recording. Exit code: 0 for a match, otherwise as for `verify`."""
    from app.cli.client import read_audio

    with open_client(as_json=as_json) as client:
        result = client.identify_speaker(
            read_audio(file),
            speaker_id=speaker_ids,
            limit=limit,
            reference=reference,
            channel=channel,
            encoding=encoding,
            sample_rate=sample_rate,
        )
    _exit_with_verdict(result, as_json=as_json)


def _exit_with_verdict(result: JsonObject, *, as_json: bool) -> None:
    print_result(result, _format_verdict(result), as_json=as_json)
    raise typer.Exit(EXIT_CODES.get(result["verdict"], EXIT_UNDECIDED))


def _format_verdict(result: JsonObject) -> Iterator[str]:
    yield f"{result['verdict']} ({result['reason']}): {result['speaker_id'] or 'nobody is named'}"
    if result["detail"]:
        yield result["detail"]
    rows = [("Speech", f"{result['speech_seconds']:.1f} s")]
    if result.get("score") is not None:  # depends on the API key's role
        thresholds = "accept from {accept:.2f}, reject below {reject:.2f}".format_map(result["thresholds"])
        rows.append(("Score", f"{result['score']:.2f} ({thresholds})"))
    if result.get("attempts_remaining") is not None:
        rows.append(("Attempts left", str(result["attempts_remaining"])))
    if "searched" in result:
        rows.append(("Speakers searched", str(result["searched"])))
    for rank, candidate in enumerate(result.get("candidates", []), start=1):
        rows.append((f"Candidate {rank}", f"{candidate['speaker_id']} ({candidate['score']:.2f})"))
    yield from format_table(rows)
