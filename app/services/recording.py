"""Uploaded audio, with the parameters needed to decode it."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from app.audio.decoding import RawEncoding, decode
from app.audio.limits import DecoderUsage


@dataclass(frozen=True)
class Recording:
    data: bytes = field(repr=False)
    channel: int | None = None
    encoding: RawEncoding | None = None
    sample_rate: int | None = None

    def decode(self, *, usage: DecoderUsage | None = None, single_party: bool = False) -> NDArray[np.float32]:
        return decode(
            self.data,
            channel=self.channel,
            encoding=self.encoding,
            sample_rate=self.sample_rate,
            usage=usage,
            single_party=single_party,
        )
