"""The back end of an encoder: WCCN, and the cohort for score normalization."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from app.engine.arrays import BoolArray, FloatArray, IntArray
from app.engine.scoring.normalization import Cohort, normalize_last_axis
from app.training.trials import CalibrationTrials

COHORT_SIZE, SPEAKERS_PER_CENTROID, PROBES_PER_SPEAKER = 1000, 5, 60
WCCN_RIDGE = 2.0  # of the mean within-speaker variance
FOLD_COUNT = 5
TRIALS_PER_BLOCK = 4096


def train_cohort(trials: CalibrationTrials, rng: Generator) -> tuple[Cohort, FloatArray]:
    """Return the cohort, and (2, trials) raw scores as it would give them for unseen speakers.

    A trial's WCCN is fitted without the enrolled speaker, and its cohort lacks the centroids of both speakers.
    """
    pairs = trials.embeddings.transpose(0, 2, 1)  # (2, trials, dimensions)
    enrolled, probed = np.unique([trials.enrolled_speakers, trials.probe_speakers], return_inverse=True)[1]
    plain = Cohort(pairs[1].mean(axis=0, dtype=np.float32), None, np.zeros(0))
    members, is_member = _select_members(plain, pairs[1], probed, 1 + max(enrolled.max(), probed.max()), rng)

    def fit_cohort(is_training: BoolArray) -> Cohort:
        cohort = replace(plain, whitening=_fit_wccn(pairs[:, is_training].astype(np.float32)))
        return replace(cohort, centroids=normalize_last_axis(cohort.project(members).sum(axis=0)))

    scores = np.empty((2, len(enrolled)), np.float32)
    for fold in range(FOLD_COUNT):
        cohort = fit_cohort(trials.is_target & (enrolled % FOLD_COUNT != fold))
        indices = np.flatnonzero(enrolled % FOLD_COUNT == fold)
        for block in np.array_split(indices, 1 + len(indices) // TRIALS_PER_BLOCK):
            excluded = is_member[enrolled[block]] | is_member[probed[block]]
            scores[:, block] = cohort.compute_scores(pairs[:, block].astype(np.float32), excluded)
    return fit_cohort(trials.is_target), scores


def score_embeddings(cohort: Cohort, trials: CalibrationTrials) -> FloatArray:
    """Return the (2, trials) raw scores of speakers who are not in `cohort`."""
    blocks = np.array_split(trials.embeddings.transpose(0, 2, 1), 1 + len(trials.is_target) // TRIALS_PER_BLOCK, axis=1)
    return np.concatenate([cohort.compute_scores(block.astype(np.float32)) for block in blocks], axis=1)


def _fit_wccn(target_pairs: FloatArray) -> FloatArray:
    """Return the (D, D) inverse square root of the regularized covariance of (2, N, D) pairs' differences."""
    differences = target_pairs[0] - target_pairs[1]
    variances, axes = np.linalg.eigh(differences.T @ differences)
    whitening: FloatArray = axes * (variances.clip(0) / (variances.mean() + 1e-12) + WCCN_RIDGE) ** -0.5 @ axes.T
    return whitening


def _select_members(
    cohort: Cohort, probes: FloatArray, speakers: IntArray, speaker_count: int, rng: Generator
) -> tuple[FloatArray, BoolArray]:
    """For each of K random probes, find the most similar probe of each of the most similar speakers.

    Returns those (SPEAKERS_PER_CENTROID, K, D) embeddings, and the (speakers, K) membership.
    """
    seeds = cohort.project(probes[rng.choice(len(probes), COHORT_SIZE)].astype(np.float32))
    similarities, nearest = np.full((speaker_count, COHORT_SIZE), -np.inf), np.zeros((speaker_count, COHORT_SIZE), int)
    for speaker in np.unique(speakers):
        indices = rng.choice(np.flatnonzero(speakers == speaker), PROBES_PER_SPEAKER)
        cosines = cohort.project(probes[indices].astype(np.float32)) @ seeds.T
        similarities[speaker], nearest[speaker] = cosines.max(axis=0), indices[cosines.argmax(axis=0)]
    top_speakers = np.argsort(-similarities, axis=0)[:SPEAKERS_PER_CENTROID]
    is_member = np.zeros(similarities.shape, bool)
    np.put_along_axis(is_member, top_speakers, True, axis=0)
    return probes[np.take_along_axis(nearest, top_speakers, axis=0)].astype(np.float32), is_member
