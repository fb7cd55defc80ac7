"""Training of channel compensation: PCA of the supervectors, then speaker and channel subspaces within it."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg
from numpy.random import Generator
from numpy.typing import NDArray

from app.engine.arrays import FloatArray
from app.engine.gmm.compensation import (
    CHANNEL_FACTOR_COUNT,
    LEADING_DIRECTION_COUNT,
    AffineProjection,
    ChannelCompensation,
    normalize_rows,
)
from app.engine.gmm.supervector import Supervector
from app.engine.gmm.ubm import Ubm
from app.training.jobs.context import JobContext
from app.training.recipe import CompensationSection
from app.training.segments import CHANNELS_PER_SEGMENT, Segment

MAX_SEGMENTS = 6000  # bounds memory
SPEAKER_WEIGHT = 0.5  # of between-speaker variation in the PCA, relative to within-speaker variation
CHANNEL_WEIGHT = 1.7  # of channel variation, which is what causes false accepts
RIDGE = 0.05  # times the mean variance; regularizes covariances that are estimated from few speakers


def train_compensation(
    ubms: Sequence[Ubm],
    subband_weights: FloatArray,
    segments: Sequence[Segment],
    config: CompensationSection,
    job: JobContext,
) -> ChannelCompensation:
    segments = segments[:MAX_SEGMENTS]  # already in random order
    speakers = np.unique([segment.recording.speaker for segment in segments], return_inverse=True)[1]
    dimension = sum(ubm.pooled.means.size for ubm in ubms)
    supervectors = np.empty((len(segments), 1 + CHANNELS_PER_SEGMENT, dimension), np.float32)

    def compute_supervectors(index: int) -> None:
        for variant, features in enumerate(segments[index].load_variants()):
            statistics = list(
                map(ChannelCompensation.accumulate_statistics, (ubm.pooled for ubm in ubms), features, strict=False)
            )
            supervectors[index, variant] = Supervector.from_statistics(
                ubms, subband_weights, statistics, config.relevance
            ).values

    job.map("Accumulating statistics", compute_supervectors, range(len(segments)))
    mean = supervectors.mean(axis=(0, 1))
    supervectors -= mean
    _scale_variation(supervectors, speakers, CHANNEL_WEIGHT, SPEAKER_WEIGHT)
    rows = supervectors.reshape(-1, len(mean))
    rank = max(LEADING_DIRECTION_COUNT, min(config.directions, min(rows.shape) // 4))

    singular_values, components = _compute_randomized_svd(rows, rank + 1, job.make_rng("directions"))
    # Shrinks the standard deviation along each retained component to that of the first discarded one.
    attenuation = 1 - singular_values[-1] / singular_values[:-1]
    directions = np.rint(127 * components[:-1] / np.abs(components[:-1]).max(axis=1, keepdims=True)).astype(np.int8)
    coordinates = (rows @ normalize_rows(directions).T).reshape(len(segments), -1, rank).astype(np.float64)
    _scale_variation(coordinates, speakers, 1 / CHANNEL_WEIGHT, 1 / SPEAKER_WEIGHT)
    unperturbed = np.array([segment.speed == 1 for segment in segments])
    speaker_subspace = _fit_speaker_subspace(
        coordinates[unperturbed, :, :LEADING_DIRECTION_COUNT], speakers[unperturbed]
    )
    channel_subspace = _fit_channel_subspace(coordinates[unperturbed])
    return ChannelCompensation(config.relevance, mean, directions, attenuation, speaker_subspace, channel_subspace)


def _scale_variation(
    vectors: FloatArray, speakers: NDArray[np.intp], channel_weight: float, speaker_weight: float
) -> None:
    """Scale, in place, the within-segment and between-speaker variation of (segments, variants, dimensions)."""
    for speaker in np.unique(speakers):
        selected = vectors[speakers == speaker]
        means = selected.mean(axis=1, keepdims=True)
        selected += (channel_weight - 1) * (selected - means) + (speaker_weight - 1) * means.mean(axis=0)
        vectors[speakers == speaker] = selected


def _fit_speaker_subspace(coordinates: FloatArray, speakers: NDArray[np.intp]) -> AffineProjection:
    """LDA of (segments, variants, dimensions). Each axis is scaled by a function of its between-to-within ratio."""
    classes, class_indices = np.unique(speakers, return_inverse=True)
    class_means = np.stack([coordinates[speakers == speaker].mean(axis=(0, 1)) for speaker in classes])
    origin = class_means.mean(axis=0)
    ratios, axes = _solve_discriminants(class_means - origin, coordinates - class_means[class_indices, None])
    return _make_projection(axes * (np.sqrt(ratios / (1 + 2 * ratios)) / (1 + ratios) ** 0.25)[:, None], origin)


def _fit_channel_subspace(coordinates: FloatArray) -> AffineProjection:
    """Find the axes with the highest ratio of channel variance to the variance of the clean variants."""
    clean = coordinates[:, :1]
    origin = clean.mean(axis=(0, 1))
    return _make_projection(
        _solve_discriminants(coordinates[:, 1:] - clean, clean - origin)[1][:CHANNEL_FACTOR_COUNT], origin
    )


def _solve_discriminants(signal: FloatArray, noise: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Solve the generalized eigenproblem of two centered (..., dimensions) samples.

    Returns the variance ratios in descending order, and their axes as rows.
    """
    samples = (sample.reshape(-1, sample.shape[-1]) for sample in (signal, noise))
    signal_covariance, noise_covariance = (rows.T @ rows / len(rows) for rows in samples)
    ridge = RIDGE * noise_covariance.diagonal().mean() * np.eye(len(noise_covariance))
    ratios, axes = scipy.linalg.eigh(signal_covariance, noise_covariance + ridge)
    return ratios[::-1].clip(0), axes.T[::-1]


def _make_projection(axes: FloatArray, origin: FloatArray) -> AffineProjection:
    return AffineProjection(axes.astype(np.float32), (axes @ origin).astype(np.float32))


def _compute_randomized_svd(rows: FloatArray, rank: int, rng: Generator) -> tuple[FloatArray, FloatArray]:
    """Return the `rank` largest singular values and their right singular vectors, as rows (Halko et al., 2011)."""
    sketch = rng.standard_normal((rank + 20, len(rows)), np.float32) @ rows
    for _ in range(3):
        sketch = np.linalg.qr(rows @ sketch.T).Q.T @ rows
    _, singular_values, components = np.linalg.svd(sketch, full_matrices=False)
    return singular_values[:rank], components[:rank]
