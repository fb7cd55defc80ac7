"""Random GMMs, and reference implementations of their likelihoods."""

import numpy as np
from hypothesis import strategies as st
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from app.engine import SAMPLE_RATE
from app.engine.gmm.mixture import DiagonalGmm, expand_frames, log_sum_exp

VOICES = ("cori", "john", "ljspeech")
RNGS = st.integers(0, 2**32).map(np.random.default_rng)


def create_random_gmm(rng, component_count=6, dimension=4):
    shape = (component_count, dimension)
    parameters = rng.dirichlet(np.full(component_count, 5)), rng.normal(0, 2, shape), rng.uniform(0.3, 2, shape)
    return DiagonalGmm(*(values.astype(np.float32) for values in parameters))


def to_full_gmm(prior, speaker):
    """Convert `AdaptedMeans` to the equivalent `DiagonalGmm`."""
    if isinstance(speaker, DiagonalGmm):
        return speaker
    return DiagonalGmm(prior.weights, prior.means + speaker.coefficients[:, 1:] * prior.variances, prior.variances)


def sample_frames(rng, gmm, frame_count):
    """(D, T) frames."""
    components = rng.choice(len(gmm.weights), frame_count, p=gmm.weights / gmm.weights.sum(dtype=float))
    return rng.normal(gmm.means[components], gmm.standard_deviations[components]).T.astype(np.float32)


def compute_reference_log_densities(gmm, frames):
    components = zip(gmm.weights, gmm.means, gmm.variances, strict=True)
    return np.array([np.log(w) + multivariate_normal(m, np.diag(v)).logpdf(frames.T) for w, m, v in components])


def compute_reference_log_likelihoods(gmm, frames):
    return logsumexp(compute_reference_log_densities(gmm, frames), axis=0)


def compute_log_likelihoods(gmm, frames):
    return log_sum_exp(gmm.compute_log_densities(expand_frames(frames)))


def estimate_full_gmm(method, prior, frames):
    return to_full_gmm(prior, method.estimate_speaker_gmm(prior, method.accumulate_statistics(prior, frames)))


def generate_noise(seconds, level):
    return np.random.default_rng(0).normal(0, level, round(seconds * SAMPLE_RATE)).astype(np.float32)
