"""From a data set and a starting model to the `TrainingData` that methods receive."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from unskew.comparison.eligibility import EligibleMethods, choose_methods
from unskew.comparison.fast import substitute_rows
from unskew.comparison.network import is_pretrained, network_grid, network_learner
from unskew.data.dataset import ONLY_LABEL
from unskew.data.folds import Fold, with_folds
from unskew.data.grouping import Grouping, groupings_by_finding
from unskew.data.multi_label import with_usable_findings
from unskew.data.splitting import HELD_OUT, split_rows
from unskew.engine.features import extract_features
from unskew.engine.hardware import Hardware
from unskew.engine.heads import HeadLearner
from unskew.engine.networks import NetworkLearner
from unskew.engine.sources import Source
from unskew.engine.trainer import Trainer
from unskew.errors import UnskewError
from unskew.feedback import note
from unskew.methods.base import Attributes, Conditions, Method
from unskew.metrics.groups import Groups, Indices
from unskew.metrics.rules import Criterion, ValidationKind
from unskew.models.initial import InitialModel
from unskew.selection import grids
from unskew.selection.data import TrainingData
from unskew.selection.settings import FitSettings
from unskew.selection.validation import ValidationSet

ENOUGH_VALIDATION_UNITS = 50  # in every group of a validation set that can judge them all
ENOUGH_TEST_UNITS = 30  # in every group of a test split; with fewer, an accuracy of 80% is uncertain by over 14 points
TEST_FOLDS, MAX_FOLDED_ROWS = 5, 20_000

Problems = dict[str, TrainingData]  # by finding, or under ONLY_LABEL for a single label


@dataclass(frozen=True)
class Inputs:
    """What the folds and labels of a comparison share."""

    source: Source
    network: NetworkLearner | None  # None if the encoder is frozen
    features: Tensor | None  # the initial encoder's, followed by those of its early layers if a method needs them


@dataclass(frozen=True)
class Setup:
    """Everything that is known before any input is read."""

    settings: FitSettings
    grouping: Grouping
    model: InitialModel

    def __post_init__(self) -> None:
        settings, for_networks = self.settings, ("optimizer", "augment", "freeze_batch_norm")
        given = [name for name in for_networks if getattr(settings, name) != FitSettings.model_fields[name].default]
        if given and self.frozen:
            raise UnskewError(
                f"{settings.flag(given[0])} is for training a network, and this run trains only linear heads on frozen "
                "features. Add --fine-tune, or leave it out."
            )
        if (settings.tune_last or settings.freeze_batch_norm) and not self.model.has_weights:
            flag = "--tune-last" if settings.tune_last else "--freeze-batch-norm"
            raise UnskewError(f"{flag} would freeze random weights, because {self.model.name} has no pretrained ones.")
        if not self.cross_validates:
            for grouping in self.groupings.values():
                grouping.check_validation(settings.select)

    def with_test_folds_if_needed(self) -> "Setup":
        """Test on every row instead, if unskew has made the splits and some group has too few test units."""
        dataset = self.grouping.dataset
        is_given = dataset.has_own_test or dataset.has_own_validation or dataset.test_folds is not None
        if is_given or not self.cross_validates or self.settings.effort == "fast" or len(dataset) > MAX_FOLDED_ROWS:
            return self
        test_units = [_units(grouping, "test")[grouping.groups.sizes > 0] for grouping in self.groupings.values()]
        if np.concatenate(test_units).min() >= ENOUGH_TEST_UNITS:
            return self
        with suppress(UnskewError):  # a class or a finding has too few units to be in every fold
            unsplit = replace(dataset, rows=dataset.rows.assign(split=""))
            folded = with_folds(unsplit, TEST_FOLDS, self.grouping.data_seed)
            folded = with_usable_findings(folded, named=True) if folded.is_multi_label else folded
            note(f"One test split would be too small to judge every group, so {TEST_FOLDS} folds test on every row.")
            return replace(self, grouping=replace(self.grouping, dataset=folded))
        return self

    @property
    def frozen(self) -> bool:
        return self.settings.freeze or (self.model.has_weights and not self.settings.tunes_encoder)

    @property
    def trains_heads(self) -> bool:
        """Whether linear heads are trained on the initial encoder, as the model or as the start of fine-tuning."""
        return self.frozen or (is_pretrained(self.model) and self.settings.initial_head == "probe")

    @cached_property
    def without_fine_tuning(self) -> "Setup | None":
        """The frozen run whose heads `--select auto` keeps, unless fine-tuning beats them. Findings share a network."""
        settings, is_one_label = self.settings, ONLY_LABEL in self.groupings
        if self.frozen or not (self.trains_heads and is_one_label) or settings.select != "auto" or settings.sensitivity:
            return None
        kept = {"seed", "folds", "blind", "validation", "margin_scale", "adjustment", "tau"}
        return replace(self, settings=FitSettings(**settings.model_dump(include=kept), freeze=True))

    @property
    def needs_float32(self) -> bool:
        """Whether bf16 is ruled out, because cached features must give the recall that the saved model will have."""
        return self.frozen and self.settings.sensitivity is not None

    @cached_property
    def groupings(self) -> dict[str, Grouping]:
        return groupings_by_finding(self.grouping)

    @property
    def has_seen_labels(self) -> bool:
        """Whether the encoder is frozen, and has learned the training rows' labels."""
        return self.frozen and (self.model.original is not None or self.model.has_seen_labels)

    @cached_property
    def cross_validates(self) -> bool:
        """Whether the training and validation rows take turns to validate, and the heads are refitted on them all."""
        grouping = self.grouping
        if not self.frozen or grouping.dataset.test_folds is not None:
            return self.frozen
        # No training row is held out from an encoder that has learned its label.
        if self.settings.validation != "auto" or self.has_seen_labels:
            return False
        if grouping.knows_attributes("validation") and not grouping.knows_attributes("train"):
            return False
        is_users = grouping.dataset.has_own_validation and grouping.knows_attributes("validation")
        return not (is_users and all(map(_can_judge, self.groupings.values())))

    @cached_property
    def plan(self) -> list[Fold]:
        """The rows of each selection: one without each test fold, and last the one that gives the saved model."""
        dataset, none = self.grouping.dataset, np.empty(0, dtype=np.intp)
        train, validation = self.training_rows, dataset.where("validation")
        if (folds := dataset.test_folds) is None:
            pooled = np.concatenate([train, validation])
            return [Fold(pooled, pooled, none) if self.cross_validates else Fold(train, validation, none)]
        plan = []
        for fold in [*range(folds.max() + 1), None]:
            rows, test = train[folds != fold], train[folds == fold]
            if self.frozen:
                plan.append(Fold(rows, rows, test))
            else:  # a network is too slow to be fitted for inner folds too
                is_held_out = split_rows(dataset, rows, [1 - HELD_OUT, HELD_OUT], self.settings.seed) == 1
                plan.append(Fold(rows[~is_held_out], rows[is_held_out], test))
        return plan

    @cached_property
    def grid(self) -> grids.Grid:
        if not self.frozen:
            return network_grid(self.settings, self.model).with_settings(self.settings, len(self.training_rows))
        grid = grids.CROSS_VALIDATED_HEADS if self.cross_validates else grids.HEADS
        if self.model.encoder.feature_sets:
            grid = replace(grid, common_hyperparameters={grids.FOREGROUND: (grids.WHOLE_IMAGE, grids.FOREGROUND_ONLY)})
        return grid.with_settings(self.settings, len(self.plan[-1].train))

    @cached_property
    def training_rows(self) -> Indices:
        """The data set's row for each training row. Under `--effort fast`, some take the place of others."""
        settings, grouping = self.settings, self.grouping
        rows, has_images = grouping.dataset.where("train"), not self.model.encoder.architecture.takes_vectors
        # Without attributes, a sample of a class would lose most of its minority. Folds must test every row.
        can_substitute = grouping.knows_attributes("train") and grouping.dataset.test_folds is None
        if settings.effort == "fast" and self.frozen and has_images and can_substitute and ONLY_LABEL in self.groupings:
            return rows[substitute_rows(_groups(grouping, rows, "train"))]
        return rows

    @cached_property
    def encoded_rows(self) -> Tensor:
        """The rows whose features the initial encoder must compute, if it is used for linear heads."""
        dataset = self.grouping.dataset
        if not self.frozen:
            return self._rows_without_test
        unused = np.setdiff1d(dataset.where("train"), self.training_rows)
        return torch.from_numpy(np.setdiff1d(np.arange(len(dataset)), unused))

    @property
    def substitutes_rows(self) -> bool:
        return self.frozen and len(self.encoded_rows) < len(self.grouping.dataset)

    def needs_features(self, methods: Sequence[Method]) -> bool:
        """Whether the initial encoder's features are used: for the heads, for a probe, or to infer groups."""
        return self.trains_heads or infers_groups(methods)

    def eligible(self, asked: Sequence[str]) -> EligibleMethods:
        grouping = next(iter(self.groupings.values()))
        conditions = Conditions(
            classes=len(grouping.dataset.classes),
            frozen=self.frozen,
            has_sensitivity=self.settings.sensitivity is not None,
            has_original=self.model.original is not None,
            has_folds=grouping.dataset.test_folds is not None,
            multi_label=grouping.findings > 0,
            has_seen_labels=self.has_seen_labels,
        )
        eligible = choose_methods(asked, grouping, conditions)
        if self.substitutes_rows and infers_groups(eligible.methods):
            name = next(method.name for method in eligible.methods if method.needs is Attributes.NONE)
            raise UnskewError(
                f"{name} must not see the attributes, and --effort fast samples the training rows by them. "
                "Add --blind, or leave --effort out."
            )
        return eligible

    def inputs(self, source: Source, trainer: Trainer, methods: Sequence[Method]) -> Inputs:
        """Encode the rows once, if anything needs their features."""
        features = None
        if self.model.encoder.architecture.takes_vectors:
            features = torch.as_tensor(source)
        elif self.needs_features(methods):
            early = infers_groups(methods)
            features = trainer.call("Encoding images", lambda worker: self._features(source, worker.hardware, early))
        return Inputs(source, None if self.frozen else self.network(source), features)

    def problems(self, fold: Fold, inputs: Inputs, hardware: Hardware, prefix: str = "") -> Problems:
        """Return what the methods receive for each label. It holds no test label."""
        settings, features, width = self.settings, inputs.features, self.model.encoder.width
        heads = self._heads(features, fold.train, hardware) if features is not None and self.trains_heads else None
        early = features[:, width:] if features is not None and features.shape[1] > width else features
        learner = inputs.network or heads
        assert learner is not None
        clusters, problems = self.grouping.dataset.clusters(), {}
        # Under cross-validation, training rows validate. So that split says whether their attributes are known.
        validating_split = "train" if self.cross_validates else "validation"
        for number, (finding, grouping) in enumerate(self.groupings.items(), start=1):
            dataset = grouping.dataset
            train, validation = (rows[grouping.is_labelled[rows]] for rows in (fold.train, fold.validation))
            groups = _groups(grouping, validation, validating_split)
            kinds: dict[ValidationKind, Indices] = {"as-given": np.arange(len(validation))}
            if not self.cross_validates and dataset.test_folds is None:
                kinds["train-like"] = grouping.train_like
            problems[finding] = TrainingData(
                learner=learner,
                frozen=self.frozen,
                grid=self.grid,
                rows=torch.from_numpy(train),
                train=_groups(grouping, train, "train"),
                units=clusters[train],
                validation_rows=torch.from_numpy(validation),
                validation={
                    kind: ValidationSet(rows, groups.take(rows), grouping.min_group, clusters[validation[rows]])
                    for kind, rows in kinds.items()
                },
                selected_on="attributes" if grouping.knows_attributes(validating_split) else "classes",
                criterion=Criterion(grouping.validation, settings.select),
                min_group=grouping.min_group,
                positive=None if grouping.positive is None else dataset.classes.index(grouping.positive),
                sensitivity=settings.sensitivity,
                cross_validates=self.cross_validates,
                prefix=prefix + (f"finding {number}, " if finding and self.frozen else ""),
                original=NetworkLearner(self.model.original, inputs.source) if self.model.original else None,
                probe=None if self.frozen else heads,
                early_features=early,
                has_early_layers=early is not features,
            )
        return problems

    def network(self, source: Source) -> NetworkLearner:
        return network_learner(
            self.settings, self.model, self.grid.config, self._outputs, source, self._rows_without_test
        )

    def _heads(self, features: Tensor, train_rows: Indices, hardware: Hardware) -> HeadLearner:
        encoder = self.model.encoder
        batch_size = (self.grid if self.frozen else grids.HEADS).config.batch_size
        features = features[:, : encoder.width].contiguous()
        return HeadLearner(encoder, features, torch.from_numpy(train_rows), self._outputs, batch_size, hardware)

    def _features(self, source: Source, hardware: Hardware, early: bool) -> Tensor:
        """Return the initial encoder's features, with zeros for the rows that nothing needs."""
        rows = self.encoded_rows
        features = extract_features(self.model.encoder, source, hardware, rows, early=early)
        if len(rows) == len(source):
            return features
        return features.new_zeros(len(source), features.shape[1]).index_copy_(0, rows, features)

    @property
    def _rows_without_test(self) -> Tensor:
        dataset = self.grouping.dataset
        return torch.from_numpy(np.setdiff1d(np.arange(len(dataset)), dataset.where("test")))

    @property
    def _outputs(self) -> list[str]:
        """The names of a model's outputs. For multi-label data, a head has two and a network has two per finding."""
        dataset = self.grouping.dataset
        if dataset.is_multi_label:
            return ["first", "second"] * (1 if self.frozen else len(dataset.classes))
        return dataset.classes


