"""Audio is processed in blocks, so that memory does not grow with an upload's rate and channel count."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

BLOCK_SAMPLES = 2**20
"""About how many samples a reader puts in one block, over all channels."""

MAX_CACHED_SAMPLES = 2**24
"""The capacity of `BlockCache`: 64 MiB, or nearly three minutes of 48 kHz stereo."""


class Block(NamedTuple):
    """Consecutive samples. The next block may have another rate or channel count."""

    samples: NDArray[np.float32]
    """(channels, frames), with full scale at 1."""
    rate: int


class BlockCache:
    """A re-iterable of blocks: cached up to `MAX_CACHED_SAMPLES`, otherwise decoded again."""

    def __init__(self, read: Callable[[], Iterator[Block]]) -> None:
        self._read = read
        self._cached: list[Block] = []

    def __iter__(self) -> Iterator[Block]:
        return iter(self._cached) if self._cached else self._read_and_cache()

    def _read_and_cache(self) -> Iterator[Block]:
        cached: list[Block] = []
        sample_count = 0
        for block in self._read():
            cached.append(block)
            sample_count += block.samples.size
            if sample_count > MAX_CACHED_SAMPLES:
                cached.clear()
            yield block
        self._cached = cached
