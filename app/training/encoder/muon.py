"""The Muon optimizer (Jordan et al., 2024), scaled like AdamW (Liu et al., 2025).

`torch.optim.Muon` computes in bfloat16, which takes 20 times as long on a CPU without that type.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

MOMENTUM, NEWTON_SCHULZ_STEPS = 0.95, 5
NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.7750, 2.0315


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Sequence[Tensor], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
            update = _orthogonalize(matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM))
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.add_(update, alpha=-0.2 * group["lr"] * max(matrix.shape) ** 0.5)


def _orthogonalize(matrix: Tensor) -> Tensor:
    """Bring every singular value of `matrix` near 1."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalize(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
