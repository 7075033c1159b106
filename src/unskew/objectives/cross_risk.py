"""The objective of XRM's twins."""

import torch
from torch import Tensor, nn


class CrossRisk(nn.Module):
    """Each twin learns its half of the rows, and relabels the other's (Pezeshki et al. 2024).

    Logits are 2·pairs × rows × classes, with a pair's twins next to each other, and each pair keeps its own `labels`.
    `in_second` says of every training row which twin holds it in.
    """

    labels: Tensor
    in_second: Tensor

    def __init__(self, labels: Tensor, in_second: Tensor, pairs: int) -> None:
        super().__init__()
        self.register_buffer("labels", labels.repeat(pairs, 1))
        self.register_buffer("in_second", in_second, persistent=False)

    def forward(self, logits: Tensor, rows: Tensor, chances: Tensor) -> Tensor:
        """A class-balanced loss a pair. `chances` holds a uniform number a row, which decides whether it flips."""
        classes = logits.shape[-1]
        first, second = logits.unflatten(0, (-1, 2)).transpose(-1, -2).log_softmax(dim=-2).unbind(1)
        in_second, labels = self.in_second[rows], self.labels[:, rows]
        losses = -torch.where(in_second, second, first).gather(1, labels[:, None]).squeeze(1)
        counts = losses.new_zeros(len(labels), classes).scatter_add(1, labels, torch.ones_like(losses.detach()))
        loss = (losses / counts.gather(1, labels)).sum(dim=1) / counts.count_nonzero(dim=1)

        confidence, guesses = torch.where(in_second, first, second).detach().exp().max(dim=1)
        self.labels[:, rows] = torch.where(chances < (confidence * classes - 1) / (classes - 1), guesses, labels)
        return loss
