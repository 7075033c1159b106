"""Opening and checking the data and the model of `train` and `compare`, before any training."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from unskew.comparison.eligibility import choose_methods
from unskew.comparison.fast import at_fast_size
from unskew.comparison.setup import Setup
from unskew.data.dataset import Data
from unskew.data.grouping import Grouping, finding_groupings
from unskew.data.labels import unknown_positive
from unskew.datasets.catalog import BENCHMARKS
from unskew.datasets.opening import min_group_of, open_data
from unskew.errors import UnskewError
from unskew.experiments.runner import ReadImages
from unskew.experiments.supervised import Settings, SupervisedRun
from unskew.feedback import warn
from unskew.images.cache import SampledPixels, stream, typical_size
from unskew.methods.base import Conditions
from unskew.metrics.rules import ValidationKind
from unskew.models.initial import InitialModel, feature_model, seeded
from unskew.models.lookup import foreground_encoder
from unskew.models.own_weights import load_own
from unskew.reports.wording import count, joined
from unskew.runs.earlier_run import warn_of_seen_images, with_splits_of
from unskew.runs.initial_model import find_architecture, is_run_name, named_model

ORDER_CHECK_ROWS = 256  # validation images, from which the order of the outputs of --weights is inferred


def check_data(settings: Settings) -> Grouping:
    """Open the data, and check that it allows the methods that were asked for. This needs no model."""
    dataset = with_splits_of(settings.model, open_data(settings, folds=settings.folds))
    kind: ValidationKind = "train-like" if settings.validation == "train-like" else "as-given"
    grouping = Grouping(dataset, min_group_of(settings), settings.data_seed, kind, settings.blind)
    for one in finding_groupings(grouping).values():
        conditions = Conditions(
            len(one.dataset.classes), True, settings.sensitivity is not None, bool(settings.weights)
        )
        choose_methods(settings.asked_methods, one, conditions)
        if settings.sensitivity is not None and one.positive_is_arbitrary:
            raise unknown_positive("--sensitivity sets the recall of the positive class", one.dataset.classes)
        if settings.validation != "auto":
            one.check_validation(settings.select)
    if dataset.is_multi_label and settings.weights:
        raise UnskewError("--weights takes a single-label classifier. Evaluate a multi-label one with unskew audit.")
    return grouping


def prepare(settings: Settings, read_images: ReadImages) -> SupervisedRun:
    """Open the data and the model. Every mistake in either shows here, before any training."""
    grouping = check_data(settings)
    model = _initial_model(settings, grouping)
    model.encoder.check_size()
    if settings.weights and settings.folds:
        warn(
            "If --weights was trained on any of these rows, the cross-validated results will look better than they are."
        )
    setup = Setup(settings, grouping, model)
    if not (settings.limit or is_run_name(model.name)):  # an earlier run's model has seen the rows of its own splits
        setup = setup.with_test_folds_if_needed()
    grouping, dataset = setup.grouping, setup.grouping.dataset
    grouping.warn_of_thin_groups(settings.select)
    eligible, pixels = setup.eligible(settings.asked_methods), None
    if settings.effort == "fast" and (used := _what_fast_used(setup)):
        warn(f"This is a first answer: --effort fast uses {joined(used)}. The default effort may be more accurate.")
    if dataset.features is None:
        pixels = read_images(dataset.images, model.encoder.image_size)
        if not isinstance(pixels, SampledPixels):
            warn_of_seen_images(model.name, grouping, pixels, read_images)
    return SupervisedRun(settings, setup, eligible, pixels)


def _what_fast_used(setup: Setup) -> list[str]:
    size, rows = setup.model.encoder.image_size, setup.training_rows
    used = [f"{size} px images"] if size else []
    if setup.substitutes_rows:
        used.append(f"{len(np.unique(rows)):,} of the {len(rows):,} training rows (repeated to each group's full size)")
    return used if setup.grid.solver_pairs else [*used, count(setup.grid.config.epochs, "epoch")]


def _initial_model(settings: Settings, grouping: Grouping) -> InitialModel:
    dataset, benchmark = grouping.dataset, BENCHMARKS.get(settings.data)
    given = [name for name in ("model", "weights", "image_size", "fine_tune", "tune_last") if getattr(settings, name)]
    if settings.effort == "best":
        if not given and dataset.features is None:
            encoder = foreground_encoder(download=not settings.dry_run)
            return InitialModel(encoder.architecture.name, encoder, has_weights=True)
        flag = settings.flag(given[0]) if given else "--features"
        warn(f"With {flag}, --effort best does not encode the foreground, and is the same as the default effort.")
    if (rows := dataset.feature_rows) is not None:
        if given:
            raise UnskewError(f"{settings.flag(given[0])} is for images, and --features replaces them. Leave it out.")
        return feature_model(rows.matrix.shape[1], rows.columns)
    name = settings.model or (benchmark.model if benchmark else None)
    own_size = partial(typical_size, dataset.images.take(dataset.where("train")))
    if not (settings.weights and name):
        model = named_model(name, settings.image_size, settings.seed, own_size)
        shrinks = settings.effort == "fast" and not settings.image_size
        return replace(model, encoder=at_fast_size(model.encoder)) if shrinks else model
    if is_run_name(name):
        raise UnskewError(f"--model {name} is a run, which has its own weights. Leave --weights out.")
    architecture, _ = find_architecture(name, settings.image_size, own_size)
    path, sample = settings.weights.expanduser(), partial(_validation_sample, dataset, architecture.image_size)
    positive = None if grouping.positive_is_arbitrary else grouping.positive
    with seeded(settings.seed):
        own, encoder = load_own(architecture, path, dataset.classes, settings.weights_classes, positive, sample)
    return InitialModel(name, encoder, has_weights=True, original=own)


def _validation_sample(dataset: Data, size: int) -> tuple[Tensor, list[str]]:
    rows = np.sort(np.random.default_rng(0).permutation(dataset.where("validation"))[:ORDER_CHECK_ROWS])
    [(_, images)] = stream(dataset.images.take(rows), size, len(rows))
    return torch.from_numpy(images), dataset.rows["label"].iloc[rows].tolist()
