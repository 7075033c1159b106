"""Group-adjusted distributionally robust optimisation."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from unskew.objectives.cross_entropy import check_shapes, row_losses


class GroupDRO(nn.Module):
    """A weighted mean of the group losses that favours the groups with the highest loss (Sagawa et al. 2020).

    Call it with N×C logits, N labels and N group indices to get the loss. The group weights are updated only in
    training mode, and are saved in the `state_dict`.

    Args:
        group_sizes: The number of training rows in each group, before any resampling. Empty groups are left out.
        adjustment: The paper's C. The weight update adds C/√n to the loss of a group of n rows. For M×N×C logits,
            give one value per model.
        step_size: The paper's η, the learning rate of the group weights.

    >>> objective = GroupDRO([90, 10], step_size=1.0)
    >>> loss = objective(torch.tensor([[0.8, 0.2], [0.2, 0.8]]).log(), torch.tensor([0, 0]), torch.tensor([0, 1]))
    >>> objective.weights
    tensor([0.2000, 0.8000])
    """

    log_weights: Tensor
    adjustments: Tensor

    def __init__(
        self, group_sizes: Sequence[int] | Tensor, adjustment: float | Sequence[float] = 0.0, step_size: float = 0.01
    ) -> None:
        super().__init__()
        sizes = torch.as_tensor(group_sizes, dtype=torch.float32)
        adjustments = torch.as_tensor(adjustment, dtype=torch.float32)[..., None] / sizes.clamp(min=1).sqrt()
        self.step_size = step_size
        self.register_buffer("adjustments", adjustments, persistent=False)
        self.register_buffer("log_weights", (sizes > 0).float().log().expand_as(adjustments).log_softmax(dim=-1))

    @property
    def weights(self) -> Tensor:
        """The current group weights q, which sum to one."""
        return self.log_weights.exp()

    def forward(self, logits: Tensor, labels: Tensor, groups: Tensor) -> Tensor:
        check_shapes(logits, labels, groups, models=self.log_weights.shape[:-1])
        losses = row_losses(logits, labels)
        sums = losses.new_zeros(self.log_weights.shape).index_add(-1, groups, losses)
        counts = losses.new_zeros(sums.shape[-1]).index_add(0, groups, losses.new_ones(len(groups)))
        group_losses = sums / counts.clamp(min=1)
        if self.training:
            updated = self.log_weights + self.step_size * (group_losses.detach() + self.adjustments)
            self.log_weights.copy_(updated.log_softmax(dim=-1))
        return (self.weights * group_losses).sum(dim=-1)


class SmoothWorstGroup(GroupDRO):
    """The loss that group DRO's weights converge to, as a smooth, convex function of all training rows at once.

    `labels` are N×C indicators, which may be scaled by how often a row is drawn.
    """

    temperature = 0.1  # groups whose loss is within about this much of the highest share the weight

    def forward(self, logits: Tensor, labels: Tensor, groups: Tensor) -> Tensor:
        losses = row_losses(logits, labels)
        sums = losses.new_zeros(self.log_weights.shape).index_add(-1, groups, losses)
        counts = losses.new_zeros(sums.shape[-1]).index_add(0, groups, labels.sum(dim=1))
        scores = self.log_weights + self.adjustments / self.temperature  # −∞ for an empty group
        scores = scores.log_softmax(dim=-1) + sums / counts.clamp(min=1e-9) / self.temperature
        return self.temperature * scores.logsumexp(dim=-1)
