"""The front end of a version-2 model."""

from typing import Literal, Self

from pydantic import Field, PositiveInt

from app.engine.formats.container import Schema
from app.engine.formats.v1.frontend import NetworkV1, SubbandV1
from app.engine.frontend.acoustics import AcousticsConfig
from app.engine.frontend.narrowband import NarrowbandFilter
from app.engine.frontend.pipeline import FrontEnd
from app.engine.frontend.quality import QualityLimits
from app.engine.frontend.spectrum import SpectrumConfig
from app.engine.frontend.vad import Vad


class SpectrumV2(Schema):
    window_type: Literal["hann", "hamming"]
    frame_length_ms: Literal[20, 25, 32]
    frame_shift_ms: float = Field(ge=5, le=20, multiple_of=0.5)
    mel_band_count: PositiveInt
    mel_low_hz: float
    mel_high_hz: float
    preemphasis: float
    min_pitch_hz: float
    max_pitch_hz: float


class NarrowbandV2(Schema):
    max_residual_db: float
    cutoff_hz: float


class VadThresholdsV2(Schema):
    talkspurt_threshold: float
    mean_talkspurt_threshold: float
    dominance_threshold: float
    smoothing_steps: PositiveInt


class AcousticsV2(Schema):
    high_band_hz: float
    smoothing_band_count: PositiveInt
    pitch_band_count: int


class QualityLimitsV2(Schema):
    min_speech_seconds: float
    max_speech_seconds: float | None
    min_snr_db: float
    min_bandwidth_hz: int
    max_clipped_fraction: float
    max_fine_structure: float | None


class FrontEndV2(Schema):
    spectrum: SpectrumV2
    narrowband: NarrowbandV2 | None
    subbands: tuple[SubbandV1, ...]
    vad: NetworkV1
    vad_thresholds: VadThresholdsV2
    acoustics: AcousticsV2
    probe_limits: QualityLimitsV2
    enrollment_limits: QualityLimitsV2

    @classmethod
    def from_runtime(cls, front_end: FrontEnd) -> Self:
        return cls(
            spectrum=SpectrumV2.from_attributes(front_end.spectrum_config),
            narrowband=NarrowbandV2.from_attributes(front_end.narrowband) if front_end.narrowband else None,
            subbands=tuple(map(SubbandV1.from_runtime, front_end.subbands)),
            vad=NetworkV1.from_runtime(front_end.vad.network),
            vad_thresholds=VadThresholdsV2.from_attributes(front_end.vad),
            acoustics=AcousticsV2.from_attributes(front_end.acoustics_config),
            probe_limits=QualityLimitsV2.from_attributes(front_end.probe_limits),
            enrollment_limits=QualityLimitsV2.from_attributes(front_end.enrollment_limits),
        )

    def to_runtime(self) -> FrontEnd:
        return FrontEnd(
            spectrum_config=SpectrumConfig(**dict(self.spectrum)),
            subbands=tuple(each.to_runtime() for each in self.subbands),
            vad=Vad(self.vad.to_runtime(), **dict(self.vad_thresholds)),
            acoustics_config=AcousticsConfig(**dict(self.acoustics)),
            probe_limits=QualityLimits(**dict(self.probe_limits)),
            enrollment_limits=QualityLimits(**dict(self.enrollment_limits)),
            narrowband=NarrowbandFilter(**dict(self.narrowband)) if self.narrowband else None,
        )
