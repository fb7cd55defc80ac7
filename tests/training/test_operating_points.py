from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from app.training.operating_points import find_operating_points
from tests.training.support import make_trials


def test_thresholds_hold_in_the_worst_condition():
    rng = np.random.default_rng(0)
    trials = make_trials(rng)
    thresholds = find_operating_points(trials.mean_llrs, trials, rng).get_thresholds(0.01)
    assert norm.sf(thresholds.accept, loc=2) == pytest.approx(2 * 0.01, rel=0.2)
    unshared = replace(trials, conditions=np.where(trials.is_shared_channel, "noisy probe", "as recorded"))
    stricter = find_operating_points(trials.mean_llrs, unshared, rng).get_thresholds(0.01)
    assert norm.sf(stricter.accept, loc=2) == pytest.approx(0.01, rel=0.2)
    assert norm.cdf(thresholds.reject, loc=3) == pytest.approx(0.02, rel=0.2)


def test_false_accepts_that_cluster_on_a_few_speakers_raise_the_threshold():
    rng = np.random.default_rng(0)
    trials = replace(make_trials(rng), conditions=np.full(60_000, "as recorded"))
    is_confusable = np.isin(trials.enrolled_speakers, list("0123")) & np.isin(trials.probe_speakers, list("0123"))
    scores = rng.normal(5 * is_confusable)
    threshold = find_operating_points(scores, trials, rng).get_thresholds(0.01).accept
    assert threshold > np.quantile(scores[~trials.is_target], 0.99) + 1


def test_min_far_is_limited_by_the_speaker_pair_count():
    rng = np.random.default_rng(0)
    trials = make_trials(rng, speaker_count=10)
    min_far = find_operating_points(trials.mean_llrs, trials, rng).false_accept_rates[0]
    assert min_far == pytest.approx(3 / 45, rel=0.01)
