"""The direct remedy for the geometric skew."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from unskew.objectives.cross_entropy import row_losses


class MarginScaling(nn.Module):
    """Cross-entropy with minority rows' logits multiplied by `scale` (Nguyen et al., equation 1).

    `minority` says of each group whether it is one. Logits are rows × classes; for models × rows × classes, `scale`
    may have a value a model. Predictions are made from the unscaled logits.
    """

    factors: Tensor

    def __init__(self, minority: Sequence[bool] | Tensor, scale: float | Sequence[float]) -> None:
        super().__init__()
        scales = torch.as_tensor(scale, dtype=torch.float32)[..., None]
        self.register_buffer("factors", torch.where(torch.as_tensor(minority), scales, 1.0), persistent=False)

    def forward(self, logits: Tensor, labels: Tensor, groups: Tensor) -> Tensor:
        return row_losses(logits * self.factors[..., groups, None], labels).mean(dim=-1)
