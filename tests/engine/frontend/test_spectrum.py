import librosa
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from app.engine import SAMPLE_RATE
from app.engine.frontend.spectrum import SpectrumConfig, compute_spectrum
from tests.audio.transcoding import example


@pytest.mark.parametrize("config", [SpectrumConfig("hann", 32, 16), SpectrumConfig("hamming", 25, 10)])
def test_mel_power_matches_librosa(config):
    samples, length = example("john", "probe-1"), config.frame_length_ms * SAMPLE_RATE // 1000
    window = signal.get_window(config.window_type, length, fftbins=False)
    spectra = librosa.stft(
        samples, n_fft=512, hop_length=config.frame_shift_samples, win_length=length, window=window, center=False
    )
    tilt = np.abs(signal.freqz([1, -0.97], worN=257, include_nyquist=True)[1])
    bank = librosa.filters.mel(sr=SAMPLE_RATE, n_fft=512, n_mels=64, fmin=20, fmax=7600, htk=True, norm=None)
    assert_allclose(
        compute_spectrum(samples, config).mel_power, (bank * tilt) @ np.abs(spectra) ** 2, rtol=2e-3, atol=1e-8
    )


@pytest.mark.parametrize("pitch_hz", [90, 120, 210, 300])
def test_pitch_of_a_harmonic_signal_is_estimated(pitch_hz):
    time = np.arange(SAMPLE_RATE) / SAMPLE_RATE
    harmonic_signal = sum(np.sin(2 * np.pi * harmonic * pitch_hz * time) / harmonic for harmonic in range(1, 20))
    assert np.median(compute_spectrum(harmonic_signal.astype(np.float32), SpectrumConfig()).pitch_hz) == pytest.approx(
        pitch_hz, rel=0.03
    )
