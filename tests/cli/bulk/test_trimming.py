"""Client-side trimming of recordings."""

from pathlib import Path

import numpy as np

from app.audio.decoding import decode
from app.cli.bulk.entries import Entry
from app.cli.bulk.trimming import trim_audio
from app.engine import SAMPLE_RATE
from tests.api.support import encode_wav


def test_trimming_is_sample_exact_across_blocks():
    samples = np.random.default_rng(0).uniform(-0.9, 0.9, 70 * SAMPLE_RATE)
    segment = decode(trim_audio(encode_wav(samples), Entry("john", Path(), start_seconds=64.5, end_seconds=67)))
    np.testing.assert_allclose(segment, samples[int(64.5 * SAMPLE_RATE) : 67 * SAMPLE_RATE], atol=1e-4)
