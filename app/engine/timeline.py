"""Per-frame details of a trial, for display."""

from dataclasses import dataclass

import numpy as np

from app.engine.probe import Probe
from app.engine.scoring.voiceprint import Voiceprint


@dataclass(frozen=True)
class Timeline:
    frame_seconds: float
    peaks: list[float]  # amplitudes, from 0 to 1
    speech: list[bool]
    votes: list[int]  # 1 or -1; 0 for a frame that was not scored


def build_timeline(probe: Probe, voiceprint: Voiceprint) -> Timeline:
    model, config = probe.model, probe.model.scorer.front_end.spectrum_config
    amplitudes = np.abs(probe.waveform.samples)
    peaks = np.maximum.reduceat(amplitudes, np.arange(0, len(amplitudes), config.frame_shift_samples))
    speech_mask, votes = np.zeros(len(peaks), bool), np.zeros(len(peaks), int)
    speech_mask[np.flatnonzero(probe.utterance.speech_mask)] = True
    if not probe.quality_error:
        frame_llrs = model.scorer.compute_evidence(voiceprint, probe.analysis).frame_llrs
        votes[speech_mask] = np.where(frame_llrs >= model.rule.frame_threshold, 1, -1)
    rounded_peaks = peaks.clip(0, 1).astype(float).round(4)
    return Timeline(config.frame_shift_seconds, rounded_peaks.tolist(), speech_mask.tolist(), votes.tolist())
