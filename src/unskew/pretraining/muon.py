"""Muon (Jordan et al. 2024): momentum whose steps for matrices are made nearly orthogonal.

torch has it only from version 2.9, and not for convolutions.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from unskew.engine.config import MOMENTUM

MATRIX_RATE = 0.06  # the length of a matrix's step along each of its directions, relative to the learning rate
NEWTON_SCHULZ, ITERATIONS = (3.4445, -4.775, 2.0315), 3


class Muon(torch.optim.Optimizer):
    """Biases and scales follow SGD with momentum."""

    def __init__(self, parameters: Iterable[nn.Parameter], learning_rate: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": learning_rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.mul_(MOMENTUM).add_(weight.grad).add_(weight, alpha=group["weight_decay"])
                update = MATRIX_RATE * orthogonalised(momentum) if weight.ndim > 1 else momentum
                weight.sub_(update, alpha=group["lr"])


def orthogonalised(weights: Tensor) -> Tensor:
    """Move every singular value towards 1, by a Newton-Schulz iteration. A kernel counts as one row per output."""
    matrix = weights.flatten(1) / (weights.norm() + 1e-7)
    rows, columns = matrix.shape
    wide = matrix.T if rows > columns else matrix
    linear, cubic, quintic = NEWTON_SCHULZ
    for _ in range(ITERATIONS):
        gram = wide @ wide.T
        wide = linear * wide + (cubic * gram + quintic * gram @ gram) @ wide
    return (wide.T * (rows / columns) ** 0.5 if rows > columns else wide).reshape(weights.shape)
