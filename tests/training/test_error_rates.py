import numpy as np
import pytest

from app.training.error_rates import compute_det_curve, find_eer_threshold


def test_eer_threshold_of_a_hand_computed_case():
    is_target = np.array([False, False, False, True, False, True, True, True])
    assert find_eer_threshold(np.arange(8.0), is_target) == 4


def test_unscored_target_trial_counts_as_a_false_reject():
    curve = compute_det_curve(np.array([0, 1, -np.inf, 2, 3, 4]), np.arange(6) > 1)
    assert curve.eer == pytest.approx(0.25)
