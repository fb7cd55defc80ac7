import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from app.engine.gmm.statistics import FRAMES_PER_BLOCK, accumulate_statistics
from tests.engine.support import RNGS, create_random_gmm, sample_frames


@given(RNGS, st.integers(1, 2 * FRAMES_PER_BLOCK))
def test_statistics_are_additive(rng, split_index):
    gmm = create_random_gmm(rng)
    frames = sample_frames(rng, gmm, 2 * FRAMES_PER_BLOCK + 1)
    parts = accumulate_statistics(gmm, frames[:, :split_index]) + accumulate_statistics(gmm, frames[:, split_index:])
    assert_allclose(parts.moments, accumulate_statistics(gmm, frames).moments, rtol=1e-4, atol=1e-2)
    assert parts.occupancies.sum() == pytest.approx(frames.shape[1])
