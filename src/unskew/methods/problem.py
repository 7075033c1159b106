"""All that a method is given. The test rows are not in it, so they can decide nothing."""

from dataclasses import dataclass

from torch import Tensor

from unskew.metrics.groups import Groups
from unskew.metrics.rules import Criterion, ValidationKind
from unskew.metrics.selection import Judge
from unskew.training.hardware import Hardware
from unskew.training.learner import Learner
from unskew.training.loop import Plan


@dataclass(frozen=True)
class Problem:
    learner: Learner
    hardware: Hardware
    plan: Plan
    train_rows: Tensor  # places in the data set, as the learner takes them
    train: Groups
    validation_rows: Tensor
    judges: dict[ValidationKind, Judge]
    criterion: Criterion  # the one that the user asked for
    min_group: int
    positive: int | None  # the positive class's index, where there are two
    sensitivity: float | None

    @property
    def judge(self) -> Judge:
        return self.judges[self.criterion.validation]
