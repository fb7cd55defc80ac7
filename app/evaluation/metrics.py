"""Detection cost (minDCF) and log-likelihood-ratio cost (Cllr). `scores` and `is_target` have shape (trials,)."""

import math

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import xlogy

from app.engine.arrays import BoolArray, FloatArray
from app.training.error_rates import DetCurve, compute_score_distributions

TARGET_PRIOR = 0.01  # of the detection cost, as on VoxCeleb


def compute_min_dcf(curve: DetCurve) -> float:
    """Return the minimum normalized detection cost with equal error costs. A constant decision costs 1."""
    costs = TARGET_PRIOR * curve.frr + (1 - TARGET_PRIOR) * curve.far
    return float(costs.min() / TARGET_PRIOR)


def compute_cllr(llrs: FloatArray, is_target: BoolArray) -> float:
    """Return Cllr in bits, for natural-log likelihood ratios. A constant LLR of 0 costs 1."""
    values, target_mass, nontarget_mass = compute_score_distributions(llrs, is_target)
    return float(target_mass @ np.logaddexp(0, -values) + nontarget_mass @ np.logaddexp(0, values)) / math.log(4)


def compute_min_cllr(scores: FloatArray, is_target: BoolArray) -> float:
    """Return Cllr after the optimal monotonic calibration."""
    _, target_mass, nontarget_mass = compute_score_distributions(scores, is_target)
    _, posteriors = fit_isotonic_calibration(scores, is_target)
    return abs(float((xlogy(target_mass, posteriors) + xlogy(nontarget_mass, 1 - posteriors)).sum())) / math.log(4)


def fit_isotonic_calibration(scores: FloatArray, is_target: BoolArray) -> tuple[FloatArray, FloatArray]:
    """Return the distinct scores, and the target posterior of each under equal priors (pool adjacent violators)."""
    values, target_mass, nontarget_mass = compute_score_distributions(scores, is_target)
    total_mass = target_mass + nontarget_mass
    return values, isotonic_regression(target_mass / total_mass, weights=total_mass).x
