"""Voice activity detection (VAD): a TDNN separates speech from noise, music, tones and reverberant tails.

Its inputs are relative to the local level of about two seconds, so they are independent of gain and of distant audio.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import minimum_filter1d, uniform_filter1d

from app.engine.arrays import BoolArray, FloatArray
from app.engine.network import Network

FRAMES_PER_STEP = 2  # the network's subsampling factor
PATCH_FRAMES, PATCH_BANDS = 8, 4  # the resolution of the local statistics
CONTEXT_PATCHES = 25
POWER_FLOOR = 1e-5  # relative to the local level; masks quantization noise and digital silence

TALKSPURT_OUTPUT, DOMINANCE_OUTPUT, DISTORTION_OUTPUT = range(3)  # rows of the network's output


@dataclass(frozen=True, eq=False)
class VoiceActivity:
    talkspurt_mask: BoolArray  # (T,): speech, including short pauses
    speech_mask: BoolArray  # (T,): the frames of a talkspurt that the voice dominates
    dominance: FloatArray  # (T,): the logit that the voice dominates
    distortion: FloatArray  # (T,): the rise of the mean log band power (natural log) due to noise and reverberation


@dataclass(frozen=True, eq=False)
class Vad:
    """The thresholds are logits."""

    network: Network
    talkspurt_threshold: float = 1.5
    mean_talkspurt_threshold: float = 4.0  # over all speech frames; rejects noise that is only occasionally voice-like
    dominance_threshold: float = -2.0  # low, because weak frames still discriminate between speakers
    smoothing_steps: int = 15

    def detect_speech(self, inputs: FloatArray, max_speech_frames: float) -> VoiceActivity:
        """Classify the frames of `compute_vad_inputs`. Frames after the first `max_speech_frames` are masked out."""
        outputs = self.network(inputs)
        outputs[TALKSPURT_OUTPUT] = uniform_filter1d(outputs[TALKSPURT_OUTPUT], self.smoothing_steps)
        talkspurt_logits, dominance, distortion = outputs.repeat(FRAMES_PER_STEP, axis=1)
        talkspurt_mask = talkspurt_logits > self.talkspurt_threshold
        speech_mask = talkspurt_mask & (dominance > self.dominance_threshold)
        speech_mask &= talkspurt_logits[speech_mask].sum() >= self.mean_talkspurt_threshold * speech_mask.sum()
        within_limit = speech_mask.cumsum() <= max_speech_frames
        return VoiceActivity(talkspurt_mask & within_limit, speech_mask & within_limit, dominance, distortion)


def count_inputs(mel_band_count: int) -> int:
    return FRAMES_PER_STEP * mel_band_count + 2 * mel_band_count // PATCH_BANDS


def compute_vad_inputs(mel_power: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the floored (mel bands, T) log power and the (count_inputs, T / FRAMES_PER_STEP) network inputs.

    T is truncated to a multiple of PATCH_FRAMES.
    """
    patch_count = mel_power.shape[1] // PATCH_FRAMES
    mel_power = mel_power[:, : patch_count * PATCH_FRAMES]
    patches = mel_power.reshape(-1, PATCH_BANDS, mel_power.shape[1]).sum(axis=1).reshape(-1, patch_count, PATCH_FRAMES)
    patches = patches @ np.full(PATCH_FRAMES, 1 / (PATCH_BANDS * PATCH_FRAMES), np.float32)
    local_mean = uniform_filter1d(patches, CONTEXT_PATCHES).clip(0)
    local_level = local_mean.mean(axis=0) + np.float32(1e-12)
    local_minimum = minimum_filter1d(patches, CONTEXT_PATCHES)
    context = np.log(np.concatenate([local_mean, local_minimum]) / local_level + POWER_FLOOR)

    frame_level = local_level.repeat(PATCH_FRAMES)
    relative_log_mel = np.log(mel_power / frame_level + POWER_FLOOR)
    stacked_frames = [relative_log_mel[:, offset::FRAMES_PER_STEP] for offset in range(FRAMES_PER_STEP)]
    inputs = np.concatenate([*stacked_frames, context.repeat(PATCH_FRAMES // FRAMES_PER_STEP, axis=1)])
    return relative_log_mel + np.log(frame_level), 0.3 * (inputs + 4)
