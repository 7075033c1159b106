"""Logit adjustment by the prior of each row's attributes."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from unskew.objectives.cross_entropy import row_losses


class LogitAdjustment(nn.Module):
    """Cross-entropy of z + τ·log p(class | the row's attributes), so that z need not learn that prior.

    `group_sizes` is classes × attribute values, and a row's group is its flat index there. The prior is smoothed by
    one row a group. Logits are rows × classes; for models × rows × classes, `tau` may have a value a model.
    Predictions are made from z alone.
    """

    offsets: Tensor

    def __init__(self, group_sizes: Sequence[Sequence[int]] | Tensor, tau: float | Sequence[float] = 1.0) -> None:
        super().__init__()
        counts = torch.as_tensor(group_sizes, dtype=torch.float32).T + 1
        log_prior = (counts / counts.sum(dim=1, keepdim=True)).log()
        taus = torch.as_tensor(tau, dtype=torch.float32)[..., None, None]
        self.register_buffer("offsets", taus * log_prior, persistent=False)

    def forward(self, logits: Tensor, labels: Tensor, groups: Tensor) -> Tensor:
        offsets = self.offsets.index_select(-2, groups % self.offsets.shape[-2])
        return row_losses(logits + offsets, labels).mean(dim=-1)
