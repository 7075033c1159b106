"""Everything that a method is given. It names no test row and holds no test label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.optim import Optimizer

from unskew.data.splitting import assign_splits
from unskew.engine.config import TrainConfig
from unskew.engine.hardware import Hardware
from unskew.engine.heads import HeadLearner
from unskew.engine.learner import Learner
from unskew.errors import UnskewError
from unskew.metrics.groups import Groups, Indices
from unskew.metrics.rules import RULES, Criterion, Rule, SelectedOn, ValidationKind
from unskew.selection.grids import Grid, Trial
from unskew.selection.validation import ValidationSet

FOLDS = 3
INFERRED_MIN_GROUP = 5  # a smaller inferred group is as likely to be a few wrong labels


@dataclass(frozen=True)
class InferredGroups:
    """An attribute of each training and validation row: a simpler model's prediction, at one of `levels` of confidence.

    A value is the predicted class times `levels`, plus the level.
    """

    train: Indices
    validation: Indices
    levels: int = 1
    may_be_shortcut: bool = True  # whether that model tells enough about the label to be worth correcting for

    def groups(self, classes: Groups, values: Indices) -> tuple[Groups, Groups]:
        """Group some rows by their values, and also by whether the simpler model got them wrong."""
        subgroups = [{"inferred": str(value)} for value in range(len(classes.classes) * self.levels)]
        by_value = replace(classes, subgroups=subgroups, subgroup_ids=values)
        return by_value, classes.by_class(values // self.levels != classes.labels)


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
    units: Indices  # equal for rows that share a patient or an image
    validation_rows: Tensor
    validation: dict[ValidationKind, ValidationSet]
    selected_on: SelectedOn  # what the validation groups are made of
    criterion: Criterion  # the one that the user asked for
    min_group: int
    positive: int | None  # the positive class's index, if there are two classes
    sensitivity: float | None
    cross_validates: bool = False  # whether the training rows take turns as the validation set
    rules: tuple[Rule, ...] = RULES  # under which a sweep keeps its best models
    is_baseline: bool = False  # whether "auto" tunes as an ordinary practitioner would, by the plain likelihood
    only_trials: frozenset[int] | None = None  # the numbers of the trials to train, if not all
    keep_heads: bool = False  # whether to keep every linear head, for selection by cross-validation
    prefix: str = ""  # for the names of jobs, to keep folds apart
    original: Learner | None = None  # the user's own classifier
    probe: HeadLearner | None = None  # when fine-tuning, trains heads on the features of the initial encoder
    early_features: Tensor | None = None  # of every row of the source, if a method must infer groups
    has_early_layers: bool = True  # if not, `early_features` are the final ones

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
        return [Criterion(kind, rule) for kind in self.validation for rule in self.rules]

    def create(self, trials: Sequence[Trial], hardware: Hardware) -> tuple[nn.Module, Optimizer]:
        """Return a new model that trains these trials side by side, and its optimiser."""
        return self.learner.create([one.pair() for one in trials], hardware, [one.feature_set for one in trials])

    def with_config(self, **changes: Any) -> Self:
        return replace(self, grid=replace(self.grid, config=replace(self.config, **changes)))

    def subset(self, indices: Indices) -> Self:
        """Keep only these of the training rows."""
        return replace(self, rows=self.rows[indices], train=self.train.take(indices), units=self.units[indices])

    def validation_folds(self) -> Indices:
        """Return each training row's fold. The folds keep units whole, and are stratified by the groups given here."""
        is_class = self.train.labels[:, None] == np.arange(len(self.train.classes))
        folds = assign_splits(self.units, self.train.ids, [1] * FOLDS, self.config.seed, is_class)
        if folds.min() == folds.max():
            raise UnskewError("The training rows are all of one unit, so none can validate a model. Add other units.")
        return folds

    def hold_out(self, share: float) -> NDArray[np.bool_]:
        """Return a mask of about this share of each class's training rows, with every unit on one side."""
        return assign_splits(self.units, self.train.labels, [1 - share, share], self.config.seed) == 1

    def validated_on(self, indices: Indices) -> Self:
        """Use these of the training rows as the validation set."""
        rows = self.subset(indices)
        validation = ValidationSet(np.arange(len(rows)), rows.train, self.min_group, rows.units)
        return replace(self, validation_rows=rows.rows, validation={"as-given": validation}, cross_validates=False)

    def without_attributes(self) -> Self:
        validation = {kind: replace(one, groups=one.groups.by_class()) for kind, one in self.validation.items()}
        return replace(self, train=self.train.by_class(), validation=validation, selected_on="classes")

    def with_training_groups(self, inferred: InferredGroups, *, by_value: bool) -> Self:
        """Group the training rows by the inferred attribute, or split each class into a minority and the rest."""
        by_values, by_minority = inferred.groups(self.train, inferred.train)
        min_group = max(self.min_group, INFERRED_MIN_GROUP)
        train = by_values if by_value else by_minority
        # Inferred groups miss part of the shortcut, so held-out rows would favour the features that still show it.
        return replace(self, train=train, min_group=min_group, grid=self.grid.without_background())

    def with_validation_groups(self, inferred: InferredGroups) -> Self:
        """Split each class's validation rows into an inferred minority and the rest."""
        min_group, validation = max(self.min_group, INFERRED_MIN_GROUP), {}
        for kind, rows in self.validation.items():
            by_values, by_minority = inferred.groups(rows.groups, inferred.validation[rows.rows])
            validation[kind] = replace(rows, groups=by_minority, prior_groups=by_values, min_group=min_group)
        return replace(self, validation=validation, selected_on="inferred-groups")
