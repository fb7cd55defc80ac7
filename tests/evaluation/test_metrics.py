"""Against scikit-learn, and on hand-computed cases."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import det_curve, log_loss, roc_curve

from app.evaluation import metrics, plots
from app.training.error_rates import compute_det_curve


@pytest.fixture(params=["distinct", "tied", "weighted"])
def trials(request):
    rng = np.random.default_rng(0)
    is_target = rng.random(3000) < 0.2
    scores = rng.normal(np.where(is_target, 2, -2), 2)
    weights = rng.integers(4, size=3000).astype(float) if request.param == "weighted" else None
    return scores.round() if request.param == "tied" else scores, is_target, weights


def test_det_curve_eer_and_min_dcf_match_scikit_learn(trials):
    scores, is_target, weights = trials
    curve = compute_det_curve(*trials)
    far, true_accept_rate, thresholds = roc_curve(is_target, scores, sample_weight=weights, drop_intermediate=False)
    assert curve.thresholds[::-1] == pytest.approx(thresholds)
    assert curve.far[::-1] == pytest.approx(far)
    assert curve.frr[::-1] == pytest.approx(1 - true_accept_rate)
    assert curve.eer == pytest.approx(np.interp(1, far + true_accept_rate, far))
    far, frr, _ = det_curve(is_target, scores, sample_weight=weights)
    assert metrics.compute_min_dcf(curve) == pytest.approx(min(1, (frr + 99 * far).min()))


def test_cllr_is_the_balanced_log_loss_before_and_after_isotonic_regression(trials):
    scores, is_target, _ = trials
    weights = 1 / np.where(is_target, is_target.sum(), (~is_target).sum())
    posteriors = IsotonicRegression(out_of_bounds="clip").fit(scores, is_target, weights).predict(scores)
    assert metrics.compute_cllr(scores, is_target) == pytest.approx(
        log_loss(is_target, expit(scores), sample_weight=weights) / np.log(2)
    )
    assert metrics.compute_min_cllr(scores, is_target) == pytest.approx(
        log_loss(is_target, posteriors, sample_weight=weights) / np.log(2)
    )


@pytest.mark.parametrize(
    ("scores", "eer", "min_dcf", "min_cllr"),
    [([1, 2, 3, 4], 0, 0, 0), ([0, 0, 0, 0], 0.5, 1, 1), ([1, 3, 2, 4], 0.5, 0.5, 0.5), ([3, 4, 1, 2], 1, 1, 1)],
)
def test_metrics_of_two_target_and_two_nontarget_trials(scores, eer, min_dcf, min_cllr):
    scores, is_target = np.array(scores, float), np.array([False, False, True, True])
    curve = compute_det_curve(scores, is_target)
    assert (curve.eer, metrics.compute_min_dcf(curve)) == pytest.approx((eer, min_dcf))
    assert metrics.compute_min_cllr(scores, is_target) == pytest.approx(min_cllr)


def test_normal_scores_give_a_straight_det_curve():
    quantiles = norm.ppf(np.linspace(0.0001, 0.9999, 5000))
    curve = compute_det_curve(np.r_[quantiles, quantiles + 2], np.arange(10_000) >= 5000)
    plots.draw_det(axes := plots.create_figure().subplots(), {"normal": curve}, {"normal": (0.5, norm.cdf(-2))})
    line, marker = (each.get_xydata() for each in axes.lines[:2])
    assert line[(np.abs(line) < 2.5).all(axis=1)].sum(axis=1) == pytest.approx(-2, abs=0.03)
    assert marker[0] == pytest.approx([0, -2])
