"""The universal background model (UBM): B submodels, such as female and male, and the methods that combine them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.gmm.mixture import (
    AdaptedMeans,
    DiagonalGmm,
    expand_frames,
    exponentiate_in_place,
    log_sum_exp,
    subtract_frame_maxima,
    sum_components,
)
from app.engine.gmm.statistics import SufficientStatistics, accumulate_from_densities

type BackgroundMethod = Literal["pooled", "average", "frame_max", "utterance_max"]

MAX_EXPONENT = 75.0  # avoids float32 overflow; adapted means change a frame's log-likelihood by about 10 at most
SEX_LABELS = {"": "", "f": "f", "female": "f", "m": "m", "male": "m"}  # accepted spellings to submodel labels


@dataclass(frozen=True, eq=False)
class Alignment:
    """Frames evaluated under one UBM."""

    expanded_frames: FloatArray  # (1 + 2D, T)
    frame_maxima: FloatArray  # (T,): the highest log density of each frame
    log_densities: FloatArray  # (M, T): less `frame_maxima`
    log_likelihoods: FloatArray  # (1 + B, T): under the pooled GMM, then under each submodel
    statistics: SufficientStatistics  # zeroth and first order


@dataclass(frozen=True, eq=False)
class Ubm:
    """Submodels of equal size and weight, concatenated into one pooled GMM so that one product evaluates all."""

    pooled: DiagonalGmm
    submodel_count: int

    @classmethod
    def from_submodels(cls, submodels: Sequence[DiagonalGmm]) -> Self:
        weights = np.concatenate([submodel.weights for submodel in submodels]) / len(submodels)
        means = np.concatenate([submodel.means for submodel in submodels])
        variances = np.concatenate([submodel.variances for submodel in submodels])
        return cls(DiagonalGmm(weights, means, variances), len(submodels))

    def align_frames(self, frames: FloatArray) -> Alignment:
        """Evaluate (D, T) `frames`, and accumulate statistics with the log densities scaled by 0.5.

        Unscaled posteriors are nearly one-hot, which makes the statistics of a short utterance noisy.
        """
        expanded_frames = expand_frames(frames)
        log_densities = self.pooled.compute_log_densities(expanded_frames)
        frame_maxima = subtract_frame_maxima(log_densities)
        root_densities = exponentiate_in_place(0.5 * log_densities)
        statistics = accumulate_from_densities(root_densities, expanded_frames[: 1 + len(frames)])
        likelihoods = self._membership @ np.square(root_densities, out=root_densities)
        return Alignment(expanded_frames, frame_maxima, log_densities, np.log(likelihoods) + frame_maxima, statistics)

    def compute_speaker_log_likelihoods(self, speaker: DiagonalGmm | AdaptedMeans, alignment: Alignment) -> FloatArray:
        """Return (T,) log p(frame | speaker)."""
        if isinstance(speaker, DiagonalGmm):
            return log_sum_exp(speaker.compute_log_densities(alignment.expanded_frames))
        log_densities = speaker.coefficients @ alignment.expanded_frames[: speaker.coefficients.shape[1]]
        log_densities += alignment.log_densities
        densities = np.exp(log_densities.clip(-MAX_EXPONENT, MAX_EXPONENT, out=log_densities), out=log_densities)
        log_likelihoods: FloatArray = np.log(sum_components(densities)) + alignment.frame_maxima
        return log_likelihoods

    @cached_property
    def offset_scale(self) -> FloatArray:
        """(M, D): normalizes mean offsets by the standard deviations, and down-weights rare components."""
        scale: FloatArray = self.pooled.weights[:, None] ** 0.25 / self.pooled.standard_deviations
        return scale

    @cached_property
    def _membership(self) -> FloatArray:
        """(1 + B, M): sums component densities into the pooled likelihood and each submodel's."""
        indicators = np.eye(self.submodel_count).repeat(len(self.pooled.weights) // self.submodel_count, axis=1)
        return np.vstack([indicators.sum(axis=0), self.submodel_count * indicators], dtype=np.float32)


def combine_submodels(log_likelihoods: FloatArray, method: BackgroundMethod) -> FloatArray:
    """Return (T,) log p(frame | background) from `Alignment.log_likelihoods`. The equations are Padrta and Radová's."""
    pooled, submodels = log_likelihoods[0], log_likelihoods[1:]
    match method:
        case "pooled":
            combined = pooled
        case "average":  # eq. 7
            combined = submodels.mean(axis=0)
        case "frame_max":  # eq. 8
            combined = submodels.max(axis=0)
        case "utterance_max":  # eq. 9-10
            combined = submodels[submodels.sum(axis=1).argmax()]
    return np.asarray(combined)
