"""Synthetic calibration trials, whose log-likelihood ratios and error rates are known."""

import numpy as np

from app.training.trials import CalibrationTrials


def make_trials(rng, speaker_count=50, trial_count=60_000):
    """Scores have unit variance. The non-target mean is 0, or 2 in a shared room; the target mean is 3 higher."""
    enrolled, probed = rng.integers(speaker_count, size=(2, trial_count))
    probed = np.where(rng.random(trial_count) < 0.1, enrolled, probed)
    is_shared = rng.random(trial_count) < 0.3
    scores = rng.normal(2 * is_shared + 3 * (enrolled == probed))
    labels = (
        np.where(is_shared, "shared room", "as recorded"),
        np.full(trial_count, "corpus"),
        enrolled.astype(str),
        probed.astype(str),
    )
    side_info = np.vstack([is_shared, rng.normal(is_shared, 0.05, (15, trial_count))])  # correlated, as in a model
    return CalibrationTrials(*labels, np.stack([scores, scores]), side_info, np.zeros((2, 0, trial_count)))
