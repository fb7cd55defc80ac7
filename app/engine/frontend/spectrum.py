"""Short-time analysis: mel filter bank energies, pitch and voicing."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

import numpy as np
import scipy.fft

from app.engine import SAMPLE_RATE
from app.engine.arrays import FloatArray

FFT_SIZE = 512
BIN_FREQUENCIES_HZ = np.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE)
HARMONIC_BINS = slice(2, 50)  # up to 1.5 kHz, where individual harmonics are resolved
PITCH_CANDIDATE_COUNT = 64
BANDS_PER_GROUP = 16
FRAMES_PER_BLOCK = 512  # keeps a block's spectra in the CPU cache


@dataclass(frozen=True)
class SpectrumConfig:
    window_type: Literal["hann", "hamming"] = "hann"
    frame_length_ms: Literal[20, 25, 32] = 32
    frame_shift_ms: float = 10
    mel_band_count: int = 64
    mel_low_hz: float = 20
    mel_high_hz: float = 7600
    preemphasis: float = 0.97
    min_pitch_hz: float = 65
    max_pitch_hz: float = 420

    @cached_property
    def band_edges_hz(self) -> FloatArray:
        """(mel_band_count + 2,), evenly spaced on the mel scale."""
        return np.geomspace(700 + self.mel_low_hz, 700 + self.mel_high_hz, self.mel_band_count + 2) - 700

    @cached_property
    def pitch_candidates_hz(self) -> FloatArray:
        return np.geomspace(self.min_pitch_hz, self.max_pitch_hz, PITCH_CANDIDATE_COUNT, dtype=np.float32)

    @property
    def frame_shift_samples(self) -> int:
        return round(self.frame_shift_ms * SAMPLE_RATE / 1000)

    @property
    def frame_shift_seconds(self) -> float:
        return self.frame_shift_samples / SAMPLE_RATE

    def split_frames(self, samples: FloatArray, frame_count: int) -> FloatArray:
        """Return (frame_count, frame_shift_samples): the non-overlapping start of each frame."""
        return samples[: frame_count * self.frame_shift_samples].reshape(frame_count, -1)


@dataclass(frozen=True, eq=False)
class Spectrum:
    config: SpectrumConfig
    mel_power: FloatArray  # (mel bands, T)
    pitch_hz: FloatArray  # (T,): the fundamental frequency of the best-matching harmonic comb
    voicing: FloatArray  # (T,): the normalized correlation with that comb, at most 1


def compute_spectrum(samples: FloatArray, config: SpectrumConfig) -> Spectrum:
    """Analyze at least FFT_SIZE contiguous `samples`. The gain is not normalized."""
    # Equivalent to sliding_window_view, whose argument checks cost as much as analyzing one second of audio.
    frame_count = 1 + (len(samples) - FFT_SIZE) // config.frame_shift_samples
    strides = config.frame_shift_samples * samples.itemsize, samples.itemsize
    frames = np.ndarray((frame_count, FFT_SIZE), samples.dtype, samples, strides=strides)
    mel_power = np.empty((config.mel_band_count, frame_count), np.float32)
    harmonics = np.empty((HARMONIC_BINS.stop - HARMONIC_BINS.start, frame_count), np.float32)
    for start in range(0, frame_count, FRAMES_PER_BLOCK):
        block = slice(start, start + FRAMES_PER_BLOCK)
        magnitudes = np.abs(scipy.fft.rfft((frames[block] * _build_window(config)).T, axis=0))
        harmonics[:, block] = magnitudes[HARMONIC_BINS]
        power = np.square(magnitudes, out=magnitudes)
        for bands, bins, filters in _build_filter_groups(config):
            np.matmul(filters, power[bins], out=mel_power[bands, block])
    correlations = np.sqrt(harmonics).T @ _build_harmonic_combs(config)
    pitch_indices = correlations.argmax(axis=1)
    voicing = correlations[np.arange(frame_count), pitch_indices] / np.sqrt(harmonics.sum(axis=0) + 1e-20)
    return Spectrum(config, mel_power, config.pitch_candidates_hz[pitch_indices], voicing)


@cache
def _build_window(config: SpectrumConfig) -> FloatArray:
    """Return the window function, zero-padded on both sides to FFT_SIZE."""
    length = config.frame_length_ms * SAMPLE_RATE // 1000
    window = {"hann": np.hanning, "hamming": np.hamming}[config.window_type](length)
    return np.pad(window, (FFT_SIZE - length) // 2).astype(np.float32)


@cache
def _build_filter_groups(config: SpectrumConfig) -> list[tuple[slice, slice, FloatArray]]:
    """Split the sparse filter bank into dense blocks: (mel bands, FFT bins, filters)."""
    filter_bank, groups = _build_mel_filter_bank(config), []
    for start in range(0, config.mel_band_count, BANDS_PER_GROUP):
        bands = slice(start, start + BANDS_PER_GROUP)
        nonzero_bins = np.flatnonzero(filter_bank[bands].any(axis=0))
        bins = slice(nonzero_bins[0], nonzero_bins[-1] + 1)
        groups.append((bands, bins, filter_bank[bands, bins].copy()))
    return groups


def _build_mel_filter_bank(config: SpectrumConfig) -> FloatArray:
    """Return (mel bands, FFT bins) triangular filters.

    Pre-emphasis tilts them up by 3 dB per octave, so that a uniform power floor masks less of the high bands.
    """
    edges, hz = config.band_edges_hz, BIN_FREQUENCIES_HZ
    low, center, high = edges[:-2, None], edges[1:-1, None], edges[2:, None]
    triangles = np.minimum((hz - low) / (center - low), (high - hz) / (high - center)).clip(0)
    tilt = np.abs(1 - config.preemphasis * np.exp(-2j * np.pi * hz / SAMPLE_RATE))
    filter_bank: FloatArray = (triangles * tilt).astype(np.float32)
    return filter_bank


@cache
def _build_harmonic_combs(config: SpectrumConfig) -> FloatArray:
    """Return (harmonic bins, pitch candidates) unit vectors that peak at each harmonic and decay with frequency."""
    hz = BIN_FREQUENCIES_HZ[HARMONIC_BINS, None]
    decay = np.cos(0.5 * np.pi * hz / BIN_FREQUENCIES_HZ[HARMONIC_BINS.stop + 1])
    combs = np.cos(2 * np.pi * hz / config.pitch_candidates_hz) * decay
    combs -= combs.mean(axis=0)
    normalized: FloatArray = (combs / np.linalg.norm(combs, axis=0)).astype(np.float32)
    return normalized
