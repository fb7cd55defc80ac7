"""Backpropagation and AdamW (Loshchilov and Hutter, 2019) for the engine's small networks."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from app.engine.arrays import FloatArray
from app.engine.network import Layer, Network

WARMUP_STEPS = 50

# The (features, examples) inputs, and a function from the network's outputs to the loss's gradient in them.
type Minibatch = tuple[FloatArray, Callable[[FloatArray], FloatArray]]


def initialize_network(widths: Sequence[int], dilations: Sequence[int], rng: Generator) -> Network:
    """He initialization. A dilation of 0 gives a dense layer, and any other a convolution of kernel size 3."""
    layers = []
    for (input_width, output_width), dilation in zip(pairwise(widths), dilations, strict=True):
        fan_in = input_width * (3 if dilation else 1)
        weights = rng.normal(0, np.sqrt(2 / fan_in), (output_width, fan_in)).astype(np.float32)
        layers.append(Layer(weights, np.zeros((output_width, 1), np.float32), dilation))
    layers[-1].weights[:] *= 0.2  # initial outputs near zero
    return Network(tuple(layers))


def list_parameters(network: Network) -> list[FloatArray]:
    return [parameter for layer in network.layers for parameter in (layer.weights, layer.biases)]


def compute_gradients(network: Network, minibatch: Minibatch) -> list[FloatArray]:
    """Return the loss's gradient in each array of `list_parameters`."""
    inputs, compute_loss_gradient = minibatch
    layer_inputs: list[FloatArray] = []
    upstream = compute_loss_gradient(network(inputs, layer_inputs))
    gradients: list[FloatArray] = []
    for layer, layer_input in zip(reversed(network.layers), reversed(layer_inputs), strict=True):
        gradients[:0] = upstream @ layer_input.T, upstream.sum(axis=1, keepdims=True)
        if layer is network.layers[0]:
            break
        upstream = (layer.weights.T @ upstream) * (layer_input > 0)
        if dilation := layer.dilation:
            left, upstream, right = np.split(upstream, 3)
            upstream[:, :-dilation] += left[:, dilation:]
            upstream[:, dilation:] += right[:, :-dilation]
    return gradients


def train_network(
    network: Network, minibatches: Iterable[Minibatch], step_count: int, learning_rate: float, weight_decay: float
) -> None:
    """Run AdamW in place, with betas (0.9, 0.99).

    The learning rate warms up, is constant, and decays linearly to zero over the second half of `step_count`.
    """
    parameters = list_parameters(network)
    first_moments, second_moments = ([np.zeros_like(parameter) for parameter in parameters] for _ in range(2))
    for step, minibatch in enumerate(minibatches, start=1):
        rate = learning_rate * min(1, step / WARMUP_STEPS, 2 * (1 - step / step_count))
        corrected_rate = rate * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        gradients = compute_gradients(network, minibatch)
        for parameter, gradient, first, second in zip(
            parameters, gradients, first_moments, second_moments, strict=True
        ):
            first += 0.1 * (gradient - first)
            second += 0.01 * (gradient**2 + 1e-20 - second)
            parameter -= rate * weight_decay * parameter + corrected_rate * first / (np.sqrt(second) + 1e-8)
