"""MAP adaptation of each subset of the parameters."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from app.engine.gmm.map_adaptation import MapAdaptation
from tests.engine.support import (
    RNGS,
    compute_reference_log_densities,
    create_random_gmm,
    estimate_full_gmm,
    sample_frames,
)

PARAMETERS = ("weights", "means", "variances")
CHOICES = [choice for count in (1, 2, 3) for choice in combinations(PARAMETERS, count)]


@given(RNGS, st.floats(0.5, 30))
def test_map_means_interpolate_between_the_data_and_the_prior(rng, relevance_factor):
    prior = create_random_gmm(rng)
    frames = sample_frames(rng, prior, 200) + 0.5
    posteriors = softmax(compute_reference_log_densities(prior, frames), axis=0)
    occupancies = posteriors.sum(axis=1, keepdims=True)
    alpha = occupancies / (occupancies + relevance_factor)
    expected = alpha * (posteriors @ frames.T) / occupancies + (1 - alpha) * prior.means
    assert_allclose(estimate_full_gmm(MapAdaptation(relevance_factor), prior, frames).means, expected, atol=1e-3)


@pytest.mark.parametrize("adapted_parameters", CHOICES, ids="+".join)
def test_map_maximizes_the_posterior_over_the_adapted_parameters_only(adapted_parameters):
    rng, relevance_factor = np.random.default_rng(0), 5
    prior = create_random_gmm(rng)
    frames = 1.2 * sample_frames(rng, replace(prior, weights=prior.weights[::-1]), 80) + 0.5
    posteriors = softmax(compute_reference_log_densities(prior, frames), axis=0)

    def compute_log_posterior(mixture):
        dirichlet = relevance_factor * len(prior.weights) * prior.weights @ np.log(mixture.weights)
        scatter = prior.variances + (mixture.means - prior.means) ** 2
        normal_wishart = -relevance_factor / 2 * np.sum(np.log(mixture.variances) + scatter / mixture.variances)
        return np.sum(posteriors * compute_reference_log_densities(mixture, frames)) + dirichlet + normal_wishart

    estimated = estimate_full_gmm(MapAdaptation(relevance_factor, adapted_parameters), prior, frames)
    for name in set(PARAMETERS) - set(adapted_parameters):
        assert_array_equal(getattr(estimated, name), getattr(prior, name))
    for name in adapted_parameters:
        for index in list(np.ndindex(getattr(estimated, name).shape))[:6]:
            for factor in (0.97, 1.03):
                values = getattr(estimated, name).astype(float)
                values[index] *= factor
                perturbed = replace(estimated, **{name: values / values.sum() if name == "weights" else values})
                assert compute_log_posterior(perturbed) < compute_log_posterior(estimated) + 1e-4
