"""Audio quality measures (SNR, bandwidth and clipping) and their limits."""

import math
from dataclasses import dataclass

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.frontend.spectrum import Spectrum
from app.engine.frontend.vad import VoiceActivity

MAX_SNR_DB = 60.0
NOISE_FRAME_FRACTION = 0.1  # the weakest talkspurt frames, which estimate the noise floor
CLIPPING_SAMPLE_STRIDE = 13  # a subsample suffices to estimate a fraction
BANDWIDTH_POWER_FLOOR = 1e-4  # relative to the strongest band


@dataclass(frozen=True)
class Quality:
    snr_db: float
    bandwidth_hz: int
    clipped_fraction: float


@dataclass(frozen=True)
class QualityLimits:
    min_speech_seconds: float
    max_speech_seconds: float | None  # later speech is ignored
    min_snr_db: float
    min_bandwidth_hz: int
    max_clipped_fraction: float
    max_fine_structure: float | None  # the squared norm of `AcousticConditions.fine_structure`

    def find_error(self, quality: Quality) -> str | None:
        """Return a message for the end user if the SNR, the bandwidth or the clipping is out of limits."""
        if quality.clipped_fraction > self.max_clipped_fraction:
            return (
                f"The recording is too loud: {quality.clipped_fraction:.0%} of it is clipped. "
                "Lower the microphone's gain or move back from it."
            )
        if quality.bandwidth_hz < self.min_bandwidth_hz:
            return (
                f"The recording is muffled: its bandwidth is {quality.bandwidth_hz} Hz, and the minimum is "
                f"{self.min_bandwidth_hz} Hz. Uncover the microphone, or check the sample rate."
            )
        if quality.snr_db < self.min_snr_db:
            return (
                f"The signal-to-noise ratio is {quality.snr_db:g} dB, and the minimum is {self.min_snr_db:g} dB. "
                "Move closer to the microphone or to a quieter place."
            )
        return None


PROBE_LIMITS = QualityLimits(
    min_speech_seconds=1.0,
    max_speech_seconds=30.0,  # the longest probes of calibration
    min_snr_db=2,
    min_bandwidth_hz=2000,
    max_clipped_fraction=0.2,
    max_fine_structure=None,
)
ENROLLMENT_LIMITS = QualityLimits(
    min_speech_seconds=1.0,
    max_speech_seconds=None,
    min_snr_db=7,
    min_bandwidth_hz=3200,
    max_clipped_fraction=0.05,
    max_fine_structure=85,  # telephone channels stay below; above, any two speakers match through the same filter
)


def measure_quality(frames: FloatArray, dc_offset: float, spectrum: Spectrum, activity: VoiceActivity) -> Quality:
    """Measure (T, frame shift) `frames` within talkspurts, ignoring the silence around them. There must be speech."""
    mel_power = spectrum.mel_power[:, : len(frames)]
    talkspurt_power = mel_power.sum(axis=0)[activity.talkspurt_mask]
    noise_frame_count = max(1, int(NOISE_FRAME_FRACTION * len(talkspurt_power)))
    noise_power = np.partition(talkspurt_power, noise_frame_count - 1)[:noise_frame_count].sum() / noise_frame_count
    speech_power = mel_power @ activity.speech_mask.astype(np.float32) / np.count_nonzero(activity.speech_mask)
    snr = min(max(float(speech_power.sum()) / (float(noise_power) + 1e-30) - 1, 0.1), 10 ** (MAX_SNR_DB / 10))
    highest_band = np.flatnonzero(speech_power >= BANDWIDTH_POWER_FLOOR * speech_power.max())[-1]
    return Quality(
        snr_db=round(10 * math.log10(snr), 1),
        bandwidth_hz=round(spectrum.config.band_edges_hz[highest_band + 2]),
        clipped_fraction=_estimate_clipping(frames[activity.talkspurt_mask, ::CLIPPING_SAMPLE_STRIDE] - dc_offset),
    )


def _estimate_clipping(samples: FloatArray) -> float:
    """Return the excess of samples near the peak. Unlike flat tops, that excess survives resampling and codecs."""
    magnitudes = np.abs(samples).ravel()
    rank = int(0.99 * len(magnitudes))
    peak = np.partition(magnitudes, rank)[rank]
    top_bin_count = np.count_nonzero(magnitudes > 0.8 * peak)
    next_bin_count = np.count_nonzero(magnitudes > 0.6 * peak) - top_bin_count
    return round(max(0, int(top_bin_count - next_bin_count)) / len(magnitudes), 2)
