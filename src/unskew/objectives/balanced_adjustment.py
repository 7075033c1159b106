"""Logit adjustment on partly reweighted groups."""

from torch import Tensor, nn

from unskew.objectives.cross_entropy import row_losses

REWEIGHTING = 0.4  # 0 would leave the groups of a class as they are, and 1 would make them equal
SMOOTHING = 0.5  # rows that are added to every group in the prior


class BalancedAdjustment(nn.Module):
    """Weights a group of n rows by 1/n^0.4, with all classes equal, and adds the log prior that remains to the logits.

    Reweighting alone leans on the few rows of a small group, and logit adjustment alone on a linear model being right.
    `group_sizes` is classes × attribute values, and a group index is a flat index into it.

    >>> import torch
    >>> objective = BalancedAdjustment(torch.tensor([[32, 1], [1, 32]]))
    >>> objective.weights  # the two groups of a class then weigh 8 to 1
    tensor([0.9167, 3.6667, 3.6667, 0.9167])
    """

    weights: Tensor  # by group
    offsets: Tensor  # attribute values × classes

    def __init__(self, group_sizes: Tensor) -> None:
        super().__init__()
        shares = group_sizes.float() ** (1 - REWEIGHTING)
        class_size = group_sizes.sum() / group_sizes.any(dim=1).sum()
        weighted_sizes = class_size * shares / shares.sum(dim=1, keepdim=True).clamp(min=1)
        self.register_buffer("weights", (weighted_sizes / group_sizes.clamp(min=1)).flatten(), persistent=False)
        self.register_buffer("offsets", (weighted_sizes.T + SMOOTHING).log().log_softmax(dim=1), persistent=False)

    def forward(self, logits: Tensor, labels: Tensor, groups: Tensor) -> Tensor:
        losses = row_losses(logits + self.offsets[groups % len(self.offsets)], labels)
        return (self.weights[groups] * losses).mean(dim=-1)
