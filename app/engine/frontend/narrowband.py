"""Detection of telephone audio that was upsampled, so that the upsampler's traces can be removed.

An imperfect upsampler leaves images: above 4 kHz, the spectrum at 8000 - f is the conjugate of that at f, times a gain
that is the same in all frames. Audio is narrowband if next to no power above 4 kHz is left once they are subtracted.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.fft

from app.engine.arrays import FloatArray
from app.engine.frontend.spectrum import FFT_SIZE, Spectrum

# Any one frame is explained by some gain, so even a second of speech in a long silence must fill several frames.
FRAME_COUNT, MIN_STRIDE, MAX_STRIDE = 48, FFT_SIZE // 2, 4 * FFT_SIZE
LOW_BINS, MIRRORED_BINS = slice(2, 114), slice(254, 142, -1)  # 60 to 3,530 Hz, and 7,940 down to 4,470 Hz
SPEECH_BINS = slice(10, 110)
WINDOW = np.hanning(FFT_SIZE).astype(np.float32)


@dataclass(frozen=True)
class NarrowbandFilter:
    max_residual_db: float = -44.0  # relative to the telephone band; wideband speech is typically at -20
    cutoff_hz: float = 4050.0

    def apply(self, spectrum: Spectrum, samples: FloatArray) -> Spectrum:
        """Zero the mel bands that reach above `cutoff_hz`, if `samples` are narrowband."""
        if measure_wideband_residual(samples) > self.max_residual_db:
            return spectrum
        is_kept = spectrum.config.band_edges_hz[2:, None] <= self.cutoff_hz
        return replace(spectrum, mel_power=spectrum.mel_power * is_kept)


def measure_wideband_residual(samples: FloatArray) -> float:
    """Return the power above 4 kHz that is no image, in dB relative to the telephone band."""
    stride = min(max(MIN_STRIDE, len(samples) // FRAME_COUNT), MAX_STRIDE) // 2 * 2  # odd offsets negate the images
    spectra = scipy.fft.rfft(np.lib.stride_tricks.sliding_window_view(samples, FFT_SIZE)[::stride] * WINDOW)
    spectra = spectra.astype(np.complex128)
    power = np.vecdot(spectra.T, spectra.T).real + 1e-30
    image_power = np.abs((spectra[:, LOW_BINS] * spectra[:, MIRRORED_BINS]).sum(axis=0)) ** 2 / power[LOW_BINS]
    residual = (power[MIRRORED_BINS] - image_power).clip(0).sum()
    return float(10 * np.log10(residual / power[SPEECH_BINS].sum() + 1e-12))
