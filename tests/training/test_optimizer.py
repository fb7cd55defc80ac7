import numpy as np
import pytest
from numpy.testing import assert_allclose

from app.engine.network import Layer
from app.training.optimizer import compute_gradients, initialize_network, list_parameters, train_network


def test_dilated_layer_splices_neighbors_with_zero_padding():
    spliced = Layer(np.ones((1, 3)), np.zeros((1, 1)), dilation=2).splice_frames(np.array([[1.0, 2, 3]]))
    assert spliced.tolist() == [[0, 0, 1], [1, 2, 3], [3, 0, 0]]


def test_gradients_equal_finite_differences():
    rng = np.random.default_rng(0)
    network = initialize_network([3, 5, 4, 2], [0, 2, 1], rng)
    inputs, weights = rng.normal(size=(3, 9)), rng.normal(size=(2, 9))
    for parameter in list_parameters(network):
        parameter += rng.normal(0, 0.1, parameter.shape).astype(np.float32)  # avoids the ReLU's kink at zero
    for parameter, gradient in zip(
        list_parameters(network), compute_gradients(network, (inputs, lambda _: weights)), strict=True
    ):
        for index in np.ndindex(parameter.shape):
            losses = []
            for step in (1e-3, -2e-3):
                parameter[index] += step
                losses.append((network(inputs) * weights).sum())
            parameter[index] += 1e-3
            assert gradient[index] == pytest.approx((losses[0] - losses[1]) / 2e-3, abs=5e-3)


def test_network_fits_a_parabola():
    rng = np.random.default_rng(0)
    network, inputs = initialize_network([1, 32, 1], [0, 0], rng), np.linspace(-2, 2, 50, dtype=np.float32)[None]
    train_network(
        network, [(inputs, lambda outputs: outputs - inputs**2)] * 1000, 1000, learning_rate=0.02, weight_decay=0
    )
    assert_allclose(network(inputs), inputs**2, atol=0.1)
