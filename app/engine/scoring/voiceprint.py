"""A voiceprint: the parameters of one enrolled speaker under one model."""

from dataclasses import dataclass, field

from app.engine.arrays import FloatArray
from app.engine.frontend.acoustics import AcousticConditions
from app.engine.gmm.compensation import SupervectorFactors
from app.engine.gmm.mixture import AdaptedMeans, DiagonalGmm
from app.engine.neural.embedding import create_empty_embedding


@dataclass(frozen=True, eq=False)
class Voiceprint:
    gmms: tuple[DiagonalGmm | AdaptedMeans, ...]  # one for each subband
    acoustics: AcousticConditions
    factors: SupervectorFactors | None = None  # only with channel compensation
    embedding: FloatArray = field(default_factory=create_empty_embedding)  # empty without a second opinion
