"""Everything that a method is given. It names no test row and holds no test label."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from unskew.engine.config import TrainConfig
from unskew.engine.hardware import Hardware
from unskew.engine.heads import HeadLearner
from unskew.engine.learner import Learner
from unskew.metrics.groups import Groups, Indices
from unskew.metrics.rules import RULES, Criterion, SelectedOn, ValidationKind
from unskew.selection.grids import Grid, Trial
from unskew.selection.inferred import InferredGroups
from unskew.selection.validation import ValidationSet

INFERRED_MIN_GROUP = 5  # a smaller inferred group is as likely to be a few wrong labels


@dataclass(frozen=True)
class TrainingData:
    """The training and validation rows, as a `Method` receives them.

    Most methods need only `targets`, `groups`, `group_sizes` and `len(data)`, which describe the training rows.
    """

    learner: Learner  # holds the inputs, and creates models for them
    frozen: bool  # whether only linear heads are trained
    grid: Grid
    rows: Tensor  # the training rows' indices in the learner's source
    train: Groups
    units: Indices | None
    validation_rows: Tensor
    validation: dict[ValidationKind, ValidationSet]
    selected_on: SelectedOn  # what the validation groups are made of
    criterion: Criterion  # the one that the user asked for
    min_group: int
    positive: int | None  # the positive class's index, if there are two classes
    sensitivity: float | None
    selects_by_margins: bool = False  # whether margins estimate the worst group's accuracy, if there are attributes
    keep_predictions: bool = False  # whether to store every epoch's validation predictions
    keep_heads: bool = False  # whether to keep every linear head, for selection by cross-validation
    prefix: str = ""  # for the names of jobs, to keep folds apart
    original: Learner | None = None  # the user's own classifier
    probe: HeadLearner | None = None  # when fine-tuning, trains heads on the features of the initial encoder
    thumbnail_features: Callable[[Hardware, Tensor], Tensor] | None = None  # encodes rows at a low resolution

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def targets(self) -> Tensor:
        """The class index of each training row."""
        return torch.from_numpy(self.train.labels)

    @property
    def groups(self) -> Tensor:
        """The group index of each training row. A group is one class with one combination of attribute values."""
        return torch.from_numpy(self.train.ids)

    @property
    def group_sizes(self) -> Tensor:
        """The number of training rows in each group."""
        return torch.from_numpy(self.train.sizes)

    @property
    def config(self) -> TrainConfig:
        return self.grid.config

    @property
    def criteria(self) -> list[Criterion]:
        """Every criterion under which a sweep keeps its best model."""
        return [Criterion(kind, rule) for kind in self.validation for rule in RULES]

    def create(self, trials: Sequence[Trial], hardware: Hardware) -> tuple[nn.Module, Optimizer]:
        """Return a new model that trains these trials side by side, and its optimiser."""
        return self.learner.create([one.pair() for one in trials], hardware, [one.feature_set for one in trials])

    def with_config(self, **changes: Any) -> Self:
        return replace(self, grid=replace(self.grid, config=replace(self.config, **changes)))

    def subset(self, indices: Indices) -> Self:
        """Keep only these of the training rows."""
        units = None if self.units is None else self.units[indices]
        return replace(self, rows=self.rows[indices], train=self.train.take(indices), units=units)

    def validated_on(self, indices: Indices) -> Self:
        """Use these of the training rows as the validation set."""
        rows = self.subset(indices)
        validation = ValidationSet(np.arange(len(rows)), rows.train, self.min_group, rows.units)
        return replace(self, validation_rows=rows.rows, validation={"as-given": validation})

    def without_attributes(self) -> Self:
        validation = {kind: replace(one, groups=one.groups.by_class()) for kind, one in self.validation.items()}
        return replace(self, train=self.train.by_class(), validation=validation, selected_on="classes")

    def with_training_groups(self, inferred: InferredGroups) -> Self:
        """Split each class's training rows into an inferred minority and the rest."""
        min_group = max(self.min_group, INFERRED_MIN_GROUP)
        return replace(self, train=self.train.by_class(inferred.train), min_group=min_group)

    def with_validation_groups(self, inferred: InferredGroups) -> Self:
        """Split each class's validation rows into an inferred minority and the rest."""
        min_group = max(self.min_group, INFERRED_MIN_GROUP)
        validation = {
            kind: replace(one, groups=one.groups.by_class(inferred.minority_of(one)), min_group=min_group)
            for kind, one in self.validation.items()
        }
        return replace(self, validation=validation, selected_on="inferred-groups")
