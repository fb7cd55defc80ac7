"""The front end of a version-1 model."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt

from app.engine.formats.container import Schema, StoredArray
from app.engine.formats.v1 import implied
from app.engine.frontend.features import Subband
from app.engine.frontend.pipeline import FrontEnd
from app.engine.frontend.spectrum import SpectrumConfig
from app.engine.frontend.vad import Vad
from app.engine.network import Layer, Network


class LayerV1(Schema):
    weights: StoredArray
    biases: StoredArray
    dilation: int


class NetworkV1(Schema):
    layers: tuple[LayerV1, ...]

    @classmethod
    def from_runtime(cls, network: Network) -> Self:
        layers = (LayerV1(weights=each.weights, biases=each.biases, dilation=each.dilation) for each in network.layers)
        return cls(layers=tuple(layers))

    def to_runtime(self) -> Network:
        return Network(tuple(Layer(each.weights, each.biases, each.dilation) for each in self.layers))


class SpectrumConfigV1(Schema):
    shape: Literal["hann", "hamming"]
    milliseconds: Literal[20, 25, 32]
    step_milliseconds: float = Field(ge=5, le=20, multiple_of=0.5)

    @classmethod
    def from_runtime(cls, config: SpectrumConfig) -> Self:
        return cls(
            shape=config.window_type, milliseconds=config.frame_length_ms, step_milliseconds=config.frame_shift_ms
        )

    def to_runtime(self) -> SpectrumConfig:
        return SpectrumConfig(
            window_type=self.shape,
            frame_length_ms=self.milliseconds,
            frame_shift_ms=self.step_milliseconds,
            mel_band_count=implied.MEL_BAND_COUNT,
            mel_low_hz=implied.MEL_LOW_HZ,
            mel_high_hz=implied.MEL_HIGH_HZ,
            preemphasis=implied.PREEMPHASIS,
            min_pitch_hz=implied.MIN_PITCH_HZ,
            max_pitch_hz=implied.MAX_PITCH_HZ,
        )


class SubbandV1(Schema):
    low_hz: NonNegativeInt
    high_hz: PositiveInt
    cepstra: PositiveInt
    deltas: NonNegativeInt
    double_deltas: NonNegativeInt
    pitch: bool
    normalize: bool
    weight: float = Field(gt=0, le=1000)

    @classmethod
    def from_runtime(cls, subband: Subband) -> Self:
        return cls(
            low_hz=subband.low_hz,
            high_hz=subband.high_hz,
            cepstra=subband.cepstrum_count,
            deltas=subband.delta_count,
            double_deltas=subband.delta_delta_count,
            pitch=subband.use_pitch,
            normalize=subband.normalize,
            weight=subband.weight,
        )

    def to_runtime(self) -> Subband:
        return Subband(
            low_hz=self.low_hz,
            high_hz=self.high_hz,
            cepstrum_count=self.cepstra,
            delta_count=self.deltas,
            delta_delta_count=self.double_deltas,
            use_pitch=self.pitch,
            normalize=self.normalize,
            weight=self.weight,
        )


class FrontEndV1(Schema):
    window: SpectrumConfigV1
    streams: tuple[SubbandV1, ...]
    vad: NetworkV1

    @classmethod
    def from_runtime(cls, front_end: FrontEnd) -> Self:
        return cls(
            window=SpectrumConfigV1.from_runtime(front_end.spectrum_config),
            streams=tuple(map(SubbandV1.from_runtime, front_end.subbands)),
            vad=NetworkV1.from_runtime(front_end.vad.network),
        )

    def to_runtime(self) -> FrontEnd:
        vad = Vad(
            network=self.vad.to_runtime(),
            talkspurt_threshold=implied.VAD_TALKSPURT_THRESHOLD,
            mean_talkspurt_threshold=implied.VAD_MEAN_TALKSPURT_THRESHOLD,
            dominance_threshold=implied.VAD_DOMINANCE_THRESHOLD,
            smoothing_steps=implied.VAD_SMOOTHING_STEPS,
        )
        return FrontEnd(
            spectrum_config=self.window.to_runtime(),
            subbands=tuple(each.to_runtime() for each in self.streams),
            vad=vad,
            acoustics_config=implied.ACOUSTICS,
            probe_limits=implied.PROBE_LIMITS,
            enrollment_limits=implied.ENROLLMENT_LIMITS,
        )
