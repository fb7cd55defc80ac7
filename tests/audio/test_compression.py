import numpy as np
import pytest

from app.audio.compression import compress
from app.audio.decoding import decode
from tests.audio.transcoding import example, transcode

SPEECH = example()


def test_16_bit_audio_is_stored_exactly_and_smaller():
    data = transcode(SPEECH, "wav-16")
    stored = compress(decode(data))
    np.testing.assert_array_equal(decode(stored), decode(data))
    assert len(stored) < 0.7 * len(data)


@pytest.mark.parametrize("peak", [1e-30, 1e-5, 0.1, 1, 1.3, 32_768, 2.0**32])
def test_the_waveform_is_preserved_at_any_level(peak):
    shape = SPEECH / np.abs(SPEECH).max()
    restored = decode(compress(shape * np.float32(peak)))
    np.testing.assert_allclose(restored / np.abs(restored).max(), shape, atol=1e-4)


def test_silence_stays_silent():
    np.testing.assert_array_equal(decode(compress(np.zeros(160, np.float32))), np.zeros(160))
