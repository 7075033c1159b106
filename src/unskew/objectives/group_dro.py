"""Group-adjusted distributionally robust optimisation."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from unskew.objectives.cross_entropy import row_losses


class GroupDRO(nn.Module):
    """The groups' mean losses, weighted towards those that have been highest (Sagawa et al. 2020).

    `group_sizes` are the training sizes before any resampling; a group of size zero is left out. `adjustment` is C,
    which adds C/√n to a group's loss when the weights move, and `step_size` is η. Logits are rows × classes; for
    models × rows × classes, give `adjustment` a value a model. The weights move only in training mode, and are part
    of the `state_dict`.
    """

    log_weights: Tensor
    handicaps: Tensor

    def __init__(
        self, group_sizes: Sequence[int] | Tensor, adjustment: float | Sequence[float] = 0.0, step_size: float = 0.01
    ) -> None:
        super().__init__()
        sizes = torch.as_tensor(group_sizes, dtype=torch.float32)
        handicaps = torch.as_tensor(adjustment, dtype=torch.float32)[..., None] / sizes.clamp(min=1).sqrt()
        self.step_size = step_size
        self.register_buffer("handicaps", handicaps, persistent=False)
        self.register_buffer("log_weights", (sizes > 0).float().log().expand_as(handicaps).log_softmax(dim=-1))

    @property
    def weights(self) -> Tensor:
        """q, which sums to one over the groups."""
        return self.log_weights.exp()

    def forward(self, logits: Tensor, labels: Tensor, groups: Tensor) -> Tensor:
        losses = row_losses(logits, labels)
        sums = losses.new_zeros(self.log_weights.shape).index_add(-1, groups, losses)
        counts = losses.new_zeros(sums.shape[-1]).index_add(0, groups, losses.new_ones(len(groups)))
        group_losses = sums / counts.clamp(min=1)
        if self.training:
            raised = self.log_weights + self.step_size * (group_losses.detach() + self.handicaps)
            self.log_weights = raised.log_softmax(dim=-1)
        return (self.weights * group_losses).sum(dim=-1)
