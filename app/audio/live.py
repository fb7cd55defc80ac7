"""Incremental decoding of streamed headerless audio."""

from collections.abc import Iterator

import numpy as np
import soxr
from numpy.typing import NDArray

from app.audio.raw import RawDecoder, RawEncoding
from app.engine import SAMPLE_RATE
from app.errors import InvalidRequestError

FILE_HEADERS = b"RIFF", b"OggS", b"fLaC", b"\x1aE\xdf\xa3"  # the last is WebM's


class LiveDecoder:
    """Decodes in chunks of one length, so that the result does not depend on how the bytes were split."""

    def __init__(self, encoding: RawEncoding, rate: int, chunk_seconds: float) -> None:
        self._decoder = RawDecoder(encoding, rate)
        self._chunk_bytes = self._decoder.count_bytes(chunk_seconds)
        self._resampler = soxr.ResampleStream(rate, SAMPLE_RATE, num_channels=1)
        self._buffer = bytearray()
        self._is_at_start = True

    def append_bytes(self, data: bytes) -> bool:
        """Buffer `data`, and return whether a chunk is complete."""
        self._buffer += data
        return len(self._buffer) >= self._chunk_bytes

    def decode_chunks(self) -> Iterator[NDArray[np.float32]]:
        while len(self._buffer) >= self._chunk_bytes:
            yield self._decode_bytes(self._chunk_bytes, last=False)

    def flush_buffer(self) -> NDArray[np.float32]:
        """Decode the remaining bytes and flush the resampler. This ends the stream."""
        return self._decode_bytes(len(self._buffer), last=True)

    def _decode_bytes(self, size: int, *, last: bool) -> NDArray[np.float32]:
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        if self._is_at_start and data.startswith(FILE_HEADERS):  # its rate or codec may differ from the declared one
            raise InvalidRequestError(
                "The audio begins with a file's header. Stream bare samples, or post the file to the verify route."
            )
        self._is_at_start = False
        blocks = self._decoder.read_blocks(data)
        samples = np.concatenate([np.zeros(0, np.float32), *(block.samples[0] for block in blocks)])
        resampled: NDArray[np.float32] = self._resampler.resample_chunk(samples, last)
        return resampled
