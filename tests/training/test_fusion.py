"""On synthetic trials, in which a shared room raises the GMM's scores but not the encoder's."""

from dataclasses import replace

import numpy as np
import pytest

from app.engine.scoring.calibration import Calibrator
from app.engine.scoring.fusion import NetworkReference
from app.engine.scoring.normalization import normalize_last_axis
from app.engine.scoring.rules import CalibratedRule
from app.training.cohort import score_embeddings, train_cohort
from app.training.error_rates import compute_det_curve
from app.training.fusion import fit_fusion, refit_fusion
from app.training.jobs.context import open_job_context
from tests.engine.neural.support import create_constant_network
from tests.training.support import make_trials

SPEAKER_COUNT, EMBEDDING_SIZE, SIDE_INFO_SIZE, NUISANCE_SIZE = 100, 32, 14, 4


def make_trials_with_embeddings(seed, nuisance_std=1.0):
    """Each seed has its own speakers. Session noise has unit variance, but `nuisance_std` in the first dimensions."""
    trials = make_trials(rng := np.random.default_rng(seed), SPEAKER_COUNT, trial_count=20_000)
    speaker_indices = np.array([trials.enrolled_speakers, trials.probe_speakers], int)
    means = rng.normal(size=(SPEAKER_COUNT, EMBEDDING_SIZE))[speaker_indices]
    stds = np.where(np.arange(EMBEDDING_SIZE) < NUISANCE_SIZE, nuisance_std, 1)
    embeddings = normalize_last_axis(means + stds * rng.normal(size=means.shape)).transpose(0, 2, 1)
    return replace(trials, side_info=trials.side_info[:SIDE_INFO_SIZE], embeddings=embeddings)


def compute_eer(scores, trials):
    return compute_det_curve(scores, trials.is_target).eer


def compute_scores(rule, fusion, trials):
    """Return the GMM's, the encoder's and the fused scores."""
    gmm_scores = rule.calibrator.compute_llrs(trials.raw_scores, trials.side_info)
    cohort_scores = score_embeddings(fusion.cohort, trials)
    return gmm_scores, cohort_scores[0], fusion.fuse_scores(gmm_scores, cohort_scores, trials.side_info)


@pytest.fixture(scope="module")
def fitted():
    ones, network = np.ones((SIDE_INFO_SIZE, 1)), create_constant_network(0.4, 0.4, 1.5, input_count=SIDE_INFO_SIZE)
    rule = CalibratedRule(0, None, Calibrator(-9 * ones, 9 * ones, np.ones((2, 1)), network))
    with open_job_context(seed=0) as job:
        return fit_fusion(rule, NetworkReference("", ""), make_trials_with_embeddings(0), job)


def test_fusion_beats_both_inputs_and_keeps_the_target_far_for_unseen_speakers(fitted):
    (rule, fusion), trials = fitted, make_trials_with_embeddings(1)
    *input_scores, scores = compute_scores(rule, fusion, trials)
    assert compute_eer(scores, trials) < 0.6 * min(compute_eer(each, trials) for each in input_scores)
    is_target, is_shared = trials.is_target, trials.is_shared_channel
    for far in 0.01, 0.003:
        accepted = scores >= rule.get_thresholds(far).accept
        assert accepted[~is_target & ~is_shared].mean() < 1.2 * far
        assert accepted[~is_target & is_shared].mean() < 2.4 * far
        assert accepted[is_target].mean() > 0.85


def test_refit_restores_the_target_far_after_a_score_offset(fitted):
    trials = make_trials_with_embeddings(1)
    shifted = replace(trials, raw_scores=trials.raw_scores + 1)

    def compute_far(rule, fusion):
        scores = compute_scores(rule, fusion, shifted)[2][~trials.is_target & ~trials.is_shared_channel]
        return np.mean(scores >= rule.get_thresholds(0.01).accept)

    with open_job_context(seed=0) as job:
        refitted = refit_fusion(*fitted, shifted, job)
    assert compute_far(*refitted) <= 0.01 < compute_far(*fitted) / 2


def test_wccn_suppresses_nuisance_dimensions_for_unseen_speakers():
    training, unseen = (make_trials_with_embeddings(seed, nuisance_std=4) for seed in range(2))
    cohort, cross_validated = train_cohort(training, np.random.default_rng(0))
    gains = np.diag(cohort.whitening)
    assert gains[:NUISANCE_SIZE].max() < 0.6 * gains[NUISANCE_SIZE:].min()
    scores, plain = (score_embeddings(each, unseen) for each in (cohort, replace(cohort, whitening=None)))
    assert compute_eer(scores[0], unseen) < 0.7 * compute_eer(plain[0], unseen)
    # A cross-validated trial lacks a tenth of the centroids, which lowers its top cohort scores slightly.
    assert cross_validated.mean(axis=1) == pytest.approx(scores.mean(axis=1), abs=0.04)


def test_no_cohort_member_is_a_single_speakers_embedding(fitted):
    cohort, probes = fitted[1].cohort, make_trials_with_embeddings(0).embeddings[1].T
    assert (cohort.project(probes) @ cohort.centroids.T).max() < 0.98  # one embedding would give 1
