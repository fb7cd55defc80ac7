"""Search an upload for several byte patterns. One regular expression of alternatives would hold the GIL for seconds."""

import heapq
import re
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

_WINDOW_BYTES = 2**16
_MIN_FILTERED_BYTES = 2**10  # Below this, running every expression is faster than selecting some.
_MAX_MATCH_BYTES = 32


class PatternSet:
    """`suffixes` maps each 4-byte literal prefix to the regular expression that must follow it."""

    def __init__(self, suffixes: Mapping[bytes, bytes]) -> None:
        self._patterns = {key: re.compile(re.escape(key) + suffix, re.DOTALL) for key, suffix in suffixes.items()}
        self._words = np.frombuffer(b"".join(suffixes), "<u4")
        # At any offset, a prefix has one of its first two byte pairs at an even index.
        self._is_prefix_pair = np.zeros(2**16, bool)
        self._is_prefix_pair[np.concatenate([self._words, self._words >> 8]) & 0xFFFF] = True

    def matches_at(self, data: bytes, offset: int) -> bool:
        pattern = self._patterns.get(data[offset : offset + 4])
        return bool(pattern and pattern.match(data, offset))

    def find_offsets(self, data: bytes, offset: int) -> Iterator[int]:
        """Yield the offset of each match from `offset` on, in ascending order."""
        for start in range(offset, len(data), _WINDOW_BYTES):
            end = start + _WINDOW_BYTES
            patterns = self._select_patterns(data[start : end + 3])
            searches = [pattern.finditer(data, start, end + _MAX_MATCH_BYTES) for pattern in patterns]
            matches = heapq.merge(*searches, key=lambda match: match.start())
            yield from (match.start() for match in matches if match.start() < end)

    def _select_patterns(self, window: bytes) -> list[re.Pattern[bytes]]:
        """The patterns whose prefix may occur in `window`."""
        if len(window) < _MIN_FILTERED_BYTES:
            return [pattern for prefix, pattern in self._patterns.items() if prefix in window]
        indices = 2 * np.flatnonzero(self._is_prefix_pair.take(np.frombuffer(window, "<u2", len(window) // 2)))
        words: NDArray[np.uint32] = np.ndarray(len(window) - 3, "<u4", window, strides=(1,))
        candidates = words[np.concatenate([indices, indices - 1]).clip(0, len(words) - 1)]
        is_present = (self._words[:, None] == candidates).any(axis=1)
        return [pattern for pattern, present in zip(self._patterns.values(), is_present, strict=True) if present]
