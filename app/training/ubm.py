"""Training of each subband's universal background model (UBM), with one submodel per label of a speaker column."""

import logging
from collections.abc import Sequence
from functools import partial, reduce
from operator import add

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.gmm import em
from app.engine.gmm.mixture import DiagonalGmm
from app.engine.gmm.statistics import SufficientStatistics, accumulate_statistics
from app.engine.gmm.ubm import Ubm
from app.errors import InvalidCorpusError
from app.training.jobs.context import JobContext
from app.training.recipe import Recipe
from app.training.recordings import Recording
from app.training.segments import Segment

FRAMES_PER_COMPONENT = 2500
FRAMES_PER_SHARD = 16_384

logger = logging.getLogger(__name__)


def list_submodel_labels(recordings: Sequence[Recording], recipe: Recipe) -> list[str]:
    """Return the distinct values of the column `recipe.submodels`. An empty list means one submodel of all speakers."""
    column = recipe.submodels
    labels = sorted({recording.labels.get(column, "") for recording in recordings} - {""})
    if not labels and column not in ("", "sex"):
        raise InvalidCorpusError(f"The recipe has submodels = {column!r}, but speakers.tsv has no such column.")
    if len(labels) > recipe.gaussians:
        raise InvalidCorpusError(
            f"The column {column!r} of speakers.tsv has {len(labels)} values, more than gaussians = {recipe.gaussians}."
        )
    return labels if len(labels) > 1 else []


def train_ubms(segments: Sequence[Segment], labels: list[str], recipe: Recipe, job: JobContext) -> tuple[Ubm, ...]:
    """Return one UBM per subband. Its submodels share `recipe.gaussians` equally."""
    groups = [[each for each in segments if each.recording.labels.get(recipe.submodels) == label] for label in labels]
    if missing := [label for label, group in zip(labels, groups, strict=True) if not group]:
        logger.warning("No segments have the labels %s, which get no submodel. Add speakers with them.", missing)
    groups = [group for group in groups if group] or [list(segments)]
    component_count = recipe.gaussians // len(groups)
    frame_count = component_count * FRAMES_PER_COMPONENT
    submodels = [
        train_gmms(_sample_frames(group, frame_count, job), component_count, recipe.em_passes, job)
        for group in job.progress.track(groups, description="Training the UBM")
    ]
    return tuple(Ubm.from_submodels(gmms) for gmms in zip(*submodels, strict=True))


def train_gmms(
    frame_sets: Sequence[FloatArray], component_count: int, iteration_count: int, job: JobContext
) -> list[DiagonalGmm]:
    """Train one GMM on each set of shuffled (dimensions, frames) features. The E step is sharded over the workers."""
    workers = job.workers

    def initialize_gmm(index: int) -> DiagonalGmm:
        subset = frame_sets[index][:, : component_count * em.FRAMES_PER_COMPONENT]
        return workers.run_task(em.initialize_by_splitting, subset, component_count, job.make_rng("em", index))

    def run_em(gmm: DiagonalGmm, frames: FloatArray) -> DiagonalGmm:
        starts, floor = range(0, frames.shape[1], FRAMES_PER_SHARD), em.compute_variance_floor(frames)
        shards = [workers.share_value(frames[:, start : start + FRAMES_PER_SHARD]) for start in starts]
        for _ in range(iteration_count):
            parts: list[SufficientStatistics] = list(
                job.pool.map(partial(workers.run_task, accumulate_statistics, gmm), shards)
            )
            gmm = em.estimate_parameters(reduce(add, parts), floor)
        return gmm

    initial_gmms = list(job.pool.map(initialize_gmm, range(len(frame_sets))))
    return list(map(run_em, initial_gmms, frame_sets, strict=True))


def _sample_frames(segments: Sequence[Segment], frame_count: int, job: JobContext) -> list[FloatArray]:
    """Return about `frame_count` shuffled frames, evenly from all segments, as (dimensions, frames) per subband."""

    def sample_segment(index: int) -> list[FloatArray]:
        variants = segments[index].load_variants()
        subbands = [np.concatenate(parts, axis=1) for parts in zip(*variants, strict=True)]
        selected = job.make_rng("frames", index).permutation(subbands[0].shape[1])[: 1 + frame_count // len(segments)]
        return [frames[:, selected] for frames in subbands]

    by_segment = job.pool.map(sample_segment, range(len(segments)))
    subbands = [np.concatenate(parts, axis=1) for parts in zip(*by_segment, strict=True)]
    order = job.make_rng("frame order").permutation(subbands[0].shape[1])
    return [frames.take(order, axis=1) for frames in subbands]
