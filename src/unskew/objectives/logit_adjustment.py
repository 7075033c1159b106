"""Logit adjustment by the class prior given each row's attributes."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from unskew.objectives.cross_entropy import check_shapes, row_losses


class LogitAdjustment(nn.Module):
    """Cross-entropy of z + τ·log p(class | attributes), so that the logits z need not learn that prior.

    Call it with N×C logits, N labels and N group indices to get the loss. Predict from the unadjusted logits.

    Args:
        group_sizes: Training row counts, classes × attribute values. A group index is a flat index into this table.
            The prior uses add-one smoothing.
        tau: The strength τ of the adjustment. For M×N×C logits, it may have one value per model.

    >>> LogitAdjustment([[8, 0], [0, 8]])(torch.zeros(1, 2), torch.tensor([0]), torch.tensor([1]))  # −log(1/10)
    tensor(2.3026)
    """

    offsets: Tensor

    def __init__(self, group_sizes: Sequence[Sequence[int]] | Tensor, tau: float | Sequence[float] = 1.0) -> None:
        super().__init__()
        counts = torch.as_tensor(group_sizes, dtype=torch.float32).T + 1
        log_prior = (counts / counts.sum(dim=1, keepdim=True)).log()
        taus = torch.as_tensor(tau, dtype=torch.float32)[..., None, None]
        self.register_buffer("offsets", taus * log_prior, persistent=False)

    def forward(self, logits: Tensor, labels: Tensor, groups: Tensor) -> Tensor:
        check_shapes(logits, labels, groups, models=self.offsets.shape[:-2], classes=self.offsets.shape[-1])
        offsets = self.offsets.index_select(-2, groups % self.offsets.shape[-2])
        return row_losses(logits + offsets, labels).mean(dim=-1)
