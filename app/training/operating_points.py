"""Decision thresholds that keep a target false accept rate (FAR) in every condition, and for unseen speakers."""

import numpy as np
from numpy.random import Generator

from app.engine.arrays import BoolArray, FloatArray
from app.engine.scoring.rules import OperatingPoints
from app.training.trials import CalibrationTrials

MAX_FAR, OPERATING_POINT_COUNT = 0.5, 40
CONFIDENCE_LEVEL, BOOTSTRAP_ROUNDS = 0.95, 200
SHARED_CHANNEL_FAR_FACTOR = 2  # shared-channel conditions are simulated harshly, so they may reach this multiple
REJECT_THRESHOLD_FRR = 0.02  # the fraction of the worst condition's target trials below the reject threshold
# A FAR is supported if it corresponds to at least this many false accepts, and this many speaker pairs.
MIN_FALSE_ACCEPTS, MIN_FALSE_ACCEPT_PAIRS = 20, 3


def find_operating_points(scores: FloatArray, trials: CalibrationTrials, rng: Generator) -> OperatingPoints:
    """Compute the accept threshold for each supported FAR, and one reject threshold. `scores` is (trials,)."""
    fars = np.geomspace(_compute_min_far(trials), MAX_FAR, OPERATING_POINT_COUNT)
    by_group = [np.quantile(scores[mask], 1 - factor * fars) for mask, factor in list_far_constraints(trials)]
    upper_bounds = _bootstrap_thresholds(scores, trials, ~trials.is_target & trials.is_as_recorded, fars, rng)
    accept = np.max([*by_group, upper_bounds], axis=0)
    targets_by_condition = _split_by_condition(trials, trials.is_target)
    reject = min(np.quantile(scores[mask], REJECT_THRESHOLD_FRR) for mask in targets_by_condition)
    return OperatingPoints(fars, accept, float(reject), int((~trials.is_target).sum()))


def list_far_constraints(trials: CalibrationTrials) -> list[tuple[BoolArray, int]]:
    """Return (mask, factor) pairs: the non-target trials in `mask` may reach `factor` times the target FAR."""
    independent, shared = ~trials.is_target & ~trials.is_shared_channel, ~trials.is_target & trials.is_shared_channel
    by_corpus = [independent & (trials.corpora == corpus) for corpus in np.unique(trials.corpora[independent])]
    return [
        *((mask, 1) for mask in [*_split_by_condition(trials, independent), *by_corpus]),
        *((mask, SHARED_CHANNEL_FAR_FACTOR) for mask in _split_by_condition(trials, shared)),
    ]


def _compute_min_far(trials: CalibrationTrials) -> float:
    nontarget = ~trials.is_target
    pairs = set(map(frozenset, zip(trials.enrolled_speakers[nontarget], trials.probe_speakers[nontarget], strict=True)))
    return min(MAX_FAR, float(f"{max(MIN_FALSE_ACCEPTS / nontarget.sum(), MIN_FALSE_ACCEPT_PAIRS / len(pairs)):.2g}"))


def _bootstrap_thresholds(
    scores: FloatArray, trials: CalibrationTrials, mask: BoolArray, fars: FloatArray, rng: Generator
) -> FloatArray:
    """Return the upper confidence bound of the threshold for each of `fars`, from the non-target trials in `mask`.

    False accepts cluster on a few speaker pairs, so the bootstrap resamples speakers, not trials.
    """
    ranked = np.flatnonzero(mask)
    ranked = ranked[np.argsort(-scores[ranked])]
    speakers, pairs = np.unique([trials.enrolled_speakers[ranked], trials.probe_speakers[ranked]], return_inverse=True)
    thresholds = []
    for counts in rng.multinomial(len(speakers), np.full(len(speakers), 1 / len(speakers)), BOOTSTRAP_ROUNDS):
        false_accepts = counts[pairs].prod(axis=0).cumsum()
        thresholds.append(scores[ranked[np.searchsorted(false_accepts, fars * false_accepts[-1])]])
    upper_bounds: FloatArray = np.quantile(thresholds, CONFIDENCE_LEVEL, axis=0)
    return upper_bounds


def _split_by_condition(trials: CalibrationTrials, mask: BoolArray) -> list[BoolArray]:
    return [mask & (trials.conditions == condition) for condition in np.unique(trials.conditions[mask])]
