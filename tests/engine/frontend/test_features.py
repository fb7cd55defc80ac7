import librosa
import numpy as np
import scipy.fft
from numpy.testing import assert_allclose

from app.engine.frontend.features import Subband, compute_mfccs
from app.engine.frontend.spectrum import SpectrumConfig, compute_spectrum
from tests.audio.transcoding import example


def test_subband_mfccs_and_deltas_match_the_reference():
    spectrum = compute_spectrum(example("john", "probe-1"), SpectrumConfig())
    log_mel = np.log(spectrum.mel_power + 1e-6)
    speech_mask = np.arange(log_mel.shape[1]) % 3 > 0
    subbands = (Subband(0, 8000, 13), Subband(1000, 4000, 9, delta_count=6, delta_delta_count=2))
    for subband, frames in zip(subbands, compute_mfccs(subbands, log_mel, spectrum, speech_mask), strict=True):
        cepstra = scipy.fft.dct(log_mel[subband.select_bands(SpectrumConfig())], axis=0)[: subband.cepstrum_count]
        deltas = librosa.feature.delta(cepstra, width=5, mode="nearest")
        delta_deltas = librosa.feature.delta(deltas, width=5, mode="nearest")
        expected = np.vstack([cepstra, deltas[: subband.delta_count], delta_deltas[: subband.delta_delta_count]])[
            :, speech_mask
        ]
        assert_allclose(frames.T, (expected.T - expected.mean(axis=1)) / expected.std(axis=1), atol=2e-3)


def test_only_the_gain_is_removed_without_cmvn():
    spectrum = compute_spectrum(example("john", "probe-1"), SpectrumConfig())
    log_mel, subband = np.log(spectrum.mel_power + 1e-6), Subband(0, 3900, 13, normalize=False)
    (frames,) = compute_mfccs((subband,), log_mel + 7, spectrum, np.ones(log_mel.shape[1], bool))
    expected = scipy.fft.dct(log_mel[subband.select_bands(SpectrumConfig())], axis=0, norm="ortho")[:13]
    expected[0] -= expected[0].mean()
    assert_allclose(frames, expected, atol=1e-3)
