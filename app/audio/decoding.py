"""Decode an upload to mono float32 at `SAMPLE_RATE`."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
from numpy.typing import NDArray

from app.audio import ffmpeg, sndfile
from app.audio.blocks import Block, BlockCache
from app.audio.channels import choose_channel, take_channel
from app.audio.limits import MAX_SECONDS, DecoderUsage, check_size, enforce_limits
from app.audio.raw import RawDecoder, RawEncoding
from app.audio.resampling import resample
from app.audio.segments import split_segments
from app.errors import AudioUndecodableError, InvalidRequestError

__all__ = ["RawEncoding", "decode", "read_blocks"]


def decode(
    data: bytes,
    *,
    channel: int | None = None,
    encoding: RawEncoding | None = None,
    sample_rate: int | None = None,
    max_seconds: float = MAX_SECONDS,
    single_party: bool = False,
    usage: DecoderUsage | None = None,
) -> NDArray[np.float32]:
    """An upload as finite mono samples at 16 kHz, with full scale at 1. Float audio may exceed full scale.

    `channel` counts from 0; without it the most active one is taken, unless `single_party` is set and the
    channels hold the two sides of a call. `encoding` and `sample_rate` together describe headerless mono audio.
    The upload is added to `usage`, and the limits apply to the total.
    """
    _check_request(channel, encoding, sample_rate)
    check_size(len(data))
    usage = usage or DecoderUsage()
    initial_counts = asdict(usage)

    def read_limited_blocks() -> Iterator[Block]:
        vars(usage).update(initial_counts)  # An upload that exceeds the cache is decoded again, but counts once.
        return enforce_limits(read_blocks(data, usage, encoding, sample_rate), max_seconds, usage)

    blocks = BlockCache(read_limited_blocks)
    if channel is None:
        channel = choose_channel(blocks, single_party=single_party)
    return resample(take_channel(blocks, channel))


def _check_request(channel: int | None, encoding: RawEncoding | None, sample_rate: int | None) -> None:
    if channel is not None and channel < 0:
        raise InvalidRequestError(f"There is no channel {channel}. Channels are numbered from 0.")
    if (encoding is None) != (sample_rate is None):
        raise InvalidRequestError(
            "Headerless audio needs both ?encoding= and ?sample_rate=. Give both, or neither for an audio file."
        )


def read_blocks(
    data: bytes, usage: DecoderUsage, encoding: RawEncoding | None = None, sample_rate: int | None = None
) -> Iterator[Block]:
    """Decode all channels of `data` at their own rate, without a limit on duration."""
    if encoding is not None and sample_rate is not None:
        yield from RawDecoder(encoding, sample_rate).read_blocks(data)
        return
    for number, segment in enumerate(split_segments(data), start=1):
        usage.count_segment()
        try:
            file = sndfile.open_file(segment)
            yield from ffmpeg.read_blocks(segment, usage) if file is None else sndfile.read_blocks(file)
        except AudioUndecodableError as error:
            if number == 1:
                raise
            raise AudioUndecodableError(f"Part {number} of the concatenated data cannot be read. {error}") from error
