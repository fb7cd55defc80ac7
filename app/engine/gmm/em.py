"""GMM training by expectation-maximization (EM), initialized by component splitting."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from app.engine.arrays import FloatArray
from app.engine.gmm.mixture import DiagonalGmm
from app.engine.gmm.statistics import SufficientStatistics, accumulate_statistics

VARIANCE_FLOOR_RATIO = 0.02  # of the global variance
FRAMES_PER_COMPONENT = 1000  # the subsample used during splitting
ITERATIONS_PER_SPLIT = 4
MAX_SPEAKER_FRAMES = 30_000


@dataclass(frozen=True, eq=False)
class ShuffledFrames:
    """EM needs the frames in every iteration, so they are stored: shuffled, to prevent resynthesis of the speech."""

    frames: FloatArray  # (D, T)

    def __add__(self, other: ShuffledFrames) -> ShuffledFrames:
        return _shuffle_frames(np.concatenate([self.frames, other.frames], axis=1))


@dataclass(frozen=True)
class EmTraining:
    """The voiceprint method of Padrta and Radová: a speaker GMM trained independently of the UBM."""

    component_count: int = 32
    iteration_count: int = 10

    def accumulate_statistics(self, prior: DiagonalGmm, frames: FloatArray) -> ShuffledFrames:
        return _shuffle_frames(frames)

    def estimate_speaker_gmm(self, prior: DiagonalGmm, shuffled: ShuffledFrames) -> DiagonalGmm:
        gmm = train_gmm(shuffled.frames, self.component_count, self.iteration_count, np.random.default_rng(0))
        return DiagonalGmm.from_floored(gmm.weights, gmm.means, gmm.variances)


def train_gmm(frames: FloatArray, component_count: int, iteration_count: int, rng: Generator) -> DiagonalGmm:
    """Fit a GMM to (D, T) `frames`, which must be in random order."""
    gmm, variance_floor = initialize_by_splitting(frames, component_count, rng), compute_variance_floor(frames)
    for _ in range(iteration_count):
        gmm = estimate_parameters(accumulate_statistics(gmm, frames), variance_floor)
    return gmm


def initialize_by_splitting(frames: FloatArray, component_count: int, rng: Generator) -> DiagonalGmm:
    """Start with one component, and alternate splitting with EM on a prefix of the shuffled (D, T) `frames`."""
    variance_floor = compute_variance_floor(frames)
    gmm = DiagonalGmm(np.ones(1, np.float32), frames.mean(axis=1)[None], variance_floor[None] / VARIANCE_FLOOR_RATIO)
    while (current_count := len(gmm.weights)) < component_count:
        gmm = _split_components(gmm, min(current_count, component_count - current_count), rng)
        subsample = frames[:, : FRAMES_PER_COMPONENT * len(gmm.weights)]
        for _ in range(ITERATIONS_PER_SPLIT):
            gmm = estimate_parameters(accumulate_statistics(gmm, subsample), variance_floor)
    return gmm


def estimate_parameters(statistics: SufficientStatistics, variance_floor: FloatArray) -> DiagonalGmm:
    """Run the M step, with a (D,) `variance_floor`."""
    occupancies = statistics.occupancies + 1e-6
    means, mean_squares = np.hsplit(statistics.moments[:, 1:] / occupancies, 2)
    weights, variances = occupancies[:, 0] / occupancies.sum(), np.maximum(mean_squares - means**2, variance_floor)
    return DiagonalGmm(*(values.astype(np.float32) for values in (weights, means, variances)))


def compute_variance_floor(frames: FloatArray) -> FloatArray:
    variance_floor: FloatArray = VARIANCE_FLOOR_RATIO * (frames.var(axis=1) + 1e-6)
    return variance_floor


def _split_components(gmm: DiagonalGmm, split_count: int, rng: Generator) -> DiagonalGmm:
    """Replace each of the `split_count` highest-weighted components with two whose means are perturbed."""
    order = np.argsort(-gmm.weights)
    split, unchanged = order[:split_count], order[split_count:]
    parents = np.r_[split, split, unchanged]
    weights, means = gmm.weights[parents], gmm.means[parents]
    perturbation = 0.2 * gmm.standard_deviations[split] * rng.choice([-1, 1], gmm.means[split].shape)
    weights[: 2 * split_count] /= 2
    means[: 2 * split_count] += np.r_[perturbation, -perturbation]
    return DiagonalGmm(weights, means, gmm.variances[parents])


def _shuffle_frames(frames: FloatArray) -> ShuffledFrames:
    """Sort by a hash of each frame's float16 bits: deterministic, and independent of the temporal order."""
    bits = frames.astype(np.float16).view(np.uint16).astype(np.uint64)
    multipliers = np.random.default_rng(0).integers(2**64, size=len(frames), dtype=np.uint64)
    return ShuffledFrames(frames.take(np.argsort(multipliers @ bits)[:MAX_SPEAKER_FRAMES], axis=1))
