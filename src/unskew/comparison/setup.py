"""From a data set and a starting model to the `TrainingData` that methods receive."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import nn

from unskew.comparison.eligibility import EligibleMethods, choose_methods
from unskew.data.grouping import Grouping
from unskew.engine.features import extract_features
from unskew.engine.hardware import Hardware
from unskew.engine.heads import HeadLearner
from unskew.engine.learner import Learner
from unskew.engine.networks import NetworkLearner
from unskew.engine.sources import Source
from unskew.errors import UnskewError
from unskew.methods.base import Conditions
from unskew.metrics.groups import Groups, Indices
from unskew.metrics.rules import VALIDATION_KINDS, Criterion, ValidationKind
from unskew.models.encoder import Classifier, Encoder
from unskew.models.initial import InitialModel, seeded
from unskew.models.user_module import ModuleEncoder
from unskew.selection import grids
from unskew.selection.data import TrainingData
from unskew.selection.settings import FitSettings
from unskew.selection.validation import ValidationSet

THUMBNAIL_FACTOR, MIN_THUMBNAIL_SIZE = 4, 32
MIN_NETWORK_STEPS = 8  # per epoch; downsampling may otherwise leave only one or two


@dataclass(frozen=True)
class Setup:
    """Everything that is known before any input is read."""

    settings: FitSettings
    grouping: Grouping
    model: InitialModel

    @property
    def frozen(self) -> bool:
        return self.settings.freeze or (self.model.has_weights and not self.settings.fine_tune)

    @property
    def needs_float32(self) -> bool:
        """Whether bf16 is ruled out, because cached features must give the recall that the saved model will have."""
        return self.frozen and self.settings.sensitivity is not None

    @cached_property
    def thumbnail_encoder(self) -> Encoder | None:
        """The frozen encoder at a low resolution, for `glance`, if the images are large and it accepts that size."""
        size = self.model.encoder.image_size // THUMBNAIL_FACTOR
        if self.frozen and size >= MIN_THUMBNAIL_SIZE:
            with suppress(UnskewError):
                (encoder := self.model.encoder.at_size(size)).check_size()
                return encoder
        return None

    @cached_property
    def grid(self) -> grids.Grid:
        if self.frozen:
            grid = grids.CROSS_VALIDATED_HEADS if self.settings.folds else grids.HEADS
        elif isinstance(self.model.encoder, ModuleEncoder):
            grid = grids.USER_MODULE
        elif self.model.has_weights:
            grid = grids.TRANSFORMER_TUNING if self.model.encoder.embedding() else grids.FINE_TUNING
        else:
            grid = grids.FROM_SCRATCH
        return grid.with_settings(self.settings, len(self.grouping.rows("train")))

    def eligible(self, asked: Sequence[str]) -> EligibleMethods:
        conditions = Conditions(
            classes=len(self.grouping.dataset.classes),
            frozen=self.frozen,
            has_sensitivity=self.settings.sensitivity is not None,
            has_original=self.model.original is not None,
            has_folds=bool(self.settings.folds),
            multi_label=self.grouping.findings > 0,
        )
        return choose_methods(asked, self.grouping, conditions, has_thumbnails=self.thumbnail_encoder is not None)

    def training_data(
        self,
        source: Source,
        hardware: Hardware,
        learner: Learner | None = None,
        *,
        kinds: Sequence[ValidationKind] = VALIDATION_KINDS,
        keep_predictions: bool = False,
    ) -> TrainingData:
        """Return what the methods receive. A frozen encoder's features are computed here, unless `learner` has them."""
        settings, grouping, dataset = self.settings, self.grouping, self.grouping.dataset
        train, validation = dataset.where("train"), dataset.where(grouping.source_of("validation"))
        validation_groups, thumbnails = self._groups("validation"), self.thumbnail_encoder

        def validation_set(rows: Indices) -> ValidationSet:
            return ValidationSet(
                rows, validation_groups.take(rows), grouping.min_group, grouping.units(validation[rows])
            )

        return TrainingData(
            learner=learner or self.learner(source, hardware),
            frozen=self.frozen,
            grid=self.grid,
            rows=torch.from_numpy(train),
            train=self._groups("train"),
            units=grouping.units(train),
            validation_rows=torch.from_numpy(validation),
            validation={
                kind: validation_set(grouping.train_like if kind == "train-like" else np.arange(len(validation)))
                for kind in (kinds[:1] if settings.folds else kinds)
            },
            selected_on="attributes" if grouping.knows_attributes("validation") else "classes",
            criterion=Criterion(settings.validation, settings.select),
            min_group=grouping.min_group,
            positive=None if grouping.positive is None else dataset.classes.index(grouping.positive),
            sensitivity=settings.sensitivity,
            keep_predictions=keep_predictions,
            original=None if self.model.original is None else NetworkLearner(self.model.original, source),
            thumbnail_features=thumbnails and partial(extract_features, thumbnails, source, hardware),
        )

    def _groups(self, split: str) -> Groups:
        """Return a split's groups, numbered without a look at any other split."""
        dataset = self.grouping.dataset
        rows = dataset.where(self.grouping.source_of(split))
        groups = Groups.of(dataset.rows["label"].iloc[rows], dataset.attributes.iloc[rows], dataset.classes)
        return groups if self.grouping.knows_attributes(split) else groups.by_class()

    def learner(self, source: Source, hardware: Hardware, features: Source | None = None) -> Learner:
        """Return the learner. For multi-label data, a head has two outputs and a network has two per finding."""
        dataset, encoder, original = self.grouping.dataset, self.model.encoder, self.model.original
        classes = dataset.classes
        if dataset.is_multi_label:
            classes = ["first", "second"] * (1 if self.frozen else len(classes))
        if self.frozen:
            if features is None:
                features = source if encoder.architecture.features else extract_features(encoder, source, hardware)
            train = torch.from_numpy(dataset.where("train"))
            return HeadLearner(encoder, features, train, classes, self.grid.config.batch_size, hardware)
        with seeded(self.settings.seed + 1):
            classifier = Classifier(encoder, classes)
        if isinstance(encoder, ModuleEncoder):
            classifier.head = copy.deepcopy(original.head) if original else classifier.head
        elif self.model.has_weights:
            # The first gradients through a random head would only damage pretrained weights.
            nn.init.zeros_(classifier.head.weight)
            nn.init.zeros_(classifier.head.bias)
            # Under SGD, the embedding's gradient is by far the largest, and ruins the later layers (Kumar et al. 2022).
            for weight in encoder.embedding():
                weight.requires_grad_(False)
        return NetworkLearner(classifier, source, 1 if self.settings.batch_size else MIN_NETWORK_STEPS)
