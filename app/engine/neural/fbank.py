"""Kaldi-compatible log mel filter bank (fbank) features, without dither: 25 ms frames with a 10 ms shift."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from app.engine.arrays import FloatArray

PREEMPHASIS = 0.97
MEL_LOW_HZ = 20
ENERGY_FLOOR = np.finfo(np.float32).eps


@dataclass(frozen=True)
class KaldiFbank:
    sample_rate: int
    mel_band_count: int
    window_type: Literal["povey", "hamming"]

    def __call__(self, samples: FloatArray) -> FloatArray:
        """Return (T, mel_band_count) log energies."""
        frames = sliding_window_view(samples, len(self._window))[:: self.sample_rate // 100]
        frames = frames - frames.mean(axis=1, keepdims=True)
        frames -= PREEMPHASIS * np.concatenate([frames[:, :1], frames[:, :-1]], axis=1)
        power = np.square(np.abs(scipy.fft.rfft(frames * self._window, self._fft_size)))
        log_energies: FloatArray = np.log((power @ self._filter_bank).clip(ENERGY_FLOOR))
        return log_energies

    @cached_property
    def _window(self) -> FloatArray:
        length = self.sample_rate // 40
        return (np.hanning(length) ** 0.85 if self.window_type == "povey" else np.hamming(length)).astype(np.float32)

    @property
    def _fft_size(self) -> int:
        return 1 << (len(self._window) - 1).bit_length()

    @cached_property
    def _filter_bank(self) -> FloatArray:
        """(FFT bins, mel_band_count): triangular on the mel scale."""
        mels = np.log1p(np.fft.rfftfreq(self._fft_size, 1 / self.sample_rate) / 700)
        edges, width = np.linspace(np.log1p(MEL_LOW_HZ / 700), mels[-1], self.mel_band_count + 2, retstep=True)
        filters: FloatArray = (1 - np.abs(mels[:, None] - edges[1:-1]) / width).clip(0).astype(np.float32)
        return filters
