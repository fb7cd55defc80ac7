"""Feature extraction from samples to an utterance: spectrum, VAD, quality, acoustic conditions and MFCCs."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from app.engine.arrays import BoolArray, FloatArray
from app.engine.frontend.acoustics import AcousticConditions, AcousticsConfig, measure_conditions
from app.engine.frontend.features import Subband, compute_mfccs
from app.engine.frontend.quality import ENROLLMENT_LIMITS, PROBE_LIMITS, Quality, QualityLimits, measure_quality
from app.engine.frontend.spectrum import SpectrumConfig
from app.engine.frontend.vad import Vad, compute_vad_inputs
from app.engine.frontend.waveform import Waveform


@dataclass(frozen=True, eq=False)
class Utterance:
    features: list[FloatArray]  # (D, speech frames) for each subband; empty without speech
    quality: Quality
    acoustics: AcousticConditions
    speech_mask: BoolArray  # (T,): the frames that `features` contains

    @property
    def speech_seconds(self) -> float:
        return self.acoustics.speech_seconds


EMPTY_UTTERANCE = Utterance(
    features=[],
    quality=Quality(snr_db=0.0, bandwidth_hz=0, clipped_fraction=0.0),
    acoustics=AcousticConditions(0.0, np.zeros(0), np.zeros(0)),
    speech_mask=np.zeros(0, bool),
)


@dataclass(frozen=True, eq=False)
class FrontEnd:
    spectrum_config: SpectrumConfig
    subbands: tuple[Subband, ...]
    vad: Vad
    acoustics_config: AcousticsConfig = field(default_factory=AcousticsConfig)
    probe_limits: QualityLimits = PROBE_LIMITS
    enrollment_limits: QualityLimits = ENROLLMENT_LIMITS

    def __post_init__(self) -> None:
        for subband in self.subbands:
            subband.validate(self.spectrum_config)

    @cached_property
    def subband_weights(self) -> FloatArray:
        """Normalized to sum to 1."""
        total = sum(subband.weight for subband in self.subbands)
        return np.array([subband.weight / total for subband in self.subbands], np.float32)

    def extract_features(self, samples: FloatArray, max_speech_seconds: float | None = None) -> Utterance:
        return self.analyze_waveform(Waveform(samples), max_speech_seconds)

    def analyze_waveform(self, waveform: Waveform, max_speech_seconds: float | None) -> Utterance:
        """Like `extract_features`, using the waveform's cached spectrum."""
        if waveform.is_silent:
            return EMPTY_UTTERANCE
        spectrum = waveform.get_spectrum(self.spectrum_config)
        log_mel, vad_inputs = compute_vad_inputs(spectrum.mel_power)
        frame_seconds = self.spectrum_config.frame_shift_seconds
        activity = self.vad.detect_speech(vad_inputs, (max_speech_seconds or np.inf) / frame_seconds)
        if not (speech_frame_count := int(activity.speech_mask.sum())):
            return EMPTY_UTTERANCE
        speech_seconds = round(speech_frame_count * frame_seconds, 2)
        frames = self.spectrum_config.split_frames(waveform.samples, len(activity.speech_mask))
        quality = measure_quality(frames, waveform.dc_offset, spectrum, activity)
        acoustics = measure_conditions(
            spectrum, log_mel, activity, speech_seconds, quality.snr_db, self.acoustics_config
        )
        features = compute_mfccs(self.subbands, log_mel, spectrum, activity.speech_mask)
        return Utterance(features, quality, acoustics, activity.speech_mask)
