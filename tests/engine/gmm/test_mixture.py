import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.engine.support import (
    RNGS,
    compute_log_likelihoods,
    compute_reference_log_likelihoods,
    create_random_gmm,
    sample_frames,
)


@given(RNGS, st.integers(1, 9), st.integers(1, 7))
def test_log_likelihoods_match_the_reference(rng, component_count, dimension):
    gmm = create_random_gmm(rng, component_count, dimension)
    frames = sample_frames(rng, gmm, 20)
    assert_allclose(compute_log_likelihoods(gmm, frames), compute_reference_log_likelihoods(gmm, frames), atol=1e-3)


def test_outlier_frame_does_not_underflow():
    gmm, frames = create_random_gmm(np.random.default_rng(0)), np.full((4, 2), 200, np.float32)
    assert_allclose(compute_log_likelihoods(gmm, frames), compute_reference_log_likelihoods(gmm, frames), rtol=1e-5)
