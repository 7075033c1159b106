"""Learning from failure (Nam et al. 2020)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from unskew.methods.base import Attributes, Method
from unskew.methods.registry import register_method
from unskew.objectives.cross_entropy import row_losses
from unskew.selection.data import TrainingData
from unskew.selection.grids import Trial

Q = 0.7  # generalised cross-entropy is the ordinary one at 0, and ignores hard rows more and more towards 1


@register_method
class LfF(Method):
    """Learning from failure: train a second model to lean on whatever is easy, and give more weight to the rows on
    which it fails."""

    name = "lff"
    needs = Attributes.NONE
    models_per_trial = 2

    def objective(self, data: TrainingData, trials: Sequence[Trial]) -> nn.Module:
        return FailureWeighting()


class FailureWeighting(nn.Module):
    """Maps the logits of the main models, followed by those of their biased models, to one loss per pair."""

    def forward(self, logits: Tensor, labels: Tensor, groups: Tensor) -> Tensor:
        main, biased = row_losses(logits, labels).chunk(2)
        weights = (biased / (biased + main).clamp(min=torch.finfo(main.dtype).tiny)).detach()
        return (weights * main + generalised(biased)).mean(dim=-1)


def generalised(losses: Tensor) -> Tensor:
    """Turn cross-entropies into generalised cross-entropies."""
    return (1 - (-Q * losses).exp()) / Q
