import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from app.engine.gmm.compensation import ChannelCompensation
from app.engine.gmm.em import EmTraining
from app.engine.gmm.map_adaptation import MapAdaptation
from app.engine.gmm.ubm import Ubm, combine_submodels
from tests.engine.support import (
    compute_reference_log_densities,
    compute_reference_log_likelihoods,
    create_random_gmm,
    estimate_full_gmm,
    sample_frames,
)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("average", [-1.5, -6, -3.5]),
        ("frame_max", [-1, -3, -3]),
        ("utterance_max", [-2, -3, -4]),
        ("pooled", [-1.4, -3.7, -3.4]),
    ],
)
def test_combination_methods_match_a_manual_calculation(method, expected):
    pooled_and_submodels = np.array([[-1.4, -3.7, -3.4], [-1, -9, -3], [-2, -3, -4]], np.float32)
    assert_allclose(combine_submodels(pooled_and_submodels, method), expected, rtol=1e-5)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_alignment_matches_the_reference_likelihoods_and_statistics(count):
    rng = np.random.default_rng(count)
    submodels = [create_random_gmm(rng) for _ in range(count)]
    ubm = Ubm.from_submodels(submodels)
    frames = sample_frames(rng, ubm.pooled, 50)
    alignment = ubm.align_frames(frames)
    expected = [compute_reference_log_likelihoods(each, frames) for each in (ubm.pooled, *submodels)]
    assert_allclose(alignment.log_likelihoods, expected, atol=1e-3)
    posteriors = softmax(compute_reference_log_densities(ubm.pooled, frames) / 2, axis=0)
    assert_allclose(alignment.statistics.moments, np.c_[posteriors.sum(axis=1), posteriors @ frames.T], atol=1e-3)
    assert_allclose(
        ChannelCompensation.accumulate_statistics(ubm.pooled, frames).moments, alignment.statistics.moments, rtol=1e-5
    )


def test_outlier_frames_have_finite_log_likelihoods():
    rng = np.random.default_rng(0)
    ubm = Ubm.from_submodels([create_random_gmm(rng), create_random_gmm(rng)])
    alignment = ubm.align_frames(sample_frames(rng, ubm.pooled, 50) * np.geomspace(1, 1000, 50, dtype=np.float32))
    speaker = ubm.pooled.with_means(ubm.pooled.means + rng.normal(0, 1, ubm.pooled.means.shape))
    assert np.isfinite([*alignment.log_likelihoods, ubm.compute_speaker_log_likelihoods(speaker, alignment)]).all()


PARAMETERS = ("weights", "means", "variances")


@pytest.mark.parametrize("method", [MapAdaptation(), MapAdaptation(4, PARAMETERS), EmTraining(4)], ids=repr)
def test_speaker_log_likelihoods_match_the_reference(method):
    rng = np.random.default_rng(0)
    ubm = Ubm.from_submodels([create_random_gmm(rng)])
    frames, probe = sample_frames(rng, create_random_gmm(rng), 300), sample_frames(rng, ubm.pooled, 20)
    speaker = method.estimate_speaker_gmm(ubm.pooled, method.accumulate_statistics(ubm.pooled, frames))
    expected = compute_reference_log_likelihoods(estimate_full_gmm(method, ubm.pooled, frames), probe)
    assert_allclose(
        ubm.compute_speaker_log_likelihoods(speaker, ubm.align_frames(probe)), expected, rtol=1e-4, atol=1e-3
    )
