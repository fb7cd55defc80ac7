"""The encoder network: mel band powers to one speaker feature vector for each frame.

Every layer is a 2-D convolution with batch normalization, which onnxruntime fuses into one operator.
Shapes: B crops, T input frames, F output frames, D embedding dimensions.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

POWER_FLOOR = 1e-5  # relative to the mean band power
MIN_VARIANCE = 1e-4


@dataclass(frozen=True)
class Architecture:
    """Each 2-D stage halves the frequency axis, divides time by its stride, and has its count of residual blocks."""

    channels: tuple[int, ...]
    time_strides: tuple[int, ...]
    residual_blocks: tuple[int, ...]
    width: int  # of the temporal blocks
    temporal_blocks: int
    pooling_width: int
    embedding_size: int


class Convolution(nn.Module):
    """Convolution and batch normalization. The weight is stored as a matrix, which is what Muon optimizes."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: tuple[int, int] = (1, 1),
        stride: tuple[int, int] = (1, 1),
        groups: int = 1,
    ) -> None:
        super().__init__()
        self.kernel, self.stride, self.groups = kernel, stride, groups
        fan_in = inputs // groups * kernel[0] * kernel[1]
        self.weight = nn.Parameter(torch.randn(outputs, fan_in) * fan_in**-0.5)
        self.normalization = nn.BatchNorm2d(outputs)

    def forward(self, values: Tensor) -> Tensor:
        weight = self.weight.view(len(self.weight), -1, *self.kernel)
        if self.training and self.kernel == (1, 1):  # the same result, and faster to differentiate
            values = functional.linear(values.permute(0, 2, 3, 1), self.weight).permute(0, 3, 1, 2)
        else:
            padding = self.kernel[0] // 2, self.kernel[1] // 2
            values = functional.conv2d(values, weight, None, self.stride, padding, 1, self.groups)
        normalized: Tensor = self.normalization(
            values.contiguous(memory_format=torch.channels_last) if self.training else values
        )
        return normalized


class ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = Convolution(channels, channels, (3, 3)), Convolution(channels, channels, (3, 3))

    def forward(self, values: Tensor) -> Tensor:
        return functional.relu(values + self.second(self.first(values).relu()))


class TemporalBlock(nn.Module):
    """A depthwise convolution over time, a pointwise MLP and squeeze-excitation, on (B, width, 1, F)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.depthwise = Convolution(width, width, (1, 7), groups=width)
        self.expand, self.project = Convolution(width, 2 * width), Convolution(2 * width, width)
        self.excitation = nn.Sequential(
            nn.Linear(width, width // 4), nn.ReLU(), nn.Linear(width // 4, width), nn.Sigmoid()
        )

    def forward(self, values: Tensor) -> Tensor:
        update: Tensor = self.project(self.expand(self.depthwise(values)).relu())
        gates: Tensor = self.excitation(update.mean((2, 3)))
        return values + update * gates[:, :, None, None]


class EncoderNetwork(nn.Module):
    def __init__(self, architecture: Architecture, band_count: int) -> None:
        super().__init__()
        self.architecture = architecture
        layers: list[nn.Module] = []
        inputs = 1
        for channels, stride, block_count in zip(
            architecture.channels, architecture.time_strides, architecture.residual_blocks, strict=True
        ):
            layers += [Convolution(inputs, channels, (5 if inputs == 1 else 3, 3), (2, stride)), nn.ReLU()]
            layers += [ResidualBlock(channels) for _ in range(block_count)]
            inputs, band_count = channels, (band_count + 1) // 2
        width, pooling_width = architecture.width, architecture.pooling_width
        self.spectral = nn.Sequential(*layers)
        self.temporal = nn.Sequential(
            Convolution(inputs * band_count, width),
            *(TemporalBlock(width) for _ in range(architecture.temporal_blocks)),
            Convolution(width, pooling_width),
            nn.ReLU(),
        )
        self.attention = nn.Sequential(nn.Linear(pooling_width, 64), nn.Tanh(), nn.Linear(64, pooling_width))
        self.normalization = nn.BatchNorm1d(2 * pooling_width)
        self.projection = nn.Linear(2 * pooling_width, architecture.embedding_size)

    def forward(self, features: Tensor) -> Tensor:
        """(B, T, bands) features to (B, D) embeddings, by attentive statistics pooling."""
        terms = self._compute_pooling_terms(features)
        embeddings: Tensor = self.projection(self.normalization(terms.mean(1)))
        return embeddings

    def encode_frames(self, features: Tensor) -> Tensor:
        """(1, T, bands) features to (F, D) vectors, whose mean is the embedding. Needs evaluation mode."""
        vectors: Tensor = self.projection(self.normalization(self._compute_pooling_terms(features)[0]))
        return vectors

    def _compute_pooling_terms(self, features: Tensor) -> Tensor:
        """(B, F, 2 * pooling_width): the means over F are the attention-weighted mean and standard deviation."""
        maps = self.spectral(features.transpose(1, 2)[:, None])
        values = self.temporal(maps.flatten(1, 2)[:, :, None])[:, :, 0].transpose(1, 2)
        weights = self.attention(values).softmax(1) * values.shape[1]
        weighted = weights * values
        squares = weights * (values - weighted.mean(1, keepdim=True)).square()
        return torch.cat([weighted, squares * (squares.mean(1, keepdim=True) + MIN_VARIANCE).rsqrt()], 2)


def normalize_bands(powers: Tensor) -> Tensor:
    """(B, T, bands) powers to log powers less each band's mean, which removes any fixed frequency response."""
    logs = (powers / (powers.mean((1, 2), keepdim=True) + 1e-20) + POWER_FLOOR).log()
    return logs - logs.mean(1, keepdim=True)
