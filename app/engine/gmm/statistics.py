"""Sufficient (Baum-Welch) statistics for EM and MAP adaptation. They are additive over frames."""

from dataclasses import dataclass

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.gmm.mixture import (
    DiagonalGmm,
    expand_frames,
    exponentiate_in_place,
    subtract_frame_maxima,
    sum_components,
)

FRAMES_PER_BLOCK = 1024  # keeps a block's densities in the CPU cache


@dataclass(frozen=True, eq=False)
class SufficientStatistics:
    moments: FloatArray  # (M, 1 + 2D): zeroth, first and second order; (M, 1 + D) if only means are adapted

    def __add__(self, other: SufficientStatistics) -> SufficientStatistics:
        return SufficientStatistics(self.moments + other.moments)

    @property
    def occupancies(self) -> FloatArray:
        """(M, 1): the zeroth-order statistics."""
        return self.moments[:, :1]


def accumulate_from_densities(densities: FloatArray, expanded_frames: FloatArray) -> SufficientStatistics:
    """Weight each frame by its posteriors, which are the (M, T) `densities` normalized over the components."""
    return SufficientStatistics(densities @ (expanded_frames / sum_components(densities)).T)


def accumulate_statistics(gmm: DiagonalGmm, frames: FloatArray) -> SufficientStatistics:
    """Run the E step on (D, T) `frames`, with float32 products and float64 totals."""
    total = SufficientStatistics(np.zeros(1, np.float64))
    for start in range(0, frames.shape[1], FRAMES_PER_BLOCK):
        expanded_frames = expand_frames(frames[:, start : start + FRAMES_PER_BLOCK])
        subtract_frame_maxima(log_densities := gmm.compute_log_densities(expanded_frames))
        total += accumulate_from_densities(exponentiate_in_place(log_densities), expanded_frames)
    return total
