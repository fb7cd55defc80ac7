"""Limits on an upload's size, duration, layout and amplitude."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from app.audio.blocks import Block
from app.errors import AudioTooLargeError, AudioTooLongError, AudioUndecodableError

MAX_BYTES = 50 * 2**20
MAX_SECONDS = 300
MIN_RATE = 8_000
MAX_RATE = 192_000
MAX_CHANNELS = 64
MAX_SEGMENTS = 1_000

MAX_PACKETS = 250_000
"""Packets with little or no audio cost time that `MAX_SECONDS` does not bound. 300 s of 2.5 ms packets are 120,000."""

MAX_SAMPLES = MAX_SECONDS * MAX_RATE
"""Over all channels: as many as the largest mono upload has. It scales with a `max_seconds` above `MAX_SECONDS`."""

MAX_AMPLITUDE = 2.0**32
"""Some programs write floats on an integer's scale. Anything larger is corrupt, and would overflow when squared."""

_SPLIT_ADVICE = "Send the recordings in several requests."


@dataclass
class DecoderUsage:
    """What has been decoded so far. The recordings of one request share an instance, and thus the limits."""

    seconds: float = 0
    sample_count: int = 0
    packet_count: int = 0
    segment_count: int = 0

    def count_packet(self) -> None:
        self.packet_count += 1
        if self.packet_count > MAX_PACKETS:
            raise AudioUndecodableError(f"The upload has over {MAX_PACKETS} packets. Send its audio track alone.")

    def count_segment(self) -> None:
        self.segment_count += 1
        if self.segment_count > MAX_SEGMENTS:
            raise AudioUndecodableError(
                f"The upload has over {MAX_SEGMENTS} concatenated files. Export them as one file."
            )


def check_size(size: int) -> None:
    if size == 0:
        raise AudioUndecodableError("The upload is empty. Send the bytes of a recording.")
    if size > MAX_BYTES:
        raise AudioTooLargeError(
            f"The upload is over {MAX_BYTES // 2**20} MB. Send a shorter recording, or compress it as FLAC or Opus."
        )


def check_layout(rate: int, channels: int) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioUndecodableError(
            f"The audio has a sample rate of {rate} Hz. Send audio of {MIN_RATE} to {MAX_RATE} Hz."
        )
    if not 1 <= channels <= MAX_CHANNELS:
        raise AudioUndecodableError(f"The audio has {channels} channels. Send audio with 1 to {MAX_CHANNELS}.")


def enforce_limits(blocks: Iterable[Block], max_seconds: float, usage: DecoderUsage) -> Iterator[Block]:
    """Yield `blocks` until one exceeds a limit. Duration is counted, since a header may omit or misstate it."""
    initial_sample_count = usage.sample_count
    max_samples = MAX_SAMPLES * max(1, max_seconds / MAX_SECONDS)
    for block in blocks:
        samples, rate = block
        usage.seconds += samples.shape[1] / rate
        usage.sample_count += samples.size
        if round(usage.seconds, 6) > max_seconds:
            if initial_sample_count:
                raise AudioTooLongError(f"One request may hold {max_seconds:g} s of audio in all. {_SPLIT_ADVICE}")
            raise AudioTooLongError(f"The audio is longer than {max_seconds:g} s. Send a shorter part of it.")
        if usage.sample_count > max_samples:
            if initial_sample_count:
                raise AudioTooLongError(
                    f"One request may hold {max_samples:,.0f} samples in all, over all channels. {_SPLIT_ADVICE}"
                )
            raise AudioTooLongError(
                f"The audio has over {max_samples:,.0f} samples in its {len(samples)} channels at {rate} Hz. "
                f"Send only the speaker's channel, or at most {max_samples // (len(samples) * rate):.0f} s."
            )
        if not (samples.min() >= -MAX_AMPLITUDE and samples.max() <= MAX_AMPLITUDE):  # NaN fails both.
            raise AudioUndecodableError(
                "The audio holds samples that are NaN, infinite or far beyond full scale. "
                "Export it again with samples between -1 and 1."
            )
        yield block
    if usage.sample_count == initial_sample_count:
        raise AudioUndecodableError("The upload holds no audio samples. Check the recorder and send a new recording.")
