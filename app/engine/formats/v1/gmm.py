"""The UBMs and the voiceprint methods of a version-1 model."""

from typing import Literal, Self

from pydantic import Field

from app.engine.formats.container import Schema, StoredArray
from app.engine.formats.v1 import implied
from app.engine.gmm.compensation import AffineProjection, ChannelCompensation
from app.engine.gmm.em import EmTraining
from app.engine.gmm.map_adaptation import MapAdaptation
from app.engine.gmm.mixture import DiagonalGmm
from app.engine.gmm.ubm import Ubm


class GmmV1(Schema):
    weights: StoredArray
    means: StoredArray
    variances: StoredArray

    @classmethod
    def from_runtime(cls, gmm: DiagonalGmm) -> Self:
        return cls(weights=gmm.weights, means=gmm.means, variances=gmm.variances)

    def to_runtime(self) -> DiagonalGmm:
        return DiagonalGmm(weights=self.weights, means=self.means, variances=self.variances)


class UbmV1(Schema):
    pooled: GmmV1
    submodels: int

    @classmethod
    def from_runtime(cls, ubm: Ubm) -> Self:
        return cls(pooled=GmmV1.from_runtime(ubm.pooled), submodels=ubm.submodel_count)

    def to_runtime(self) -> Ubm:
        return Ubm(pooled=self.pooled.to_runtime(), submodel_count=self.submodels)


class ProjectionV1(Schema):
    matrix: StoredArray
    origin: StoredArray

    @classmethod
    def from_runtime(cls, projection: AffineProjection) -> Self:
        return cls(matrix=projection.matrix, origin=projection.offset)

    def to_runtime(self) -> AffineProjection:
        return AffineProjection(matrix=self.matrix, offset=self.origin)


class CompensationV1(Schema):
    relevance: float
    center: StoredArray
    directions: StoredArray
    damping: StoredArray
    traits: ProjectionV1
    marks: ProjectionV1
    method: Literal["compensated"]

    @classmethod
    def from_runtime(cls, compensation: ChannelCompensation) -> Self:
        return cls(
            relevance=compensation.relevance_factor,
            center=compensation.mean,
            directions=compensation.directions,
            damping=compensation.attenuation,
            traits=ProjectionV1.from_runtime(compensation.speaker_projection),
            marks=ProjectionV1.from_runtime(compensation.channel_projection),
            method="compensated",
        )

    def to_runtime(self) -> ChannelCompensation:
        return ChannelCompensation(
            relevance_factor=self.relevance,
            mean=self.center,
            directions=self.directions,
            attenuation=self.damping,
            speaker_projection=self.traits.to_runtime(),
            channel_projection=self.marks.to_runtime(),
            channel_group_starts=implied.CHANNEL_GROUP_STARTS,
            speaker_factor_weight=implied.SPEAKER_FACTOR_WEIGHT,
        )


class MapAdaptationV1(Schema):
    relevance: float = Field(gt=0, allow_inf_nan=False)
    adapt: tuple[Literal["weights", "means", "variances"], ...] = Field(min_length=1)
    method: Literal["map"]

    @classmethod
    def from_runtime(cls, adaptation: MapAdaptation) -> Self:
        return cls(relevance=adaptation.relevance_factor, adapt=adaptation.adapted_parameters, method="map")

    def to_runtime(self) -> MapAdaptation:
        return MapAdaptation(relevance_factor=self.relevance, adapted_parameters=self.adapt)


class EmTrainingV1(Schema):
    gaussians: int = Field(ge=1, le=512)
    passes: int = Field(ge=1, le=100)
    method: Literal["em"]

    @classmethod
    def from_runtime(cls, training: EmTraining) -> Self:
        return cls(gaussians=training.component_count, passes=training.iteration_count, method="em")

    def to_runtime(self) -> EmTraining:
        return EmTraining(component_count=self.gaussians, iteration_count=self.passes)


def convert_method(
    method: ChannelCompensation | MapAdaptation | EmTraining,
) -> CompensationV1 | MapAdaptationV1 | EmTrainingV1:
    match method:
        case ChannelCompensation():
            return CompensationV1.from_runtime(method)
        case MapAdaptation():
            return MapAdaptationV1.from_runtime(method)
        case EmTraining():
            return EmTrainingV1.from_runtime(method)
