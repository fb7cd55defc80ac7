"""Arguments and options shared by the commands that call the HTTP API."""

from typing import Annotated

import typer

SpeakerId = Annotated[str, typer.Argument(metavar="ID", help="The speaker ID.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Channel = Annotated[int | None, typer.Option(min=0, help="The zero-based index of the channel to use.")]
Encoding = Annotated[str | None, typer.Option(help="The encoding of raw audio: pcm_s16le, mulaw, alaw, gsm or g722.")]
SampleRate = Annotated[int | None, typer.Option(help="The sample rate of raw audio, in Hz.")]
