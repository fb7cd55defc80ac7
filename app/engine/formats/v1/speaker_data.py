"""Version-1 statistics and voiceprints."""

from typing import Self

from app.engine.enrollment import SpeakerStatistics
from app.engine.formats.container import Schema, StoredArray
from app.engine.formats.v1.gmm import GmmV1
from app.engine.frontend.acoustics import AcousticConditions
from app.engine.frontend.quality import Quality
from app.engine.gmm.compensation import SupervectorFactors
from app.engine.gmm.em import ShuffledFrames
from app.engine.gmm.mixture import AdaptedMeans
from app.engine.gmm.statistics import SufficientStatistics
from app.engine.scoring.voiceprint import Voiceprint


class AcousticsV1(Schema):
    speech_seconds: float
    levels: StoredArray
    texture: StoredArray

    @classmethod
    def from_runtime(cls, acoustics: AcousticConditions) -> Self:
        return cls(
            speech_seconds=acoustics.speech_seconds, levels=acoustics.descriptors, texture=acoustics.fine_structure
        )

    def to_runtime(self) -> AcousticConditions:
        return AcousticConditions(
            speech_seconds=self.speech_seconds, descriptors=self.levels, fine_structure=self.texture
        )


class QualityV1(Schema):
    snr_db: float
    bandwidth_hz: int
    clipped_fraction: float

    @classmethod
    def from_runtime(cls, quality: Quality) -> Self:
        return cls(snr_db=quality.snr_db, bandwidth_hz=quality.bandwidth_hz, clipped_fraction=quality.clipped_fraction)

    def to_runtime(self) -> Quality:
        return Quality(snr_db=self.snr_db, bandwidth_hz=self.bandwidth_hz, clipped_fraction=self.clipped_fraction)


class MomentsV1(Schema):
    moments: StoredArray

    def to_runtime(self) -> SufficientStatistics:
        return SufficientStatistics(self.moments)


class FramesV1(Schema):
    shuffled: StoredArray

    def to_runtime(self) -> ShuffledFrames:
        return ShuffledFrames(self.shuffled)


class StatisticsV1(Schema):
    streams: tuple[MomentsV1 | FramesV1, ...]
    acoustics: AcousticsV1
    quality: QualityV1
    embedding: StoredArray

    @classmethod
    def from_runtime(cls, statistics: SpeakerStatistics) -> Self:
        return cls(
            streams=tuple(
                FramesV1(shuffled=subband.frames)
                if isinstance(subband, ShuffledFrames)
                else MomentsV1(moments=subband.moments)
                for subband in statistics.subbands
            ),
            acoustics=AcousticsV1.from_runtime(statistics.acoustics),
            quality=QualityV1.from_runtime(statistics.quality),
            embedding=statistics.embedding,
        )

    def to_runtime(self) -> SpeakerStatistics:
        return SpeakerStatistics(
            subbands=tuple(each.to_runtime() for each in self.streams),
            acoustics=self.acoustics.to_runtime(),
            quality=self.quality.to_runtime(),
            embedding=self.embedding,
        )


class AdaptedMeansV1(Schema):
    gains: StoredArray

    def to_runtime(self) -> AdaptedMeans:
        return AdaptedMeans(self.gains)


class FactorsV1(Schema):
    vector: StoredArray
    starts: list[int]
    length: float
    leading: StoredArray
    traits: StoredArray
    marks: StoredArray
    oddness: StoredArray
    discounts: StoredArray

    @classmethod
    def from_runtime(cls, factors: SupervectorFactors) -> Self:
        return cls(
            vector=factors.vector,
            starts=factors.subband_starts,
            length=factors.norm,
            leading=factors.leading_coordinates,
            traits=factors.speaker_factors,
            marks=factors.channel_factors,
            oddness=factors.atypicality,
            discounts=factors.probe_corrections,
        )

    def to_runtime(self) -> SupervectorFactors:
        return SupervectorFactors(
            vector=self.vector,
            subband_starts=self.starts,
            norm=self.length,
            leading_coordinates=self.leading,
            speaker_factors=self.traits,
            channel_factors=self.marks,
            atypicality=self.oddness,
            probe_corrections=self.discounts,
        )


class VoiceprintV1(Schema):
    mixtures: tuple[AdaptedMeansV1 | GmmV1, ...]
    acoustics: AcousticsV1
    signature: FactorsV1 | None = None
    embedding: StoredArray

    @classmethod
    def from_runtime(cls, voiceprint: Voiceprint) -> Self:
        return cls(
            mixtures=tuple(
                AdaptedMeansV1(gains=speaker.coefficients)
                if isinstance(speaker, AdaptedMeans)
                else GmmV1.from_runtime(speaker)
                for speaker in voiceprint.gmms
            ),
            acoustics=AcousticsV1.from_runtime(voiceprint.acoustics),
            signature=FactorsV1.from_runtime(voiceprint.factors) if voiceprint.factors else None,
            embedding=voiceprint.embedding,
        )

    def to_runtime(self) -> Voiceprint:
        return Voiceprint(
            gmms=tuple(each.to_runtime() for each in self.mixtures),
            acoustics=self.acoustics.to_runtime(),
            factors=self.signature.to_runtime() if self.signature else None,
            embedding=self.embedding,
        )
