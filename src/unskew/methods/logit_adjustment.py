"""Logit adjustment by the prior of each label given the attributes."""

from collections.abc import Sequence

from torch import nn

from unskew.methods.base import Attributes, Method
from unskew.methods.registry import register_method
from unskew.objectives.logit_adjustment import LogitAdjustment
from unskew.selection.data import TrainingData
from unskew.selection.grids import Trial


@register_method
class LogitAdjustmentMethod(Method):
    """Add the log prior of each label given the attributes to the logits during training, with weight τ, so that the
    model gains nothing by learning that prior."""

    name = "logit-adjustment"
    needs = Attributes.TRAIN
    is_convex = uses_prior = True
    grid = {"tau": (1, 1.5, 2)}  # below 1 it corrects too little, which a small validation group cannot show
    network_grid = {"tau": (1,)}

    def objective(self, data: TrainingData, trials: Sequence[Trial]) -> nn.Module:
        sizes = data.group_sizes.view(len(data.train.classes), -1)
        return LogitAdjustment(sizes, [trial["tau"] for trial in trials])
