"""GMMs with diagonal covariances (Padrta and Radová, eq. 1-4)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from app.engine.arrays import FloatArray

MIN_EXPONENT = -40.0  # lower terms do not change a float32 sum, and products of denormals are very slow
PARAMETER_FLOOR = 1e-6  # a smaller weight or variance would underflow when stored as float16


@dataclass(frozen=True, eq=False)
class AdaptedMeans:
    """A GMM that differs from its prior only in the means, so the change in log density is linear in the frame."""

    coefficients: FloatArray  # (M, 1 + D): the constant, then the linear terms


@dataclass(frozen=True, eq=False)
class DiagonalGmm:
    weights: FloatArray  # (M,)
    means: FloatArray  # (M, D)
    variances: FloatArray  # (M, D)

    @classmethod
    def from_floored(cls, weights: FloatArray, means: FloatArray, variances: FloatArray) -> Self:
        """Create a float32 GMM with PARAMETER_FLOOR applied to `weights` and `variances`."""
        parameters = weights.clip(PARAMETER_FLOOR), means, variances.clip(PARAMETER_FLOOR)
        return cls(*(values.astype(np.float32) for values in parameters))

    def compute_log_densities(self, expanded_frames: FloatArray) -> FloatArray:
        """Return (M, T) log(weight * density), given the result of `expand_frames`."""
        return self._coefficients @ expanded_frames

    def with_means(self, means: FloatArray) -> AdaptedMeans:
        """Return this GMM with (M, D) `means` in place of its own."""
        linear = (means - self.means) / self.variances
        constant = -0.5 * np.einsum("md,md->m", linear, means + self.means)
        return AdaptedMeans(np.concatenate([constant[:, None], linear], axis=1, dtype=np.float32))

    @cached_property
    def standard_deviations(self) -> FloatArray:
        return np.sqrt(self.variances)

    @cached_property
    def _coefficients(self) -> FloatArray:
        """(M, 1 + 2D). A log density is quadratic in the frame, so one matrix product evaluates all components."""
        linear = self.means / self.variances
        terms = np.log(2 * np.pi * self.variances) + self.means * linear
        constant = np.log(self.weights) - 0.5 * np.einsum("md->m", terms)
        return np.concatenate([constant[:, None], linear, -0.5 / self.variances], axis=1, dtype=np.float32)


def expand_frames(frames: FloatArray) -> FloatArray:
    """Return the (1 + 2D, T) rows 1, x and x² of (D, T) `frames`."""
    expanded = np.empty((1 + 2 * len(frames), frames.shape[1]), np.float32)
    expanded[0] = 1
    expanded[1 : 1 + len(frames)] = frames
    np.square(frames, out=expanded[1 + len(frames) :])
    return expanded


def subtract_frame_maxima(log_densities: FloatArray) -> FloatArray:
    """Subtract each frame's maximum from (M, T) `log_densities` in place, and return the (T,) maxima."""
    maxima: FloatArray = log_densities.max(axis=0)
    log_densities -= maxima
    return maxima


def exponentiate_in_place(log_densities: FloatArray) -> FloatArray:
    """`log_densities` must be at most 0, as after `subtract_frame_maxima`."""
    return np.exp(log_densities.clip(MIN_EXPONENT, 0, out=log_densities), out=log_densities)


def sum_components(densities: FloatArray) -> FloatArray:
    """Reduce (M, T) to (T,). A matrix product is twice as fast as `sum(axis=0)`."""
    return np.ones(len(densities), np.float32) @ densities


def log_sum_exp(log_densities: FloatArray) -> FloatArray:
    """Return (T,) frame log-likelihoods from (M, T) `log_densities`, which are overwritten."""
    maxima = subtract_frame_maxima(log_densities)
    log_likelihoods: FloatArray = np.log(sum_components(exponentiate_in_place(log_densities))) + maxima
    return log_likelihoods
