"""Mel-frequency cepstral coefficients (MFCCs) with deltas and mean and variance normalization (CMVN), per subband.

Each subband has its own UBM. Several subband GMMs discriminate better than one large full-band GMM, and band-limited
noise degrades only some of them.
"""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.fft

from app.engine.arrays import BoolArray, FloatArray, IntArray
from app.engine.frontend.spectrum import Spectrum, SpectrumConfig

DELTA_WINDOW = 2  # frames on each side


@dataclass(frozen=True)
class Subband:
    low_hz: int
    high_hz: int
    cepstrum_count: int  # including C0
    delta_count: int = 0  # of the first coefficients
    delta_delta_count: int = 0
    use_pitch: bool = False  # appends log pitch and voicing
    normalize: bool = True  # applies CMVN; otherwise only the mean of C0, the gain, is removed
    weight: float = 1.0

    def select_bands(self, config: SpectrumConfig) -> BoolArray:
        """Return a mask of the mel bands whose centers lie in this subband."""
        centers_hz = config.band_edges_hz[1:-1]
        return (self.low_hz < centers_hz) & (centers_hz < self.high_hz)

    def validate(self, config: SpectrumConfig) -> None:
        band_count = self.select_bands(config).sum()
        if not self.delta_delta_count <= self.delta_count <= self.cepstrum_count <= band_count:
            raise ValueError(f"expected delta_delta_count <= delta_count <= cepstrum_count <= {band_count}, got {self}")


class _Layout(NamedTuple):
    """Computes all subbands together. R is the total of their feature dimensions, without pitch."""

    dct_matrix: FloatArray  # (cepstra of all subbands, mel bands)
    rows: IntArray  # (R,): indices into the stacked cepstra, deltas and delta-deltas
    subband_slices: list[slice]  # of those R rows
    subtract_mean: BoolArray  # (R,)
    scale_variance: BoolArray  # (R,)


def compute_mfccs(
    subbands: tuple[Subband, ...], log_mel: FloatArray, spectrum: Spectrum, speech_mask: BoolArray
) -> list[FloatArray]:
    """Return (D, speech frames) features for each subband, from (mel bands, T) `log_mel`."""
    layout, speech_indices = _build_layout(subbands, spectrum.config), np.flatnonzero(speech_mask)
    frame_count = len(speech_indices)
    orders = np.empty((3, len(layout.dct_matrix), len(speech_mask) + 2 * DELTA_WINDOW), np.float32)
    np.matmul(layout.dct_matrix, log_mel, out=orders[0, :, DELTA_WINDOW:-DELTA_WINDOW])
    for values, deltas in pairwise(orders):
        _compute_deltas(values, out=deltas)
    features = orders.reshape(-1, orders.shape[2])[layout.rows].take(speech_indices + DELTA_WINDOW, axis=1)
    features -= (layout.subtract_mean * (features @ np.full(frame_count, 1 / frame_count, np.float32)))[:, None]
    deviations = np.sqrt(np.vecdot(features, features) / frame_count) + 1e-4
    features /= np.where(layout.scale_variance, deviations, 1)[:, None]
    # Pitch does not depend on the channel, so it gets a fixed scaling instead of CMVN.
    pitch = [3 * np.log(spectrum.pitch_hz[speech_indices] / 150), 5 * spectrum.voicing[speech_indices] - 3]
    return [
        np.concatenate([features[rows], pitch]) if subband.use_pitch else features[rows]
        for subband, rows in zip(subbands, layout.subband_slices, strict=True)
    ]


def _compute_deltas(values: FloatArray, out: FloatArray) -> None:
    """Write ten times the five-frame regression slope. Rows are padded, so they are processed as one flat array."""
    values[:, :DELTA_WINDOW] = values[:, DELTA_WINDOW, None]
    values[:, -DELTA_WINDOW:] = values[:, -DELTA_WINDOW - 1, None]
    flat, deltas = values.ravel(), out.ravel()[DELTA_WINDOW:-DELTA_WINDOW]
    np.subtract(flat[4:], flat[:-4], out=deltas)
    deltas *= 2
    deltas += flat[3:-1] - flat[1:-3]


@cache
def _build_layout(subbands: tuple[Subband, ...], config: SpectrumConfig) -> _Layout:
    cepstrum_total = sum(subband.cepstrum_count for subband in subbands)
    dct_matrix, start = np.zeros((cepstrum_total, config.mel_band_count), np.float32), 0
    rows: list[int] = []
    subband_slices, scale_variance = [], []
    for subband in subbands:
        band_mask = subband.select_bands(config)
        basis = scipy.fft.dct(np.eye(band_mask.sum()), norm="ortho", axis=0)
        dct_matrix[start : start + subband.cepstrum_count, band_mask] = basis[: subband.cepstrum_count]
        counts = (subband.cepstrum_count, subband.delta_count, subband.delta_delta_count)
        subband_slices.append(slice(len(rows), len(rows) + sum(counts)))
        rows += [order * cepstrum_total + start + row for order, count in enumerate(counts) for row in range(count)]
        scale_variance += [subband.normalize] * sum(counts)
        start += subband.cepstrum_count
    subtract_mean = np.array(scale_variance)
    subtract_mean[[subband_slice.start for subband_slice in subband_slices]] = True
    return _Layout(dct_matrix, np.array(rows), subband_slices, subtract_mean, np.array(scale_variance))
