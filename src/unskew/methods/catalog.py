"""The remedies of Nguyen et al.: each is a sampler and an objective."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import nn

from unskew.methods.grids import Trial
from unskew.methods.problem import Problem
from unskew.metrics.groups import Groups
from unskew.objectives.cross_entropy import CrossEntropy
from unskew.objectives.group_dro import GroupDRO
from unskew.objectives.margin_scaling import MarginScaling
from unskew.sampling.base import EpochSampler
from unskew.sampling.downsample import DownsampleSampler
from unskew.sampling.uniform import UniformSampler
from unskew.sampling.upsample import UpsampleSampler


@dataclass(frozen=True)
class Method:
    sampler: Callable[[Problem], EpochSampler]
    objective: Callable[[Groups, Sequence[Trial]], nn.Module]  # for several trials side by side
    tunes: Literal["margin_scale", "adjustment"] | None = None
    needs_attributes: Literal["train"] | None = None  # resampling needs none: it then balances the classes


def uniform(problem: Problem) -> EpochSampler:
    return UniformSampler(len(problem.train_rows), problem.plan.seed)


def upsample(problem: Problem) -> EpochSampler:
    return UpsampleSampler(torch.from_numpy(problem.train.ids), problem.plan.seed)


def downsample(problem: Problem) -> EpochSampler:
    """A group below `min_group` keeps its rows, but does not set the size that the others are cut to."""
    sizes = problem.train.sizes
    group_size = int(min(sizes[sizes >= problem.min_group], default=0)) or None
    return DownsampleSampler(torch.from_numpy(problem.train.ids), problem.plan.seed, group_size=group_size)


def cross_entropy(train: Groups, trials: Sequence[Trial]) -> nn.Module:
    return CrossEntropy()


def margin_scaling(train: Groups, trials: Sequence[Trial]) -> nn.Module:
    return MarginScaling(torch.from_numpy(~train.largest_of_class), [trial.margin_scale or 1 for trial in trials])


def group_dro(train: Groups, trials: Sequence[Trial]) -> nn.Module:
    return GroupDRO(torch.from_numpy(train.sizes), [trial.adjustment or 0 for trial in trials])


METHODS = {
    "erm": Method(uniform, cross_entropy),
    "upsample": Method(upsample, cross_entropy),
    "downsample": Method(downsample, cross_entropy),
    "margin-scaling": Method(uniform, margin_scaling, "margin_scale", "train"),
    "group-dro": Method(uniform, group_dro, "adjustment", "train"),
    "margin-scaling+upsample": Method(upsample, margin_scaling, "margin_scale", "train"),
    "group-dro+upsample": Method(upsample, group_dro, "adjustment", "train"),
}
ERM = "erm"
THRESHOLDED = "erm+threshold"  # ERM's model, with the threshold that is best on validation
AS_IS = "as-is"  # the user's own model
