"""Margin scaling, the remedy for the geometric skew (Nguyen et al., equation 1)."""

from collections.abc import Sequence

import torch
from torch import nn

from unskew.methods.base import Attributes, Method
from unskew.methods.registry import register_method
from unskew.objectives.margin_scaling import MarginScaling
from unskew.selection.data import TrainingData
from unskew.selection.grids import Trial


@register_method
class MarginScalingMethod(Method):
    """Require a larger margin on the rows of each class's minority groups."""

    name = "margin-scaling"
    needs = Attributes.TRAIN
    is_convex = True
    grid = {"margin_scale": (0.01, 0.05, 0.1, 0.25, 0.5, 0.75)}  # the values of the paper's appendix B
    network_grid = {"margin_scale": (0.1, 0.5)}

    def objective(self, data: TrainingData, trials: Sequence[Trial]) -> nn.Module:
        minority = torch.from_numpy(~data.train.largest_of_class)
        return MarginScaling(minority, [trial["margin_scale"] for trial in trials])
