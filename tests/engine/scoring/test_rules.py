from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.engine.scoring.decision import Thresholds
from app.engine.scoring.rules import MeanRule, OperatingPoints, VoteRule, count_votes
from app.engine.scoring.scorer import Evidence
from app.engine.verification import decide_verdict
from app.errors import UnsupportedRateError

POINTS = OperatingPoints(np.array([0.001, 0.1]), np.array([5.0, -3.0]), reject_threshold=-2)


def create_evidence(*frame_llrs):
    return Evidence(np.array(frame_llrs), np.zeros(2), np.zeros(0))


def test_frame_at_the_threshold_counts_as_accepted():
    votes = count_votes(np.array([0.5, 0.4, 9]), frame_threshold=0.5)
    assert (votes.accepted, votes.rejected, votes.sum) == (2, 1, 1)


@pytest.mark.parametrize(
    ("frame_llrs", "verdict"), [((1, 1, -50), "accept"), ((50, -1), "undecided"), ((50, -1, -1), "reject")]
)
def test_vote_rule_is_undecided_only_on_a_tie(frame_llrs, verdict):
    rule = VoteRule(frame_threshold=0)
    assert decide_verdict(rule.compute_score(create_evidence(*frame_llrs)), rule.get_thresholds(0.002))[0] == verdict


def test_mean_rule_averages_the_frame_llrs():
    assert MeanRule(0, POINTS).compute_score(create_evidence(1, 1, -50)) == -16


@pytest.mark.parametrize(
    ("score", "verdict"),
    [(4, "accept"), (3.999, "undecided"), (-2, "undecided"), (-2.001, "reject"), (np.nan, "undecided")],
)
def test_verdicts_at_the_threshold_boundaries(score, verdict):
    assert decide_verdict(score, Thresholds(accept=4, reject=-2))[0] == verdict


def test_thresholds_are_interpolated_and_never_cross():
    assert POINTS.get_thresholds(0.001) == Thresholds(5, -2)
    assert POINTS.get_thresholds(0.01) == Thresholds(1, -2)
    assert POINTS.get_thresholds(0.4) == Thresholds(-3, -3)


def test_unsupported_false_accept_rate_raises():
    with pytest.raises(UnsupportedRateError, match=r"the lowest is 0\.001"):
        POINTS.get_thresholds(0.0009)


@given(st.integers(0, 2**32), st.integers(0, 8))
def test_calibrated_score_increases_with_each_raw_score(model, seed, score_index):
    rng = np.random.default_rng(seed)
    lowest, highest = model.rule.calibrator.side_info_min[:, 0], model.rule.calibrator.side_info_max[:, 0]
    weaker = Evidence(np.zeros(1), rng.normal(0, 0.2, 9), rng.uniform(2 * lowest - highest, 2 * highest - lowest))
    stronger = replace(weaker, raw_scores=weaker.raw_scores + 0.1 * np.eye(9)[score_index])
    assert model.rule.compute_score(stronger) > model.rule.compute_score(weaker)
