"""EM, against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.mixture import GaussianMixture

from app.engine.gmm.em import EmTraining, estimate_parameters, train_gmm
from app.engine.gmm.mixture import DiagonalGmm
from app.engine.gmm.statistics import FRAMES_PER_BLOCK, accumulate_statistics
from tests.engine.support import (
    RNGS,
    compute_log_likelihoods,
    create_random_gmm,
    sample_frames,
)

NO_FLOOR = np.zeros(1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_em_matches_scikit_learn():
    rng = np.random.default_rng(1)
    frames, gmm = sample_frames(rng, create_random_gmm(rng), 3 * FRAMES_PER_BLOCK + 7), create_random_gmm(rng)
    start = {"weights_init": gmm.weights / gmm.weights.sum(dtype=float), "means_init": gmm.means}
    reference = GaussianMixture(
        6, covariance_type="diag", reg_covar=0, max_iter=3, tol=0, precisions_init=1 / gmm.variances, **start
    ).fit(frames.T.astype(float))
    for _ in range(3):
        gmm = estimate_parameters(accumulate_statistics(gmm, frames), NO_FLOOR)
    assert_allclose(gmm.weights, reference.weights_, atol=1e-4)
    assert_allclose(gmm.means, reference.means_, atol=1e-3)
    assert_allclose(gmm.variances, reference.covariances_, atol=1e-3)
    assert_allclose(compute_log_likelihoods(gmm, frames), reference.score_samples(frames.T), atol=1e-2)


@given(RNGS)
def test_em_never_decreases_the_likelihood(rng):
    frames, gmm = sample_frames(rng, create_random_gmm(rng), 500), create_random_gmm(rng)
    likelihoods = []
    for _ in range(5):
        likelihoods.append(compute_log_likelihoods(gmm, frames).mean())
        gmm = estimate_parameters(accumulate_statistics(gmm, frames), np.full(4, 0.05))
    assert np.all(np.diff(likelihoods) > -1e-4)


def test_training_finds_separate_clusters():
    rng = np.random.default_rng(2)
    expected = DiagonalGmm(np.array([0.2, 0.5, 0.3]), np.array([[-8.0], [0], [8]]), np.array([[1.0], [2], [1]]))
    trained = train_gmm(sample_frames(rng, expected, 6000), component_count=3, iteration_count=150, rng=rng)
    order = trained.means[:, 0].argsort()
    assert_allclose(trained.weights[order], expected.weights, atol=0.02)
    assert_allclose(trained.means[order], expected.means, atol=0.1)
    assert_allclose(trained.variances[order], expected.variances, rtol=0.15)


def test_training_on_identical_frames_stays_finite():
    frames = np.ones((3, 50), np.float32)
    gmm = train_gmm(frames, component_count=8, iteration_count=2, rng=np.random.default_rng(0))
    assert np.isfinite(compute_log_likelihoods(gmm, frames)).all()


def test_shuffled_frames_are_independent_of_the_input_order():
    rng = np.random.default_rng(0)
    prior = create_random_gmm(rng)
    frames, accumulate = sample_frames(rng, prior, 500), EmTraining().accumulate_statistics
    parts = accumulate(prior, frames[:, 300:]) + accumulate(prior, frames[:, :300][:, ::-1])
    assert_array_equal(parts.frames, accumulate(prior, frames).frames)
    assert_array_equal(np.sort(parts.frames), np.sort(frames))
