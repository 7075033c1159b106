"""Group distributionally robust optimisation (Sagawa et al. 2020)."""

from collections.abc import Sequence

from torch import nn

from unskew.methods.base import Attributes, Method
from unskew.methods.registry import register_method
from unskew.objectives.group_dro import GroupDRO, SmoothWorstGroup
from unskew.selection.data import TrainingData
from unskew.selection.grids import Trial


@register_method
class GroupDROMethod(Method):
    """Give more and more weight during training to the groups with the highest loss."""

    name = "group-dro"
    needs = Attributes.TRAIN
    is_convex = True
    grid = {"adjustment": (0, 1, 2, 3, 4, 5)}
    network_grid = {"adjustment": (1, 4)}

    def objective(self, data: TrainingData, trials: Sequence[Trial]) -> nn.Module:
        objective = SmoothWorstGroup if data.grid.uses_solver else GroupDRO
        return objective(data.group_sizes, [trial["adjustment"] for trial in trials])
