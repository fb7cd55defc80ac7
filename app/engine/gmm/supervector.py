"""GMM supervectors: the MAP mean offsets of all subbands, concatenated into S values."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.gmm.map_adaptation import compute_map_mean_offsets
from app.engine.gmm.mixture import AdaptedMeans
from app.engine.gmm.statistics import SufficientStatistics
from app.engine.gmm.ubm import Ubm


@dataclass(frozen=True, eq=False)
class Supervector:
    values: FloatArray  # (S,)
    subband_starts: list[int]  # indices into `values`
    subband_scales: FloatArray  # the factors that made each subband's squared norm equal to its weight
    occupancy_divergence: float  # the KL divergence of the occupancies from the UBM weights, averaged over subbands

    @classmethod
    def from_statistics(
        cls,
        ubms: Sequence[Ubm],
        subband_weights: FloatArray,
        statistics: Sequence[SufficientStatistics],
        relevance_factor: float,
    ) -> Self:
        blocks = [
            (compute_map_mean_offsets(ubm.pooled, subband, relevance_factor) * ubm.offset_scale).ravel()
            for ubm, subband in zip(ubms, statistics, strict=True)
        ]
        scales = np.sqrt(subband_weights / (np.array([block @ block for block in blocks]) + 1e-12))
        values = np.concatenate([block * scale for block, scale in zip(blocks, scales, strict=True)])
        occupancies = np.concatenate([subband.moments[:, 0] for subband in statistics])
        fractions = occupancies * (len(ubms) / occupancies.sum())  # all subbands have the same frame count
        ubm_weights = np.concatenate([ubm.pooled.weights for ubm in ubms])
        divergence = float(fractions @ np.log(fractions / ubm_weights + 1e-6)) / len(ubms)
        return cls(values, list(accumulate(map(len, blocks[:-1]), initial=0)), scales, divergence)

    def to_adapted_means(self, ubms: Sequence[Ubm]) -> tuple[AdaptedMeans, ...]:
        """Undo the scaling of `from_statistics`, and add the offsets to the means of `ubms`."""
        blocks = np.split(self.values, self.subband_starts[1:])
        return tuple(
            ubm.pooled.with_means(ubm.pooled.means + block.reshape(ubm.offset_scale.shape) / scale / ubm.offset_scale)
            for ubm, block, scale in zip(ubms, blocks, self.subband_scales, strict=True)
        )
