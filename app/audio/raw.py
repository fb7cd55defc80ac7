"""Decode headerless mono audio."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, cast

import av

from app.audio import ffmpeg, sndfile
from app.audio.blocks import Block
from app.audio.limits import MAX_RATE, MIN_RATE
from app.errors import AudioUndecodableError, InvalidRequestError

RawEncoding = Literal["pcm_s16le", "mulaw", "alaw", "gsm", "g722"]


class _Codec(NamedTuple):
    frame_bytes: int
    frame_samples: int
    sndfile_subtype: str | None = None
    """None for the stateful codecs, which FFmpeg decodes."""
    fixed_rate: int | None = None


_CODECS: dict[RawEncoding, _Codec] = {
    "pcm_s16le": _Codec(2, 1, "PCM_16"),
    "mulaw": _Codec(1, 1, "ULAW"),
    "alaw": _Codec(1, 1, "ALAW"),
    "gsm": _Codec(33, 160, fixed_rate=8_000),
    "g722": _Codec(1, 2, fixed_rate=16_000),
}
_PACKET_SECONDS = 10
_GSM_SIGNATURE = 0xD  # The first four bits of each frame (RFC 3551, section 4.5.8).


class RawDecoder:
    """Keeps the codec state between calls, so audio may be passed in consecutive runs of whole frames."""

    def __init__(self, encoding: RawEncoding, rate: int) -> None:
        self._encoding, self._rate, self._codec = encoding, rate, _CODECS[encoding]
        if self._codec.fixed_rate not in (None, rate):
            raise InvalidRequestError(
                f"encoding={encoding} requires sample_rate={self._codec.fixed_rate}, but sample_rate is {rate}."
            )
        if not MIN_RATE <= rate <= MAX_RATE:
            raise InvalidRequestError(f"The sample rate is {rate} Hz. Give one of {MIN_RATE} to {MAX_RATE} Hz.")
        if self._codec.sndfile_subtype is None:
            self._context = cast(av.AudioCodecContext, av.CodecContext.create(encoding, "r"))
            self._context.sample_rate, self._context.layout = rate, "mono"

    def count_bytes(self, seconds: float) -> int:
        """The size of `seconds` of audio, rounded to whole frames."""
        return self._codec.frame_bytes * round(self._rate * seconds / self._codec.frame_samples)

    def read_blocks(self, data: bytes) -> Iterator[Block]:
        """Decode `data`, ignoring an incomplete last frame."""
        if subtype := self._codec.sndfile_subtype:
            return sndfile.read_blocks(sndfile.open_raw(data, subtype, self._rate))
        return ffmpeg.join_frames(self._decode_frames(data[: len(data) - len(data) % self._codec.frame_bytes]))

    def _decode_frames(self, data: bytes) -> Iterator[av.AudioFrame]:
        packet_bytes = self.count_bytes(_PACKET_SECONDS)
        for start in range(0, len(data), packet_bytes):
            payload = data[start : start + packet_bytes]
            if self._encoding == "gsm":
                _check_gsm_signatures(payload[:: self._codec.frame_bytes])
            yield from self._context.decode(av.Packet(payload))


def _check_gsm_signatures(first_bytes: bytes) -> None:
    """FFmpeg decodes any bytes as GSM, to loud noise. A few invalid frames are tolerated."""
    if sum(byte >> 4 != _GSM_SIGNATURE for byte in first_bytes) > max(2, len(first_bytes) // 2):
        raise AudioUndecodableError(
            "encoding=gsm requires 33-byte GSM 06.10 frames, but most frames lack the signature. "
            "Check the encoding, and omit it for a WAV file."
        )
