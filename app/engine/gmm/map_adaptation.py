"""Maximum a posteriori (MAP) adaptation of the UBM (Ma and Li), with the priors of Gauvain and Lee (1994).

The priors are a Dirichlet for the weights and a normal-Wishart for each mean and variance. Their mode is the UBM, and
they count as `relevance_factor` frames per component.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.gmm.mixture import AdaptedMeans, DiagonalGmm
from app.engine.gmm.statistics import SufficientStatistics, accumulate_statistics


@dataclass(frozen=True)
class MapAdaptation:
    relevance_factor: float = 16
    adapted_parameters: tuple[Literal["weights", "means", "variances"], ...] = ("means",)

    def accumulate_statistics(self, prior: DiagonalGmm, frames: FloatArray) -> SufficientStatistics:
        return accumulate_statistics(prior, frames)

    def estimate_speaker_gmm(self, prior: DiagonalGmm, statistics: SufficientStatistics) -> DiagonalGmm | AdaptedMeans:
        weights, means, variances = prior.weights, prior.means, prior.variances
        if "means" in self.adapted_parameters:
            means = (means + compute_map_mean_offsets(prior, statistics, self.relevance_factor)).astype(np.float32)
        if set(self.adapted_parameters) == {"means"}:
            return prior.with_means(means)
        if "weights" in self.adapted_parameters:
            occupancies = statistics.occupancies[:, 0] + self.relevance_factor * len(weights) * weights
            weights = occupancies / occupancies.sum()
        if "variances" in self.adapted_parameters:
            first_order, second_order = np.hsplit(statistics.moments[:, 1:], 2)
            scatter = (second_order - 2 * means * first_order + statistics.occupancies * means**2).clip(0)
            prior_scatter = self.relevance_factor * (variances + (means - prior.means) ** 2)
            variances = (scatter + prior_scatter) / (statistics.occupancies + self.relevance_factor)
        return DiagonalGmm.from_floored(weights, means, variances)


def compute_map_mean_offsets(
    prior: DiagonalGmm, statistics: SufficientStatistics, relevance_factor: float
) -> FloatArray:
    """Return the (M, D) MAP means less the prior's.

    The MAP mean is alpha * E[x] + (1 - alpha) * prior mean, with alpha = occupancy / (occupancy + relevance_factor).
    """
    first_order = statistics.moments[:, 1 : 1 + prior.means.shape[1]]
    return (first_order - statistics.occupancies * prior.means) / (statistics.occupancies + relevance_factor)