def infers_groups(methods: Sequence[Method]) -> bool:
    return any(method.needs is Attributes.NONE for method in methods)


def _groups(grouping: Grouping, rows: Indices, split: str) -> Groups:
    """Return the groups of rows that play this split's role, numbered without a look at any other row."""
    dataset = grouping.dataset
    groups = Groups.of(dataset.rows["label"].iloc[rows], dataset.attributes.iloc[rows], dataset.classes)
    return groups if grouping.knows_attributes(split) else groups.by_class()


def _units(grouping: Grouping, split: str) -> Indices:
    """Return the number of a split's units in each group."""
    rows = grouping.dataset.where(split)
    groups, _ = np.unique([grouping.groups.ids[rows], grouping.dataset.clusters()[rows]], axis=1)
    return np.bincount(groups, minlength=grouping.groups.count)


def _can_judge(grouping: Grouping) -> bool:
    """Return whether the validation set has enough units of every group, or is a large enough site of its own."""
    train, validation = (grouping.groups.take(grouping.dataset.where(split)) for split in ("train", "validation"))
    is_other_site = not np.isin(validation.subgroup_ids, train.subgroup_ids).any()
    is_needed = (validation.sizes if is_other_site else validation.sizes + train.sizes) > 0
    return bool((_units(grouping, "validation")[is_needed] >= ENOUGH_VALIDATION_UNITS).all())
