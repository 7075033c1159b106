"""Logit adjustment by the prior of each label given the attributes."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from unskew.methods.base import Attributes, Method
from unskew.methods.registry import register_method
from unskew.metrics.groups import INFERRED
from unskew.objectives.logit_adjustment import LogitAdjustment
from unskew.selection.data import TrainingData
from unskew.selection.grids import Trial


@register_method
class LogitAdjustmentMethod(Method):
    """Add the log prior of each label given the attributes to the logits during training, with weight τ, so that the
    model gains nothing by learning that prior."""

    name = "logit-adjustment"
    needs = Attributes.TRAIN
    grid = {"tau": (1, 1.5, 2)}  # below 1 it corrects too little, which a small validation group cannot show
    network_grid = {"tau": (1,)}

    def objective(self, data: TrainingData, trials: Sequence[Trial]) -> nn.Module:
        sizes = data.group_sizes.view(len(data.train.classes), -1)
        counts = _counts_by_shortcut(sizes) if data.train.subgroups == INFERRED else sizes
        return LogitAdjustment(counts, [trial["tau"] for trial in trials])


def _counts_by_shortcut(sizes: Tensor) -> Tensor:
    """Count each class's rows that show each inferred group's shortcut, from classes × (majority, minority) sizes.

    A class's majority is taken to show that class's shortcut, and its minority any other class's with equal chance.
    The result is classes × groups.
    """
    own = torch.eye(len(sizes))
    by_shortcut = own * sizes[:, :1] + (1 - own) * sizes[:, 1:] / (len(sizes) - 1)
    return torch.stack([by_shortcut, by_shortcut @ (1 - own)], dim=2).flatten(1)
