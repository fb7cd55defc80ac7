import random

from app.audio import patterns
from app.audio.patterns import PatternSet


def test_matches_are_found_at_every_alignment_and_across_windows(monkeypatch):
    monkeypatch.setattr(patterns, "_WINDOW_BYTES", 2_048)
    rng, pattern_set = random.Random(0), PatternSet({b"abcd": rb"..!", b"wxyz": rb"!"})
    for offset in [*range(4), *range(2_038, 2_052), *range(3_480, 3_490)]:
        data = rng.randbytes(offset) + b"abcd12!wxyz!" + rng.randbytes(3_489 - offset)
        for start in 0, 1:
            assert list(pattern_set.find_offsets(data, start)) == [
                each for each in (offset, offset + 7) if each >= start
            ]
