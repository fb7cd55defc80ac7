"""Training segments: features of random crops, each in a clean variant and through several random channels.

Short crops expose the phonetic variability of supervectors, and speed perturbation simulates further speakers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.random import Generator

from app.datasets.augmentation import Augmenter, Channel, ChannelDistribution
from app.datasets.effects import change_speed
from app.engine.arrays import FloatArray
from app.engine.formats.float16 import to_float16, to_float32
from app.engine.frontend.pipeline import FrontEnd
from app.training.jobs.context import JobContext
from app.training.recipe import Recipe
from app.training.recordings import Recording

CROP_SECONDS = (5, 5, 10, 15)  # sampled uniformly
SPEED_FACTORS = (1, 1, 1, 1, 1, 1, 0.88, 0.94, 1.07, 1.14)
CORPUS_SECONDS_PER_SEGMENT = 4  # caps the segment count; more would only repeat the corpus
MIN_SPEECH_SECONDS = 1.5
CHANNELS_PER_SEGMENT = 3
CHANNEL_DISTRIBUTIONS = (
    *[ChannelDistribution(room=0.7, noise=0.5, clipping=0.03)] * 2,
    *[ChannelDistribution(room=0.4, noise=0.9, clipping=0.03)] * 2,
    ChannelDistribution(room=0.2, noise=0.3, telephone=0.8, snr_db=(8, 25), device=0.3),
    *[ChannelDistribution(room=0.15, noise=0.15, device=1)] * 2,
)


@dataclass(frozen=True)
class Segment:
    recording: Recording
    speed: float
    file: Path  # safetensors, with a float16 array named <variant>.<subband> for each

    def load_variants(self) -> list[list[FloatArray]]:
        """Return the (dimensions, frames) features of each subband: for the clean variant, then for each channel."""
        variants: dict[str, list[FloatArray]] = {}
        for name, frames in sorted(safetensors.numpy.load_file(self.file).items()):
            variants.setdefault(name.partition(".")[0], []).append(to_float32(frames))
        return list(variants.values())


def extract_segments(
    recordings: Sequence[Recording], front_end: FrontEnd, augmenter: Augmenter, recipe: Recipe, job: JobContext
) -> list[Segment]:
    """Extract and checkpoint up to `recipe.segments` segments, in random order."""
    seconds = np.array([recording.seconds for recording in recordings])
    segment_count = min(recipe.segments, int(seconds.sum() / CORPUS_SECONDS_PER_SEGMENT))
    weights = np.sqrt(seconds)  # favors speaker diversity over long recordings
    recording_indices = job.make_rng("segments").choice(len(recordings), segment_count, p=weights / weights.sum())
    shared_front_end = job.workers.share_value(front_end)

    def extract_segment(index: int) -> Segment:
        recording, rng = recordings[recording_indices[index]], job.make_rng("segment", index)
        speed = float(rng.choice(SPEED_FACTORS)) if recipe.augment else 1

        def compute_file() -> bytes:
            order = rng.permutation(len(CHANNEL_DISTRIBUTIONS)).tolist() if recipe.augment else []
            channels = [augmenter.sample_channel(rng, CHANNEL_DISTRIBUTIONS[i]) for i in order[:CHANNELS_PER_SEGMENT]]
            samples = recording.read_random_crop(rng, rng.choice(CROP_SECONDS))
            return job.workers.run_task(_extract_variants, shared_front_end, samples, speed, channels, rng)

        return Segment(recording, speed, job.cache_file(f"segment-{index}", compute_file))

    segments = job.map("Extracting features", extract_segment, range(segment_count))
    return [segment for segment in segments if segment.file.stat().st_size]


def _extract_variants(
    front_end: FrontEnd, samples: FloatArray, speed: float, channels: list[Channel], rng: Generator
) -> bytes:
    """Return the content of `Segment.file`, or no bytes if any variant has under MIN_SPEECH_SECONDS of speech."""
    clean = change_speed(samples, speed)
    variants = [
        front_end.extract_features(audio) for audio in (clean, *(channel.apply(clean, rng) for channel in channels))
    ]
    is_usable = all(utterance.speech_seconds >= MIN_SPEECH_SECONDS for utterance in variants)
    arrays = {
        f"{variant:03}.{subband:03}": np.ascontiguousarray(to_float16(frames))
        for variant, utterance in enumerate(variants)
        for subband, frames in enumerate(utterance.features)
    }
    return safetensors.numpy.save(arrays) if is_usable else b""
