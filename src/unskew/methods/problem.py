"""All that a method is given. The test rows are not in it, so they can decide nothing."""

from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor

from unskew.engine.hardware import Hardware
from unskew.engine.learner import Learner
from unskew.engine.loop import Plan
from unskew.methods.missed import Missed
from unskew.metrics.groups import Groups, Indices
from unskew.metrics.rules import Criterion, SelectedOn, ValidationKind
from unskew.selection.validation import ValidationSet

INFERRED_MIN_GROUP = 5  # a smaller inferred group is as likely to be a few wrong labels


@dataclass(frozen=True)
class Problem:
    learner: Learner
    hardware: Hardware
    plan: Plan
    train_rows: Tensor  # places in the data set, as the learner takes them
    train: Groups
    train_units: Indices | None
    validation_rows: Tensor
    judges: dict[ValidationKind, ValidationSet]
    selected_on: SelectedOn  # what the judges' groups are made of
    criterion: Criterion  # the one that the user asked for
    validate_every: int
    min_group: int
    positive: int | None  # the positive class's index, where there are two
    sensitivity: float | None

    @property
    def judge(self) -> ValidationSet:
        return self.judges[self.criterion.validation]

    def on_rows(self, places: Indices) -> Self:
        """With only these of the training rows."""
        units = None if self.train_units is None else self.train_units[places]
        return replace(self, train_rows=self.train_rows[places], train=self.train.take(places), train_units=units)

    def without_attributes(self) -> Self:
        judges = {kind: replace(judge, groups=judge.groups.by_class()) for kind, judge in self.judges.items()}
        return replace(self, train=self.train.by_class(), judges=judges, selected_on="classes")

    def trained_on(self, missed: Missed) -> Self:
        """With each class's training rows parted into an inferred minority and the rest."""
        return replace(self, train=self.train.by_class(missed.train), min_group=max(self.min_group, INFERRED_MIN_GROUP))

    def judged_on(self, missed: Missed) -> Self:
        """The same for the validation rows."""
        min_group = max(self.min_group, INFERRED_MIN_GROUP)
        judges = {
            kind: replace(judge, groups=judge.groups.by_class(missed.among(judge)), min_group=min_group)
            for kind, judge in self.judges.items()
        }
        return replace(self, judges=judges, selected_on="inferred-groups")
