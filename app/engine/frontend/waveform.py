"""Mono samples with a cache of their spectra, which the front end and the fingerprint usually share."""

from app.engine import SAMPLE_RATE
from app.engine.arrays import FloatArray
from app.engine.frontend.spectrum import Spectrum, SpectrumConfig, compute_spectrum

MIN_SAMPLE_COUNT = SAMPLE_RATE // 5


class Waveform:
    """`samples` are at SAMPLE_RATE, with any gain. It is silent if they are constant or under MIN_SAMPLE_COUNT."""

    def __init__(self, samples: FloatArray) -> None:
        self.samples = samples
        self._peak_to_peak = samples.max() - samples.min() if len(samples) >= MIN_SAMPLE_COUNT else 0
        self.is_silent = not self._peak_to_peak
        self.dc_offset = 0.0 if self.is_silent else float(samples.sum()) / len(samples)
        self._spectra: dict[SpectrumConfig, Spectrum] = {}

    def get_spectrum(self, config: SpectrumConfig) -> Spectrum:
        """Return the spectrum after DC removal and gain normalization. The waveform must not be silent."""
        if config not in self._spectra:
            normalized = self.samples - self.dc_offset
            normalized /= self._peak_to_peak
            self._spectra[config] = compute_spectrum(normalized, config)
        return self._spectra[config]
