"""Descriptors of a recording's acoustic conditions, which calibration uses as side information."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.ndimage import uniform_filter1d

from app.engine.arrays import FloatArray
from app.engine.frontend.spectrum import Spectrum, SpectrumConfig
from app.engine.frontend.vad import VoiceActivity

SIDE_INFO_SIZE = 7  # the length of `AcousticConditions.side_info`


@dataclass(frozen=True)
class AcousticsConfig:
    high_band_hz: float = 4200  # the spectral tilt compares the bands above and below this frequency
    smoothing_band_count: int = 9  # of the spectral envelope
    pitch_band_count: int = 16  # excluded from the fine structure: they resolve the speaker's own harmonics


@dataclass(frozen=True, eq=False)
class AcousticConditions:
    """Averages over the speech frames. Adding two gives their mean, weighted by duration."""

    speech_seconds: float
    descriptors: FloatArray  # (5,): SNR in dB, spectral tilt, voicing, dominance and distortion
    # The long-term spectrum's mean and deviation, less their envelopes: edges and peaks of filters, codecs and hum.
    fine_structure: FloatArray

    def __add__(self, other: AcousticConditions) -> AcousticConditions:
        total_seconds = self.speech_seconds + other.speech_seconds
        weight = other.speech_seconds / total_seconds
        return AcousticConditions(
            round(total_seconds, 2),
            self.descriptors + weight * (other.descriptors - self.descriptors),
            self.fine_structure + weight * (other.fine_structure - self.fine_structure),
        )

    @property
    def side_info(self) -> FloatArray:
        log_energy = math.log(self.fine_structure @ self.fine_structure + 1e-6)
        return np.array([self.speech_seconds**-0.5, *self.descriptors, log_energy])

    def compute_shared_fine_structure(self, other: AcousticConditions, typical_product: float) -> float:
        """Return the log ratio of the inner product to `typical_product`, or 0 below it. A shared device raises it."""
        return math.log(max(1, float(self.fine_structure @ other.fine_structure) / typical_product))


def measure_conditions(
    spectrum: Spectrum,
    log_mel: FloatArray,
    activity: VoiceActivity,
    speech_seconds: float,
    snr_db: float,
    config: AcousticsConfig,
) -> AcousticConditions:
    frame_weights = activity.speech_mask.astype(np.float32) / np.float32(np.count_nonzero(activity.speech_mask))
    band_means = log_mel @ frame_weights
    profiles = np.array([band_means, 2 * np.sqrt(np.square(log_mel - band_means[:, None]) @ frame_weights)])
    envelopes = uniform_filter1d(profiles, config.smoothing_band_count, mode="nearest")
    fine_structure = (profiles - envelopes)[:, config.pitch_band_count :].ravel()
    tilt = _build_tilt_weights(spectrum.config, config.high_band_hz) @ band_means
    per_frame = np.array([spectrum.voicing[: len(frame_weights)], np.tanh(activity.dominance / 4), activity.distortion])
    descriptors = np.array([snr_db, tilt, *per_frame @ frame_weights], np.float32)
    return AcousticConditions(speech_seconds, descriptors, fine_structure)


@cache
def _build_tilt_weights(config: SpectrumConfig, high_band_hz: float) -> FloatArray:
    is_high = config.band_edges_hz[1:-1] > high_band_hz
    return np.where(is_high, 1 / is_high.sum(), -1 / (~is_high).sum())
