"""From a data set and a model to the problem that methods are given."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from unskew.commands.settings import SupervisedSettings
from unskew.commands.support.initial_model import Start, seeded
from unskew.data.cache import Pixels, decode
from unskew.data.grouping import Grouping
from unskew.engine import schedules
from unskew.engine.features import cached_features
from unskew.engine.hardware import Hardware
from unskew.engine.heads import HeadLearner
from unskew.engine.learner import Learner
from unskew.engine.loop import Plan
from unskew.engine.networks import NetworkLearner
from unskew.errors import UnskewError
from unskew.methods.grids import FINE_TUNING, FROM_SCRATCH, HEADS, TRANSFORMER_TUNING, Grid
from unskew.methods.problem import Problem
from unskew.metrics.groups import Groups
from unskew.metrics.rules import Criterion
from unskew.models.encoder import Classifier, Encoder
from unskew.selection.validation import ValidationSet

GLANCE_FACTOR, SMALLEST_GLANCE = 4, 32
NETWORK_STEPS = 8


@dataclass(frozen=True)
class Setup:
    """All that is known before any training."""

    settings: SupervisedSettings
    grouping: Grouping
    start: Start
    pixels: Pixels

    @property
    def frozen(self) -> bool:
        return self.settings.freeze or (self.start.has_weights and not self.settings.fine_tune)

    @cached_property
    def small_encoder(self) -> Encoder | None:
        """The frozen encoder for a glance, if the images are large and it takes other sizes."""
        size = self.start.encoder.image_size // GLANCE_FACTOR
        if self.frozen and size >= SMALLEST_GLANCE:
            with suppress(UnskewError):
                (encoder := self.start.encoder.at_size(size)).check_size()
                return encoder
        return None

    @property
    def grid(self) -> Grid:
        tuning = TRANSFORMER_TUNING if self.start.encoder.embedding() else FINE_TUNING
        base = HEADS if self.frozen else tuning if self.start.has_weights else FROM_SCRATCH
        return base.under(self.settings, len(self.grouping.rows("train")))


def pose(setup: Setup, hardware: Hardware, features: Tensor | None = None) -> tuple[Problem, Grid]:
    """The problem, and the grid. A frozen encoder's `features` are computed here."""
    settings, grouping, grid = setup.settings, setup.grouping, setup.grid
    dataset = grouping.dataset
    train, validation = dataset.where("train"), dataset.where("validation")
    learner = _learner(setup, hardware, features)
    train_groups, validation_groups = (_groups(grouping, split) for split in ("train", "validation"))

    def judge(places: np.ndarray) -> ValidationSet:
        return ValidationSet(
            places, validation_groups.take(places), grouping.min_group, grouping.units(validation[places])
        )

    schedule = schedules.cosine() if grid.schedule == "cosine" else schedules.constant
    problem = Problem(
        learner=learner,
        hardware=hardware,
        plan=Plan(grid.epochs, grid.batch_size, schedule, settings.seed),
        train_rows=torch.from_numpy(train),
        train=train_groups,
        train_units=grouping.units(train),
        validation_rows=torch.from_numpy(validation),
        judges={"as-given": judge(np.arange(len(validation))), "train-like": judge(grouping.train_like)},
        selected_on="attributes" if grouping.knows_attributes("validation") else "classes",
        validate_every=settings.validate_every,
        criterion=Criterion(settings.validation, settings.select),
        min_group=grouping.min_group,
        positive=None if grouping.positive is None else dataset.classes.index(grouping.positive),
        sensitivity=settings.sensitivity,
    )
    return problem, grid


def small_features(setup: Setup, hardware: Hardware) -> tuple[Tensor, Tensor]:
    """Of the training images at a glance, and of the validation images."""
    dataset, encoder = setup.grouping.dataset, setup.small_encoder
    assert encoder is not None
    train, validation = dataset.where("train"), dataset.where("validation")
    pixels = decode(dataset.images.take(np.concatenate([train, validation])), encoder.image_size)
    features = cached_features(encoder, pixels, np.arange(len(pixels)), hardware)
    return features[: len(train)], features[len(train) :]


def _groups(grouping: Grouping, split: str) -> Groups:
    """A split's groups, numbered without a look at any other rows."""
    rows = grouping.dataset.take(grouping.dataset.where(split))
    groups = Groups.of(rows.rows["label"], rows.attributes, grouping.dataset.classes)
    return groups if grouping.knows_attributes(split) else groups.by_class()


def _learner(setup: Setup, hardware: Hardware, features: Tensor | None) -> Learner:
    dataset, encoder = setup.grouping.dataset, setup.start.encoder
    if setup.frozen:
        if features is None:
            features = cached_features(encoder, setup.pixels, np.arange(len(dataset)), hardware)
        return HeadLearner(
            encoder,
            features,
            torch.from_numpy(dataset.where("train")),
            dataset.classes,
            setup.grid.batch_size,
            hardware,
        )
    with seeded(setup.settings.seed + 1):
        classifier = Classifier(encoder, dataset.classes)
    if setup.start.has_weights:  # a random head's first gradients would only damage them
        nn.init.zeros_(classifier.head.weight)
        nn.init.zeros_(classifier.head.bias)
        # Under SGD their gradient is far the largest, and soon undoes the later layers (Kumar et al. 2022).
        for weight in encoder.embedding():
            weight.requires_grad_(False)
    # Downsampling may leave a batch or two an epoch. With a given batch size, an epoch is exactly one pass.
    return NetworkLearner(classifier, setup.pixels, hardware, 1 if setup.settings.batch_size else NETWORK_STEPS)
