"""Margin scaling, which asks for a larger margin on minority groups."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from unskew.objectives.cross_entropy import check_shapes, row_losses


class MarginScaling(nn.Module):
    """Cross-entropy with the logits of minority rows multiplied by `scale` (Nguyen et al., equation 1).

    Call it with N×C logits, N labels and N group indices to get the loss. Predict from the unscaled logits.

    Args:
        minority: For each group, whether it is a minority group.
        scale: Values below 1 ask for a larger margin. For M×N×C logits, it may have one value per model.

    >>> MarginScaling([False, True], scale=0.5)(torch.tensor([[2.0, 0.0]]), torch.tensor([0]), torch.tensor([1]))
    tensor(0.3133)
    """

    factors: Tensor

    def __init__(self, minority: Sequence[bool] | Tensor, scale: float | Sequence[float]) -> None:
        super().__init__()
        scales = torch.as_tensor(scale, dtype=torch.float32)[..., None]
        self.register_buffer("factors", torch.where(torch.as_tensor(minority), scales, 1.0), persistent=False)

    def forward(self, logits: Tensor, labels: Tensor, groups: Tensor) -> Tensor:
        check_shapes(logits, labels, groups, models=self.factors.shape[:-1])
        return row_losses(logits * self.factors[..., groups, None], labels).mean(dim=-1)
