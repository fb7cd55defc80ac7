"""Calibrator training by prior-weighted logistic regression, whose optimum is the log-likelihood ratio (LLR).

That LLR depends on the mix of conditions. One threshold must keep the target FAR in all of them, so the non-target
trials of conditions that need a higher threshold are upweighted, until all conditions need about the same one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.optimize import minimize
from scipy.special import expit, logit

from app.engine import DEFAULT_FALSE_ACCEPT_RATE
from app.engine.arrays import FloatArray
from app.engine.network import Layer, Network
from app.engine.scoring.calibration import Calibrator, compute_score_terms
from app.training.jobs.context import JobContext
from app.training.operating_points import list_far_constraints
from app.training.optimizer import Minibatch, initialize_network, train_network
from app.training.trials import CalibrationTrials

HIDDEN_WIDTH, LEARNING_RATE, WEIGHT_DECAY = 48, 3e-3, 0.3
INPUT_NOISE_STD = 0.7  # added to the whitened side information; without it the network memorizes the speakers
REWEIGHTING_ROUNDS, NETWORKS_PER_ROUND = 5, 2
MIN_STEPS, MAX_STEPS, TRIALS_PER_STEP = 500, 6000, 40
TARGET_PRIOR = 0.05  # low, so that the fit is most accurate near the accept threshold
MIN_FALSE_ACCEPTS_PER_GROUP = 10  # sets the lowest FAR at which the groups are balanced
TARGETS_PER_BATCH, NONTARGETS_PER_BATCH = 256, 768


def train_calibrator(
    trials: CalibrationTrials,
    job: JobContext,
    input_noise_std: float = INPUT_NOISE_STD,
) -> Calibrator:
    side_info, score_stds = trials.side_info, trials.raw_scores.std(axis=1, keepdims=True).clip(1e-6)
    whitening = _fit_partial_whitening(side_info)
    inputs = whitening.weights @ side_info.astype(np.float32) + whitening.biases
    raw_scores = (trials.raw_scores / score_stds).astype(np.float32)
    step_count = min(max(MIN_STEPS, len(trials.is_target) // TRIALS_PER_STEP), MAX_STEPS)

    # Unaugmented trials get at least half of the target weight.
    clean_targets = trials.is_target & trials.is_as_recorded
    target_weights = trials.is_target / trials.is_target.sum() + clean_targets / max(1, int(clean_targets.sum()))
    groups = list_far_constraints(trials)
    group_weights = np.array([mask.sum() for mask, _ in groups], float)
    far = min(
        0.2, max(DEFAULT_FALSE_ACCEPT_RATE, MIN_FALSE_ACCEPTS_PER_GROUP * len(groups) / (~trials.is_target).sum())
    )
    networks: list[Network] = []
    for round_index in job.progress.track(range(REWEIGHTING_ROUNDS), description="Training the calibrator"):
        nontarget_weights = np.asarray(
            sum(weight * mask / mask.sum() for weight, (mask, _) in zip(group_weights, groups, strict=True))
        )
        fit = partial(_fit_network, inputs, raw_scores, target_weights, nontarget_weights, step_count, input_noise_std)
        rngs = [job.make_rng("calibrator", round_index, index) for index in range(NETWORKS_PER_ROUND)]
        networks += job.pool.map(fit, rngs)
        scores = compute_score_terms(_average_networks(networks[-NETWORKS_PER_ROUND:])(inputs), raw_scores).sum(axis=0)
        thresholds = np.array([np.quantile(scores[mask], 1 - factor * far) for mask, factor in groups])
        group_weights *= np.exp((thresholds - np.median(thresholds)).clip(-1, 1))

    hidden, output = _average_networks(networks[-2 * NETWORKS_PER_ROUND :]).layers
    hidden = Layer(hidden.weights @ whitening.weights, hidden.weights @ whitening.biases + hidden.biases)
    minima, maxima = side_info.min(axis=1, keepdims=True), side_info.max(axis=1, keepdims=True)
    return Calibrator(minima, maxima, score_stds, Network((hidden, output)))


def refit_scale_and_shift(calibrator: Calibrator, trials: CalibrationTrials) -> Calibrator:
    """Refit only the affine transform of the output, for which a small corpus suffices."""
    scores = replace(calibrator, scale=1, shift=0).compute_llrs(trials.raw_scores, trials.side_info)

    def compute_loss(parameters: FloatArray) -> float:
        log_odds = np.exp(parameters[0]) * scores + parameters[1] + logit(TARGET_PRIOR)
        target_loss = np.logaddexp(0, -log_odds[trials.is_target]).mean()
        nontarget_loss = np.logaddexp(0, log_odds[~trials.is_target]).mean()
        return float(TARGET_PRIOR * target_loss + (1 - TARGET_PRIOR) * nontarget_loss + 1e-4 * parameters @ parameters)

    log_scale, shift = minimize(compute_loss, np.zeros(2), method="Nelder-Mead").x
    return replace(calibrator, scale=float(np.exp(log_scale)), shift=float(shift))


def _fit_partial_whitening(side_info: FloatArray) -> Layer:
    """Decorrelate (features, trials) halfway, so that input noise does not mask differences of correlated features."""
    means, stds = side_info.mean(axis=1, keepdims=True), side_info.std(axis=1) + 1e-6
    correlations = np.atleast_2d(np.cov(side_info)) / np.outer(stds, stds)
    eigenvalues, eigenvectors = np.linalg.eigh(correlations)
    matrix = eigenvectors * (eigenvalues + 0.05) ** -0.25 @ eigenvectors.T
    matrix /= np.sqrt(np.diag(matrix @ correlations @ matrix.T) + 1e-6)[:, None] * stds
    return Layer(matrix.astype(np.float32), -(matrix @ means).astype(np.float32))


def _fit_network(
    inputs: FloatArray,
    raw_scores: FloatArray,
    target_weights: FloatArray,
    nontarget_weights: FloatArray,
    step_count: int,
    input_noise_std: float,
    rng: Generator,
) -> Network:
    """`inputs` is (features, trials) and `raw_scores` (scores, trials). The weights are sampling odds, (trials,)."""
    network = initialize_network([len(inputs), HIDDEN_WIDTH, len(raw_scores) + 1], [0, 0], rng)
    network.layers[-1].biases[:-1] = -1
    sampled_indices = [
        rng.choice(len(weights), (step_count, count), p=weights / weights.sum())
        for weights, count in ((target_weights, TARGETS_PER_BATCH), (nontarget_weights, NONTARGETS_PER_BATCH))
    ]
    labels = np.arange(TARGETS_PER_BATCH + NONTARGETS_PER_BATCH) < TARGETS_PER_BATCH
    loss_weights = np.where(labels, TARGET_PRIOR / TARGETS_PER_BATCH, (1 - TARGET_PRIOR) / NONTARGETS_PER_BATCH)
    inputs_by_trial = inputs.T.copy()
    noise_pool = input_noise_std * rng.standard_normal((16 * len(labels), len(inputs)), np.float32)

    def compute_loss_gradient(batch_scores: FloatArray, outputs: FloatArray) -> FloatArray:
        llr_terms = compute_score_terms(outputs, batch_scores)
        errors = loss_weights * (expit(llr_terms.sum(axis=0) + logit(TARGET_PRIOR)) - labels)
        return np.vstack([errors * llr_terms, -errors * np.exp(outputs[:-1]).sum(axis=0)], dtype=np.float32)

    def generate_minibatches() -> Iterator[Minibatch]:
        for indices in map(np.concatenate, zip(*sampled_indices, strict=True)):
            noise = noise_pool[rng.integers(len(noise_pool) - len(indices)) :][: len(indices)]
            yield (inputs_by_trial[indices] + noise).T, partial(compute_loss_gradient, raw_scores[:, indices])

    train_network(network, generate_minibatches(), step_count, LEARNING_RATE, WEIGHT_DECAY)
    return network


def _average_networks(networks: Sequence[Network]) -> Network:
    """Merge networks with one hidden layer into a wider one that computes the mean of their outputs."""
    hidden, outputs = zip(*(network.layers for network in networks), strict=True)
    merged = Layer(np.vstack([layer.weights for layer in hidden]), np.vstack([layer.biases for layer in hidden]))
    weights = np.hstack([layer.weights for layer in outputs])
    biases = np.sum([layer.biases for layer in outputs], axis=0)
    return Network((merged, Layer(weights / len(networks), biases / len(networks))))
