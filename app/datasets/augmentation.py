"""Simulated channels: microphone response, reverberation, additive noise, clipping, device effects and telephony.

All waveforms are (samples,) float32 at SAMPLE_RATE.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import soxr
from numpy.random import Generator
from scipy import signal

from app.datasets.corpus import load_waveforms
from app.datasets.effects import Effect, change_speed, sample_effects, transcode
from app.datasets.synthesis import (
    apply_random_equalizer,
    synthesize_impulse_response,
    synthesize_music,
    synthesize_noise,
    synthesize_tones,
)
from app.engine import SAMPLE_RATE
from app.engine.arrays import FloatArray

TELEPHONE_SAMPLE_RATE = 8000
NOISE_SAMPLES = 6 * SAMPLE_RATE
MAX_SYNTHETIC_NOISES = 600  # bounds memory
EARLY_REFLECTION_SAMPLES = 400  # reflections within one frame act as a filter; later ones as reverberation
SYNTHESIZERS = (synthesize_noise, synthesize_music, synthesize_tones, synthesize_noise, *[synthesize_music] * 2)


@dataclass(frozen=True, eq=False)
class TelephoneChannel:
    band_pass: FloatArray  # (sections, 6) second-order sections
    codec: str  # a libsndfile subtype

    def apply(self, samples: FloatArray, *, use_codec: bool) -> FloatArray:
        """Filter and resample to 8 kHz, optionally transcode, and resample back to the input's rate and length."""
        narrowband = soxr.resample(signal.sosfilt(self.band_pass, samples), SAMPLE_RATE, TELEPHONE_SAMPLE_RATE)
        if use_codec:
            narrowband = transcode(narrowband, TELEPHONE_SAMPLE_RATE, "WAV", self.codec)
        return np.resize(soxr.resample(narrowband, TELEPHONE_SAMPLE_RATE, SAMPLE_RATE), len(samples)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Channel:
    """A chain of degradations. The default is the identity."""

    impulse_response: FloatArray | None = None  # of the microphone and the room
    noise: FloatArray | None = None  # scaled for speech of unit power
    telephone: TelephoneChannel | None = None
    clipping_level: float = np.inf  # in standard deviations of the speech
    effects: tuple[Effect, ...] = ()

    def apply(self, samples: FloatArray, rng: Generator) -> FloatArray:
        """Degrade `samples`. `rng` picks the offset into the noise."""
        output = self._convolve(samples, len(samples))
        level = output.std()
        if self.noise is not None:
            output = output + level * tile_from_random_offset(self.noise, len(output), rng)
        output = output.clip(-self.clipping_level * level, self.clipping_level * level) if level else output
        for effect in self.effects:
            output = effect(output)
        return self.telephone.apply(output, use_codec=True) if self.telephone else output

    def apply_direct_path(self, samples: FloatArray) -> FloatArray:
        """Return the component of `apply`'s output without noise or late reverberation. Ignores `effects`."""
        direct = self._convolve(samples, EARLY_REFLECTION_SAMPLES)
        return self.telephone.apply(direct, use_codec=False) if self.telephone else direct

    def _convolve(self, samples: FloatArray, tap_count: int) -> FloatArray:
        if self.impulse_response is None:
            return samples
        return signal.oaconvolve(samples, self.impulse_response[:tap_count])[: len(samples)]


@dataclass(frozen=True)
class ChannelDistribution:
    """The probability of each degradation in a random channel, and the ranges of its parameters."""

    room: float = 0
    noise: float = 0
    telephone: float = 0
    clipping: float = 0
    device: float = 0
    snr_db: tuple[float, float] = (5, 25)
    speed: tuple[float, float] | None = None  # range of the speed factor; always applied if given


@dataclass(frozen=True, eq=False)
class Augmenter:
    """Samples random channels from pools of noises and room impulse responses."""

    recorded_noises: Sequence[FloatArray]
    recorded_impulse_responses: Sequence[FloatArray]
    synthetic_noises: Sequence[FloatArray]

    @classmethod
    def load(
        cls, noise_directory: Path | None, room_directory: Path | None, synthetic_count: int, rng: Generator
    ) -> Self:
        """Decode both directories, and synthesize up to `synthetic_count` noises, melodies and tones."""
        count = min(synthetic_count, MAX_SYNTHETIC_NOISES)
        synthetic = [SYNTHESIZERS[index % len(SYNTHESIZERS)](rng, NOISE_SAMPLES) for index in range(count)]
        return cls(load_waveforms(noise_directory), load_waveforms(room_directory), synthetic)

    def split_in_half(self) -> tuple[Augmenter, Augmenter]:
        """Return two augmenters with disjoint pools, so that one can be held out from training."""
        pools = self.recorded_noises, self.recorded_impulse_responses, self.synthetic_noises
        first, second = (Augmenter(*(pool[offset::2] for pool in pools)) for offset in range(2))
        return first, second

    def sample_channel(self, rng: Generator, distribution: ChannelDistribution) -> Channel:
        impulse = np.zeros(EARLY_REFLECTION_SAMPLES // 2, np.float32)
        impulse[32] = 1
        response = apply_random_equalizer(rng, impulse, gain_std_db=4)
        if rng.random() < distribution.room:
            response = signal.oaconvolve(response, self._sample_impulse_response(rng))
        noise = None
        if rng.random() < distribution.noise:
            noise = self.sample_noise(rng)
            if rng.random() < 0.3:
                noise = noise + rng.uniform(0.1, 1) * tile_from_random_offset(self.sample_noise(rng), len(noise), rng)
            noise = noise * np.float32(10 ** (-rng.uniform(*distribution.snr_db) / 20) / noise.std())
        telephone = _sample_telephone_channel(rng) if rng.random() < distribution.telephone else None
        clipping_level = rng.uniform(1, 4) if rng.random() < distribution.clipping else np.inf
        effects = sample_effects(rng) if distribution.device and rng.random() < distribution.device else ()
        if distribution.speed:
            effects += (partial(change_speed, factor=rng.uniform(*distribution.speed)),)
        return Channel(response, noise, telephone, clipping_level, effects)

    def sample_noise(self, rng: Generator) -> FloatArray:
        """Return about NOISE_SAMPLES of non-speech at unit power."""
        if self.recorded_noises and rng.random() < 0.5:
            weights = np.sqrt([len(noise) for noise in self.recorded_noises])
            recorded = self.recorded_noises[rng.choice(len(weights), p=weights / weights.sum())]
            noise = change_speed(tile_from_random_offset(recorded, NOISE_SAMPLES, rng), 2 ** rng.uniform(-0.5, 0.5))
        else:
            noise = self.synthetic_noises[rng.choice(len(self.synthetic_noises))]
        noise = apply_random_equalizer(rng, noise, gain_std_db=4)
        return noise / noise.std() if noise.any() else self.sample_noise(rng)

    def _sample_impulse_response(self, rng: Generator) -> FloatArray:
        recorded = self.recorded_impulse_responses
        if not recorded or rng.random() < 0.55:
            return synthesize_impulse_response(rng)
        response = change_speed(recorded[rng.choice(len(recorded))], 2 ** rng.uniform(-0.4, 0.4))
        return response[max(0, int(np.abs(response).argmax()) - 8) :]  # without the propagation delay


def tile_from_random_offset(samples: FloatArray, length: int, rng: Generator) -> FloatArray:
    """Repeat or truncate `samples` to `length`, starting at a random offset."""
    return np.resize(np.roll(samples, rng.integers(len(samples))), length)


def _sample_telephone_channel(rng: Generator) -> TelephoneChannel:
    cutoffs_hz = (rng.uniform(200, 350) if rng.random() < 0.8 else 60, rng.uniform(3300, 3800))
    band_pass = signal.butter(int(rng.integers(2, 7)), cutoffs_hz, "bandpass", fs=SAMPLE_RATE, output="sos")
    return TelephoneChannel(band_pass, str(rng.choice(["ULAW", "ALAW", "GSM610"], p=[0.5, 0.35, 0.15])))
