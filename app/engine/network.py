"""A small time-delay neural network (TDNN) in NumPy, for the VAD and the calibrator. ReLUs separate the layers."""

from dataclasses import dataclass

import numpy as np

from app.engine.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class Layer:
    weights: FloatArray  # (outputs, taps * inputs)
    biases: FloatArray  # (outputs, 1)
    dilation: int = 0  # 0 for a dense layer with one tap; otherwise three taps, this many steps apart

    def splice_frames(self, inputs: FloatArray) -> FloatArray:
        """Stack the taps of (inputs, T) into (taps * inputs, T), with zero padding at both ends."""
        if not (dilation := self.dilation):
            return inputs
        taps = np.zeros((3, *inputs.shape), np.float32)
        taps[0, :, dilation:] = inputs[:, :-dilation]
        taps[1] = inputs
        taps[2, :, :-dilation] = inputs[:, dilation:]
        return taps.reshape(-1, inputs.shape[1])


@dataclass(frozen=True, eq=False)
class Network:
    layers: tuple[Layer, ...]

    def __call__(self, activations: FloatArray, layer_inputs: list[FloatArray] | None = None) -> FloatArray:
        """Map (inputs, T) to (outputs, T). For backpropagation, `layer_inputs` receives each layer's spliced input."""
        for layer in self.layers:
            spliced = layer.splice_frames(activations)
            if layer_inputs is not None:
                layer_inputs.append(spliced)
            activations = layer.weights @ spliced
            activations += layer.biases
            if layer is not self.layers[-1]:
                activations.clip(0, np.inf, out=activations)
        return activations
