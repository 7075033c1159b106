"""The methods that are a sampler and an objective: the seven of Nguyen et al., and logit adjustment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from unskew.methods.grids import Constant, Trial
from unskew.methods.names import ERM
from unskew.methods.problem import Problem
from unskew.metrics.groups import INFERRED, Groups, Indices
from unskew.objectives.cross_entropy import CrossEntropy
from unskew.objectives.group_dro import GroupDRO
from unskew.objectives.logit_adjustment import LogitAdjustment
from unskew.objectives.margin_scaling import MarginScaling
from unskew.sampling.base import EpochSampler
from unskew.sampling.downsample import DownsampleSampler
from unskew.sampling.uniform import UniformSampler
from unskew.sampling.upsample import UpsampleSampler


@dataclass(frozen=True)
class Method:
    sampler: Callable[[Problem], EpochSampler]
    objective: Callable[[Groups, Sequence[Trial]], nn.Module]  # for several trials side by side
    tunes: Constant | None = None


def uniform(problem: Problem) -> EpochSampler:
    return UniformSampler(len(problem.train_rows), problem.plan.seed)


def upsample(problem: Problem) -> EpochSampler:
    return UpsampleSampler(torch.from_numpy(problem.train.ids), problem.plan.seed)


def downsample(problem: Problem) -> EpochSampler:
    group_size = balanced_size(problem.train.sizes, problem.min_group)
    return DownsampleSampler(torch.from_numpy(problem.train.ids), problem.plan.seed, group_size=group_size)


def balanced_size(sizes: Indices, min_group: int) -> int:
    """A group below `min_group` keeps its rows, but does not set the size that the others are cut to."""
    return int(min(sizes[sizes >= min_group], default=sizes.max()))


def cross_entropy(train: Groups, trials: Sequence[Trial]) -> nn.Module:
    return CrossEntropy()


def margin_scaling(train: Groups, trials: Sequence[Trial]) -> nn.Module:
    return MarginScaling(torch.from_numpy(~train.largest_of_class), [trial.margin_scale or 1 for trial in trials])


def group_dro(train: Groups, trials: Sequence[Trial]) -> nn.Module:
    return GroupDRO(torch.from_numpy(train.sizes), [trial.adjustment or 0 for trial in trials])


def logit_adjustment(train: Groups, trials: Sequence[Trial]) -> nn.Module:
    sizes = torch.from_numpy(train.sizes).view(len(train.classes), -1)
    return LogitAdjustment(lookalikes(sizes) if train.subgroups == INFERRED else sizes, [t.tau or 0 for t in trials])


def lookalikes(sizes: Tensor) -> Tensor:
    """From classes × (majority, minority), each class's rows that bear each inferred group's shortcut.

    A majority bears its own class's shortcut, and a minority any other's alike. The result is classes × groups.
    """
    own = torch.eye(len(sizes))
    by_shortcut = own * sizes[:, :1] + (1 - own) * sizes[:, 1:] / (len(sizes) - 1)
    return torch.stack([by_shortcut, by_shortcut @ (1 - own)], dim=2).flatten(1)


METHODS = {
    ERM: Method(uniform, cross_entropy),
    "upsample": Method(upsample, cross_entropy),
    "downsample": Method(downsample, cross_entropy),
    "margin-scaling": Method(uniform, margin_scaling, "margin_scale"),
    "group-dro": Method(uniform, group_dro, "adjustment"),
    "margin-scaling+upsample": Method(upsample, margin_scaling, "margin_scale"),
    "group-dro+upsample": Method(upsample, group_dro, "adjustment"),
    "logit-adjustment": Method(uniform, logit_adjustment, "tau"),
}
