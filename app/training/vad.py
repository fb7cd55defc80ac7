"""Training of the voice activity detector (VAD). Targets come from mixing clean speech with known noise and rooms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.ndimage import maximum_filter1d
from scipy.special import expit

from app.datasets.augmentation import Augmenter, ChannelDistribution, tile_from_random_offset
from app.datasets.effects import change_speed, sample_effects
from app.engine import SAMPLE_RATE
from app.engine.arrays import FloatArray
from app.engine.frontend import vad
from app.engine.frontend.spectrum import SpectrumConfig, compute_spectrum
from app.engine.network import Network
from app.training.jobs.context import JobContext
from app.training.optimizer import Minibatch, initialize_network, train_network
from app.training.recipe import Recipe
from app.training.recordings import Recording

HIDDEN_WIDTH, DILATIONS = 64, (1, 3, 8, 16)
LEARNING_RATE, WEIGHT_DECAY = 4e-3, 0.02
EXAMPLE_SAMPLES = 3 * SAMPLE_RATE
BATCH_SIZE, STEPS_PER_ROUND, EXAMPLES_PER_ROUND = 12, 100, 200
BUFFER_SIZE = 5000  # minibatches are sampled from this many of the latest examples
CHANNEL_DISTRIBUTION = ChannelDistribution(room=0.45, noise=0.6, telephone=0.2, clipping=0.05, snr_db=(0, 30))
NON_SPEECH_PROBABILITY, MUTE_PROBABILITY, EFFECT_PROBABILITY = 0.25, 0.15, 0.2
HANGOVER_STEPS = 21  # shorter pauses count as speech activity


@dataclass(frozen=True, eq=False)
class Example:
    inputs: FloatArray  # (features, steps)
    targets: FloatArray  # (3, steps): speech activity, speech dominance and distortion


def train_vad(recordings: Sequence[Recording], augmenter: Augmenter, recipe: Recipe, job: JobContext) -> Network:
    rng, step_count = job.make_rng("vad"), recipe.vad_steps
    spectrum_config = recipe.window.to_runtime()
    widths = [vad.count_inputs(spectrum_config.mel_band_count), *[HIDDEN_WIDTH] * (1 + len(DILATIONS)), 3]
    network = initialize_network(widths, [0, *DILATIONS, 0], rng)

    def make_example(index: int) -> Example:
        return _simulate_example(recordings, augmenter, spectrum_config, job.make_rng("vad", index))

    def generate_minibatches() -> Iterator[Minibatch]:
        examples = list(job.pool.map(make_example, range(-EXAMPLES_PER_ROUND, 0)))
        for round_index in job.progress.track(range(step_count // STEPS_PER_ROUND), description="Training the VAD"):
            # Prefetches the next round's examples.
            start = round_index * EXAMPLES_PER_ROUND
            prefetched = job.pool.map(make_example, range(start, start + EXAMPLES_PER_ROUND))
            for indices in rng.integers(len(examples), size=(STEPS_PER_ROUND, BATCH_SIZE)):
                inputs = np.concatenate([examples[index].inputs for index in indices], axis=1)
                targets = np.concatenate([examples[index].targets for index in indices], axis=1)
                yield inputs, partial(_compute_loss_gradient, targets)
            examples = [*examples, *prefetched][-BUFFER_SIZE:]

    train_network(network, generate_minibatches(), step_count, LEARNING_RATE, WEIGHT_DECAY)
    return network


def _compute_loss_gradient(targets: FloatArray, outputs: FloatArray) -> FloatArray:
    """The loss is cross-entropy for the two logits, plus squared error for the distortion during speech activity."""
    errors: FloatArray = expit(outputs) - targets
    errors[vad.DISTORTION_OUTPUT] = (
        0.5 * (outputs[vad.DISTORTION_OUTPUT] - targets[vad.DISTORTION_OUTPUT]) * targets[vad.TALKSPURT_OUTPUT]
    )
    gradient: FloatArray = errors / outputs.shape[1]
    return gradient


def _simulate_example(
    recordings: Sequence[Recording], augmenter: Augmenter, spectrum_config: SpectrumConfig, rng: Generator
) -> Example:
    channel = augmenter.sample_channel(rng, CHANNEL_DISTRIBUTION)
    if rng.random() < NON_SPEECH_PROBABILITY:
        noise = _maybe_apply_effects(augmenter.sample_noise(rng), rng)
        noise = _maybe_mute_edge(tile_from_random_offset(noise, EXAMPLE_SAMPLES, rng), rng)
        _, inputs = vad.compute_vad_inputs(compute_spectrum(channel.apply(noise, rng), spectrum_config).mel_power)
        return Example(inputs, np.zeros((3, inputs.shape[1]), np.float32))

    crop = recordings[rng.choice(len(recordings))].read_random_crop(rng, 3.5)
    speech = _maybe_apply_effects(change_speed(crop, 2 ** rng.uniform(-0.2, 0.2)), rng)[:EXAMPLE_SAMPLES]
    speech = speech / np.float32(speech.std() + 1e-9)
    floor_power, peak_power = np.percentile(
        compute_spectrum(speech, spectrum_config).mel_power[4:].sum(axis=0), [5, 97]
    )
    speech = _maybe_mute_edge(speech, rng)
    mixed = compute_spectrum(channel.apply(speech, rng), spectrum_config).mel_power
    direct = compute_spectrum(channel.apply_direct_path(speech), spectrum_config).mel_power
    log_mixed, inputs = vad.compute_vad_inputs(mixed)
    frame_count = log_mixed.shape[1]

    def compute_step_power(energies: FloatArray) -> FloatArray:
        """Sum (bands, frames) without the four lowest bands, and average over each VAD step."""
        power: FloatArray = energies[4:, :frame_count].sum(axis=0).reshape(-1, vad.FRAMES_PER_STEP).mean(axis=1)
        return power

    # The threshold allows for the noise floor of the source recording.
    threshold = max(peak_power * 10**-3.2, min(6 * floor_power, 0.03 * peak_power))
    is_active = compute_step_power(compute_spectrum(speech, spectrum_config).mel_power) > threshold
    direct_power, mixed_power = compute_step_power(direct), compute_step_power(mixed)
    activity = maximum_filter1d(is_active & (direct_power > 0.1 * mixed_power), HANGOVER_STEPS)
    dominance = is_active & (direct_power > 0.4 * mixed_power)
    log_excess = (log_mixed - np.log(direct[:, :frame_count] + vad.POWER_FLOOR * direct.mean() + 1e-12)).clip(0, 5)
    distortion = log_excess.reshape(spectrum_config.mel_band_count, -1, vad.FRAMES_PER_STEP).mean(axis=(0, 2))
    return Example(inputs, np.stack([activity, dominance, distortion], dtype=np.float32))


def _maybe_apply_effects(samples: FloatArray, rng: Generator) -> FloatArray:
    """Apply device effects with EFFECT_PROBABILITY. Their output counts as source signal, not as distortion."""
    for effect in sample_effects(rng) if rng.random() < EFFECT_PROBABILITY else ():
        samples = effect(samples)
    return samples


def _maybe_mute_edge(samples: FloatArray, rng: Generator) -> FloatArray:
    """Zero up to 2 s at the start or the end, with MUTE_PROBABILITY."""
    if rng.random() > MUTE_PROBABILITY:
        return samples
    return samples * (np.arange(len(samples)) > rng.integers(2 * SAMPLE_RATE))[:: rng.choice([1, -1])]
