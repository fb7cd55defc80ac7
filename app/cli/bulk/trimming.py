"""Trim recordings on the client, so that only the requested segment of a long file is uploaded."""

from collections.abc import Iterable, Iterator

from app.audio.blocks import Block
from app.audio.channels import choose_channel, take_channel
from app.audio.compression import compress
from app.audio.decoding import read_blocks
from app.audio.limits import MAX_SECONDS, DecoderUsage, enforce_limits
from app.audio.resampling import resample
from app.cli.bulk.entries import Entry
from app.errors import InvalidRequestError

END_TOLERANCE_SECONDS = 1  # how far a segment's end may exceed the file's duration


def trim_audio(data: bytes, entry: Entry) -> bytes:
    """Return the segment and channel of `data` that `entry` selects, as mono FLAC."""
    usage = DecoderUsage()
    selected = _slice_blocks(read_blocks(data, usage), entry.start_seconds, entry.end_seconds)
    blocks = list(enforce_limits(selected, MAX_SECONDS, usage))
    channel = choose_channel(blocks, single_party=True) if entry.channel is None else entry.channel
    return compress(resample(take_channel(blocks, channel)))


def _slice_blocks(blocks: Iterable[Block], start: float, end: float | None) -> Iterator[Block]:
    offset_seconds = 0.0
    for samples, sample_rate in blocks:
        start_index = max(0, round((start - offset_seconds) * sample_rate))
        end_index = None if end is None else round((end - offset_seconds) * sample_rate)
        if (segment := samples[:, start_index:end_index]).size:
            yield Block(segment, sample_rate)
        offset_seconds += samples.shape[1] / sample_rate
        if end is not None and offset_seconds >= end:
            return
    # Times in the wrong unit, or meant for another file, could select a different speaker.
    if start >= offset_seconds or (end is not None and end > offset_seconds + END_TOLERANCE_SECONDS):
        raise InvalidRequestError(
            f"The file ends at {offset_seconds:.1f} s. start and end must be within it, in seconds."
        )
