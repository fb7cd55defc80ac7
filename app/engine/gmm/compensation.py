"""Channel compensation by soft nuisance attribute projection (NAP) of supervectors.

Rooms, noise, microphones and broad attributes such as sex move a supervector along K high-variance directions, which
are attenuated; speaker identity is spread over thousands. So is part of the channel, which attenuation cannot remove.
The coordinates along the K directions tell the calibrator how much of that residual to expect.

A probe is projected onto the first L (leading) directions only: using all K would be a verification's slowest step.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from app.engine.arrays import FloatArray, IntArray, normalize_length
from app.engine.gmm.mixture import DiagonalGmm
from app.engine.gmm.statistics import SufficientStatistics
from app.engine.gmm.supervector import Supervector
from app.engine.gmm.ubm import Ubm

# The sizes that training uses. A trained model has them in the shapes of its projections.
LEADING_DIRECTION_COUNT = 48
CHANNEL_FACTOR_COUNT = 32
CHANNEL_GROUP_STARTS = (0, 8, 18)  # groups of channel factors, from the most to the least discriminative


@dataclass(frozen=True, eq=False)
class AffineProjection:
    """Maps x to `matrix @ x - offset`."""

    matrix: FloatArray
    offset: FloatArray


@dataclass(frozen=True, eq=False)
class SupervectorFactors:
    """The decomposition of the supervector of an enrollment or a probe."""

    vector: FloatArray  # (S,): centered; for an enrollment, also compensated
    subband_starts: list[int]
    norm: float  # of the centered supervector after attenuation
    leading_coordinates: FloatArray  # (L,)
    speaker_factors: FloatArray  # (L,), unit length: the combinations of those that channels affect least
    channel_factors: FloatArray  # the combinations of the K coordinates that only channels affect
    atypicality: FloatArray  # norms that measure the distance from a clean recording of an average speaker
    # (subbands, L), of an enrollment only: what attenuating a probe subtracts from each subband's inner product.
    probe_corrections: FloatArray = field(default_factory=lambda: np.zeros(0))

    def compute_similarities(self, probe: SupervectorFactors) -> FloatArray:
        """Return each subband's part of the compensated supervectors' cosine, then the speaker factors' cosine."""
        products = np.add.reduceat(self.vector * probe.vector, self.subband_starts)
        products = products - self.probe_corrections @ probe.leading_coordinates
        return np.append(products / probe.norm, self.speaker_factors @ probe.speaker_factors)


@dataclass(frozen=True, eq=False)
class ChannelCompensation:
    """The voiceprint method that applies MAP adaptation to the means, then attenuates the nuisance directions."""

    relevance_factor: float
    mean: FloatArray  # (S,)
    directions: IntArray  # (K, S): orthogonal, by decreasing variance; int8 keeps the model file small
    attenuation: FloatArray  # (K,): the fraction removed along each direction
    speaker_projection: AffineProjection  # of the L leading coordinates
    channel_projection: AffineProjection  # of all K coordinates
    channel_group_starts: tuple[int, ...] = CHANNEL_GROUP_STARTS
    speaker_factor_weight: float = 0.55  # equalizes the non-target variance of the two parts of a search vector

    @staticmethod
    def accumulate_statistics(prior: DiagonalGmm, frames: FloatArray) -> SufficientStatistics:
        return Ubm(prior, submodel_count=1).align_frames(frames).statistics

    def extract_factors(self, supervector: Supervector) -> SupervectorFactors:
        centered, channel_offset = supervector.values - self.mean, self.channel_projection.offset
        projected, attenuation = self._probe_matrix @ centered, self.attenuation[self._leading]
        channel_factors, leading = projected[: len(channel_offset)] - channel_offset, projected[len(channel_offset) :]
        removed_energy = (attenuation * (2 - attenuation)) @ (leading * leading)
        norm = math.sqrt(max(float(centered @ centered - removed_energy), 1e-12))
        group_energies = np.add.reduceat(channel_factors * channel_factors, self.channel_group_starts)
        log_magnitudes = np.log(np.concatenate([supervector.subband_scales, group_energies]))
        atypicality = [norm, math.sqrt(leading @ leading), supervector.occupancy_divergence, *log_magnitudes]
        return SupervectorFactors(
            vector=centered,
            subband_starts=supervector.subband_starts,
            norm=norm,
            leading_coordinates=leading,
            speaker_factors=normalize_length(self.speaker_projection.matrix @ leading - self.speaker_projection.offset),
            channel_factors=channel_factors,
            atypicality=np.array(atypicality, np.float32),
        )

    def compensate_enrollment(self, supervector: Supervector) -> tuple[Supervector, SupervectorFactors]:
        """Return the attenuated supervector, and factors that precompute the attenuation of every future probe."""
        compensated = self._attenuate(supervector.values - self.mean, slice(None))
        vector = self._attenuate(normalize_length(compensated), self._trailing)
        coordinates = np.add.reduceat(self._unit_directions[self._leading] * vector, supervector.subband_starts, axis=1)
        corrections = coordinates.T * self.attenuation[self._leading]
        factors = replace(self.extract_factors(supervector), vector=vector, probe_corrections=corrections)
        return replace(supervector, values=compensated), factors

    def compute_channel_overlap(self, first: SupervectorFactors, second: SupervectorFactors) -> FloatArray:
        """Return inner products, then cosines: of each group of channel factors, and of the leading coordinates."""
        x, y = (np.concatenate([side.channel_factors, side.leading_coordinates]) for side in (first, second))
        starts = [*self.channel_group_starts, len(first.channel_factors)]
        xy, xx, yy = np.add.reduceat([x * y, x * x, y * y], starts, axis=1)
        return np.concatenate([np.arcsinh(xy / self._group_sizes), xy / np.sqrt(xx * yy + 1e-12)])

    def compute_search_vector(self, factors: SupervectorFactors) -> FloatArray:
        """Return a (K,) approximation for shortlisting. The trailing directions retain the most speaker variance."""
        coordinates = normalize_length(self._unit_directions[self._trailing] @ factors.vector)
        return np.concatenate([coordinates, self.speaker_factor_weight * factors.speaker_factors], dtype=np.float32)

    def _attenuate(self, values: FloatArray, rows: slice) -> FloatArray:
        directions = self._unit_directions[rows]
        return values - (self.attenuation[rows] * (directions @ values)) @ directions

    @cached_property
    def _leading(self) -> slice:
        return slice(self.speaker_projection.matrix.shape[1])

    @cached_property
    def _trailing(self) -> slice:
        return slice(self._leading.stop, None)

    @cached_property
    def _unit_directions(self) -> FloatArray:
        return normalize_rows(self.directions)

    @cached_property
    def _group_sizes(self) -> IntArray:
        """The leading coordinates count as a group of size 1."""
        return np.array([*np.diff([*self.channel_group_starts, len(self.channel_projection.offset)]), 1])

    @cached_property
    def _probe_matrix(self) -> FloatArray:
        """(channel factors + L, S): both projections in one product."""
        directions = self._unit_directions
        return np.concatenate([self.channel_projection.matrix @ directions, directions[self._leading]])


def normalize_rows(directions: IntArray) -> FloatArray:
    rows = directions.astype(np.float32)
    rows /= np.sqrt(np.einsum("ks,ks->k", rows, rows))[:, None]
    return rows
