"""The six evaluation conditions: the simulated channels that enrollments and probes pass through.

Unlike training augmentation, these have fixed parameters and use only recorded noises and impulse responses.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy import signal

from app.datasets.augmentation import TelephoneChannel, tile_from_random_offset
from app.datasets.corpus import decode_clips, load_waveforms
from app.engine import SAMPLE_RATE
from app.engine.arrays import FloatArray
from app.errors import InvalidCorpusError
from app.evaluation.condition_names import CHANNELS_BY_CONDITION

NOISE_SNR_DB = 10
TELEPHONE = TelephoneChannel(signal.butter(4, (300, 3400), "bandpass", fs=SAMPLE_RATE, output="sos"), "ULAW")

type Channel = Callable[[FloatArray, Generator], FloatArray]  # maps (samples,) float32 at SAMPLE_RATE to the same


@dataclass(frozen=True)
class Condition:
    """Conditions that hold the same channel object share the analysis of the audio that passes through it."""

    name: str
    enrollment_channel: Channel
    probe_channel: Channel


@dataclass(frozen=True)
class ChannelConfig:
    noise_directory: Path | None = None
    room_directory: Path | None = None
    office_noise: Path | None = None  # defaults to the last file of `noise_directory`
    office_room: Path | None = None  # defaults to the last file of `room_directory`
    office_snr_db: float = 20


def apply_identity(samples: FloatArray, rng: Generator) -> FloatArray:
    return samples


CLEAN = Condition("clean", apply_identity, apply_identity)


def build_conditions(names: Iterable[str], config: ChannelConfig) -> list[Condition]:
    """Build the conditions with the given `names`, which are keys of CHANNELS_BY_CONDITION."""
    selected = {name: CHANNELS_BY_CONDITION[name] for name in names}
    channels = {name: _build_channel(name, config) for name in sorted(set().union(*selected.values()))}
    return [Condition(name, channels[enrollment], channels[probe]) for name, (enrollment, probe) in selected.items()]


def _build_channel(name: str, config: ChannelConfig) -> Channel:
    match name:
        case "phone":
            return lambda samples, _: TELEPHONE.apply(samples, use_codec=True)
        case "noise":
            return partial(_degrade, noises=_load_pool(config.noise_directory, "--noises", name), snr_db=NOISE_SNR_DB)
        case "room":
            return partial(_degrade, impulse_responses=_load_pool(config.room_directory, "--rooms", name))
        case "office":  # one room and one noise for all speakers, so impostors share the enrollment's channel
            noises = _load_pool(config.office_noise or config.noise_directory, "--noises or --office-noise", name)
            responses = _load_pool(config.office_room or config.room_directory, "--rooms or --office-room", name)
            return partial(_degrade, impulse_responses=responses[-1:], noises=noises[-1:], snr_db=config.office_snr_db)
        case _:
            return apply_identity


def _load_pool(path: Path | None, option: str, channel_name: str) -> list[FloatArray]:
    """Decode a file, or every file of a directory."""
    if path is None:
        raise InvalidCorpusError(f"Simulating the {channel_name} channel needs {option}.")
    if path.is_dir():
        return load_waveforms(path)
    if not (samples := decode_clips([path], single_party=False)).any():
        raise InvalidCorpusError(f"{path} is silent or can't be decoded.")
    return [samples]


def _degrade(
    samples: FloatArray,
    rng: Generator,
    impulse_responses: Sequence[FloatArray] = (),
    noises: Sequence[FloatArray] = (),
    snr_db: float = 0,
) -> FloatArray:
    """Convolve with a random impulse response, add a random noise at `snr_db`, and restore the peak amplitude."""
    output = samples
    if impulse_responses:
        output = signal.oaconvolve(output, impulse_responses[rng.choice(len(impulse_responses))])[: len(samples)]
    if noises:
        noise = tile_from_random_offset(noises[rng.choice(len(noises))], len(samples), rng)
        output = output + noise * (output.std() / (noise.std() + 1e-12) / 10 ** (snr_db / 20))
    return np.asarray(output * (np.abs(samples).max() / (np.abs(output).max() + 1e-12)), np.float32)
