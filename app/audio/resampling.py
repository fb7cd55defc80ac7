"""Resample mono blocks to one array at `SAMPLE_RATE`."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np
import soxr
from numpy.typing import NDArray

from app.audio.blocks import Block
from app.engine import SAMPLE_RATE


def resample(blocks: Iterable[Block]) -> NDArray[np.float32]:
    parts = list(_resample_blocks(blocks))
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _resample_blocks(blocks: Iterable[Block]) -> Iterator[NDArray[np.float32]]:
    for rate, run in groupby(blocks, lambda block: block.rate):
        parts = (block.samples[0] for block in run)
        if rate == SAMPLE_RATE:
            yield from parts
        else:
            stream = soxr.ResampleStream(rate, SAMPLE_RATE, num_channels=1)
            yield from (stream.resample_chunk(np.ascontiguousarray(part)) for part in parts)
            yield stream.resample_chunk(np.empty(0, np.float32), last=True)
