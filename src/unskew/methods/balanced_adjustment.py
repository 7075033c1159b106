"""The safe remedy, from which `--select auto` starts."""

from collections.abc import Sequence

from torch import nn

from unskew.methods.base import Method
from unskew.methods.registry import register_method
from unskew.objectives.balanced_adjustment import BalancedAdjustment
from unskew.selection.data import TrainingData
from unskew.selection.grids import Trial


@register_method
class BalancedAdjustmentMethod(Method):
    """Give every class the same weight and small groups some more, and remove the correlation that remains by logit
    adjustment. Where the attributes are unrelated to the label, this only balances the classes."""

    name = "balanced-adjustment"
    is_convex = uses_groups = uses_prior = True

    def objective(self, data: TrainingData, trials: Sequence[Trial]) -> nn.Module:
        return BalancedAdjustment(data.group_sizes.view(len(data.train.classes), -1))
