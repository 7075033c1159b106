"""From a data set and a starting model to the `TrainingData` that methods receive."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor, nn

from unskew.comparison.eligibility import EligibleMethods, choose_methods
from unskew.comparison.fast import substitute_rows
from unskew.data.grouping import Grouping
from unskew.engine.features import extract_features
from unskew.engine.frozen_blocks import FrozenTokens
from unskew.engine.hardware import Hardware
from unskew.engine.heads import HeadLearner
from unskew.engine.learner import Learner
from unskew.engine.networks import NetworkLearner
from unskew.engine.sources import Source
from unskew.engine.trainer import Trainer
from unskew.errors import UnskewError
from unskew.methods.base import Attributes, Conditions, Method
from unskew.metrics.groups import Groups, Indices
from unskew.metrics.rules import VALIDATION_KINDS, Criterion, ValidationKind
from unskew.models.architecture import USUAL_SIZE
from unskew.models.blocks import batch_norms, freeze_all_but_last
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

    @property
    def pretrained(self) -> bool:
        """Whether the encoder is known to have trained weights. A user's module may or may not."""
        return self.model.has_weights and not isinstance(self.model.encoder, ModuleEncoder)

    @property
    def frozen(self) -> bool:
        return self.settings.freeze or (self.model.has_weights and not self.settings.tunes_encoder)

    @property
    def needs_float32(self) -> bool:
        """Whether bf16 is ruled out, because cached features must give the recall that the saved model will have."""
        return self.frozen and self.settings.sensitivity is not None

    @cached_property
    def thumbnail_encoder(self) -> Encoder | None:
        """The initial encoder at a low resolution, for `glance`, if the images are large and it accepts that size."""
        whole = self.model.encoder.for_whole_images()
        if (self.frozen or self.pretrained) and (size := whole.image_size // THUMBNAIL_FACTOR) >= MIN_THUMBNAIL_SIZE:
            if self.settings.effort == "fast":  # it has made the images smaller, but the thumbnails cost little
                size = max(size, USUAL_SIZE // THUMBNAIL_FACTOR)
            with suppress(UnskewError):
                (encoder := whole.at_size(size)).check_size()
                return encoder
        return None

    @cached_property
    def grid(self) -> grids.Grid:
        settings, encoder = self.settings, self.model.encoder
        if self.frozen:
            grid = grids.CROSS_VALIDATED_HEADS if settings.folds else grids.HEADS
            grid = replace(grid, shared={grids.FOREGROUND: (0, 1)} if encoder.feature_sets else {})
        else:
            grid = self._network_grid()
            if self.pretrained and settings.initial_head == "probe":
                grid = replace(grid, probe_pairs=grids.HEADS.pairs)
        return grid.with_settings(settings, len(self.grouping.rows("train")))

    def _network_grid(self) -> grids.Grid:
        settings, encoder = self.settings, self.model.encoder
        if isinstance(encoder, ModuleEncoder):
            return grids.ADAMW_USER_MODULE if settings.optimizer == "adamw" else grids.USER_MODULE
        # Rates and decays that come without an optimiser are SGD's, and would ruin a network under AdamW.
        adamw = settings.optimizer == "adamw" if settings.optimizer else not settings.gives_rates
        if self.pretrained and encoder.embedding():
            return grids.ADAMW_TRANSFORMER_TUNING if adamw else grids.TRANSFORMER_TUNING
        if self.pretrained:
            return grids.ADAMW_FINE_TUNING if adamw else grids.FINE_TUNING
        if adamw:
            return grids.ADAMW_SMALL_CNN if encoder.architecture.kind == "small-cnn" else grids.ADAMW_FROM_SCRATCH
        return grids.FROM_SCRATCH

    @cached_property
    def training_rows(self) -> Indices:
        """The data set's row for each training row. Under `--effort fast`, some take the place of others."""
        settings, grouping = self.settings, self.grouping
        rows, has_images = grouping.dataset.where("train"), not self.model.encoder.architecture.features
        # Without attributes, a sample of a class would lose most of its minority. Folds must test every row.
        can_substitute = grouping.knows_attributes("train") and not (settings.folds or self._is_multi_label)
        if settings.effort == "fast" and self.frozen and has_images and can_substitute:
            return rows[substitute_rows(self._groups("train"))]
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
        """Whether heads are trained on the initial encoder: as the models, as a probe, or to check `glance`."""
        return self.frozen or bool(self.grid.probe_pairs) or self.needs_thumbnails(methods)

    def needs_thumbnails(self, methods: Sequence[Method]) -> bool:
        return any(method.needs is Attributes.NONE for method in methods) and self.thumbnail_encoder is not None

    def eligible(self, asked: Sequence[str]) -> EligibleMethods:
        conditions = Conditions(
            classes=len(self.grouping.dataset.classes),
            frozen=self.frozen,
            has_sensitivity=self.settings.sensitivity is not None,
            has_original=self.model.original is not None,
            has_folds=bool(self.settings.folds),
            multi_label=self.grouping.findings > 0,
        )
        eligible = choose_methods(asked, self.grouping, conditions, has_thumbnails=self.thumbnail_encoder is not None)
        if self.settings.effort != "fast" or not self.grouping.knows_attributes("train"):
            return eligible
        without = [method.name for method in eligible.methods if method.needs is Attributes.NONE]
        if asked and without and self.substitutes_rows:
            raise UnskewError(
                f"{without[0]} must not see the attributes, and --effort fast samples the training rows by them. "
                "Add --blind, or leave --effort out."
            )
        skipped = {} if asked else dict.fromkeys(without, "--effort fast runs only the methods that use the attributes")
        return EligibleMethods([one for one in eligible.methods if one.name not in skipped], eligible.skipped | skipped)

    def training_data(
        self,
        source: Source,
        hardware: Hardware,
        learner: Learner | None = None,
        probe: HeadLearner | None = None,
        *,
        kinds: Sequence[ValidationKind] = VALIDATION_KINDS,
        keep_predictions: bool = False,
    ) -> TrainingData:
        """Return what the methods receive. A frozen encoder's features are computed here, unless `learner` has them."""
        settings, grouping, dataset = self.settings, self.grouping, self.grouping.dataset
        train, validation = self.training_rows, dataset.where(grouping.source_of("validation"))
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
            selects_by_margins=settings.effort == "best",
            keep_predictions=keep_predictions,
            original=None if self.model.original is None else NetworkLearner(self.model.original, source),
            probe=probe,
            thumbnail_features=thumbnails and partial(extract_features, thumbnails, source),
        )

    def _groups(self, split: str) -> Groups:
        """Return a split's groups, numbered without a look at any other split."""
        dataset = self.grouping.dataset
        rows = dataset.where(self.grouping.source_of(split))
        groups = Groups.of(dataset.rows["label"].iloc[rows], dataset.attributes.iloc[rows], dataset.classes)
        return groups if self.grouping.knows_attributes(split) else groups.by_class()

    def learner(self, source: Source, hardware: Hardware, features: Source | None = None) -> Learner:
        if self.frozen:
            return self._heads(source, hardware, features)
        settings, config = self.settings, self.grid.config
        if settings.augment != "none" and not _are_square_pixels(source[torch.arange(1)]):
            raise UnskewError("--augment needs image files or square uint8 RGB images. Augment other inputs yourself.")
        with seeded(settings.seed + 1):
            classifier = Classifier(copy.deepcopy(self.model.encoder), self._outputs)
        encoder = classifier.encoder
        if isinstance(encoder, ModuleEncoder):
            classifier.head = copy.deepcopy(self.model.head or classifier.head)
        elif self.model.has_weights:
            # The first gradients through a random head would only damage pretrained weights.
            nn.init.zeros_(classifier.head.weight)
            nn.init.zeros_(classifier.head.bias)
            # Under SGD, the embedding's gradient is by far the largest, and ruins the later layers (Kumar et al. 2022).
            for weight in encoder.embedding():
                weight.requires_grad_(False)
        tokens = None
        if settings.tune_last:
            freeze_all_but_last(encoder, settings.tune_last)
            if settings.augment == "none":
                tokens = FrozenTokens.if_possible(
                    self.model.encoder, source, self._rows_without_test, settings.tune_last
                )
        for layer in batch_norms(encoder) if settings.freeze_batch_norm else ():
            layer.requires_grad_(False)
        min_steps = 1 if settings.batch_size else MIN_NETWORK_STEPS
        return NetworkLearner(
            classifier, source, min_steps, optimizer=config.optimizer, layer_decay=config.layer_decay, tokens=tokens
        )

    def probe(self, source: Source, trainer: Trainer, methods: Sequence[Method]) -> HeadLearner | None:
        """When fine-tuning, return a learner of heads on the initial encoder's features, if anything needs one."""
        if self.frozen or not self.needs_features(methods):
            return None
        features = trainer.call("Encoding images", lambda job: self._features(source, job.hardware))
        return self._heads(source, trainer.hardware, features)

    def _features(self, source: Source, hardware: Hardware) -> Source:
        """Return the initial encoder's features, with zeros for the rows that nothing needs."""
        encoder, rows = self.model.encoder, self.encoded_rows
        if encoder.architecture.features:
            return source
        found = extract_features(encoder, source, hardware, rows)
        if len(rows) == len(source):
            return found
        return found.new_zeros(len(source), found.shape[1]).index_copy_(0, rows, found)

    @property
    def _is_multi_label(self) -> bool:
        return self.grouping.dataset.is_multi_label or self.grouping.findings > 0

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

    def _heads(self, source: Source, hardware: Hardware, features: Source | None) -> HeadLearner:
        encoder, train = self.model.encoder, torch.from_numpy(self.training_rows)
        features = self._features(source, hardware) if features is None else features
        batch_size = (self.grid if self.frozen else grids.HEADS).config.batch_size
        return HeadLearner(encoder, features, train, self._outputs, batch_size, hardware)


def _are_square_pixels(images: Tensor) -> bool:
    return images.dtype == torch.uint8 and images.shape[1:] == (3, images.shape[-1], images.shape[-1])
