from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import linregress

from app.training.calibrator import refit_scale_and_shift, train_calibrator
from app.training.jobs.context import open_job_context
from app.training.operating_points import list_far_constraints
from tests.training.support import make_trials


def compute_exact_llrs(trials):
    return 3 * (trials.raw_scores[0] - 2 * trials.side_info[0] - 1.5)


def score_trials(calibrator, trials):
    return calibrator.compute_llrs(trials.raw_scores, trials.side_info)


@pytest.fixture(scope="module")
def calibrator():
    with open_job_context(seed=0) as job:
        return train_calibrator(make_trials(np.random.default_rng(0)), job)


def test_calibrator_learns_the_exact_llr_up_to_a_per_condition_offset(calibrator):
    trials = make_trials(np.random.default_rng(1))
    scores = score_trials(calibrator, trials)
    for mask in (trials.is_shared_channel, ~trials.is_shared_channel):
        fit = linregress(compute_exact_llrs(trials)[mask], scores[mask])
        assert fit.rvalue > 0.995
        assert 0.75 < fit.slope < 1.05  # the input noise shrinks it
        assert abs(fit.intercept) < 1


def test_every_condition_reaches_its_far_limit_at_about_the_same_threshold(calibrator):
    trials = make_trials(np.random.default_rng(1), trial_count=600_000)
    calibrated_range, exact_range = (
        np.ptp([np.quantile(scores[mask], 1 - 0.002 * factor) for mask, factor in list_far_constraints(trials)])
        for scores in (score_trials(calibrator, trials), compute_exact_llrs(trials))
    )
    assert calibrated_range < 0.4 < exact_range


def test_refit_compensates_for_a_score_offset(calibrator):
    trials = make_trials(np.random.default_rng(1))
    shifted = replace(trials, raw_scores=trials.raw_scores + 0.5)
    expected = score_trials(refit_scale_and_shift(calibrator, trials), trials)
    assert np.abs(score_trials(refit_scale_and_shift(calibrator, shifted), shifted) - expected).mean() < 0.2
    assert np.abs(score_trials(calibrator, shifted) - expected).mean() > 1
