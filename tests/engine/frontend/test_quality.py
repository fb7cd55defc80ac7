import numpy as np
import pytest

from tests.audio.transcoding import example


def test_snr_tracks_the_noise_level(model):
    speech = example("cori", "enroll")
    noise = np.random.default_rng(0).normal(0, speech.std(), len(speech)).astype(np.float32)
    high_snr, low_snr = (
        model.scorer.front_end.extract_features(speech + noise * 10 ** (-db / 20)).quality.snr_db for db in (30, 20)
    )
    assert high_snr - low_snr == pytest.approx(10, abs=1.5)
