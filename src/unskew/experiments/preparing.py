"""Opening and checking the data and the model of `train` and `compare`, before any training."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from unskew.comparison.eligibility import choose_methods
from unskew.comparison.fast import at_fast_size
from unskew.comparison.setup import Setup
from unskew.data.grouping import Grouping, groupings_by_finding
from unskew.data.labels import unknown_positive
from unskew.datasets.catalog import BENCHMARKS
from unskew.datasets.opening import min_group_of, open_data
from unskew.engine.hardware import Hardware
from unskew.engine.inputs import ReadImages, source_of
from unskew.engine.sources import CachedImages
from unskew.engine.trainer import Trainer
from unskew.errors import UnskewError
from unskew.experiments.inferring import Call, partly_annotated, with_inferred_attributes
from unskew.experiments.runner import run_command
from unskew.experiments.supervised import Settings, SupervisedRun
from unskew.feedback import warn
from unskew.images.cache import SampledPixels, typical_size
from unskew.methods.base import Conditions
from unskew.metrics.rules import ValidationKind
from unskew.models.initial import InitialModel, feature_model, seeded
from unskew.models.lookup import foreground_encoder
from unskew.models.user_module import Function
from unskew.reports.wording import count, joined
from unskew.runs.earlier_run import warn_of_seen_images, with_splits_of
from unskew.runs.initial_model import given_model, is_run_name, model_with_weights, named_model
from unskew.runs.reading import is_object


def check_data(settings: Settings, *, has_own_model: bool = False) -> Grouping:
    """Open the data, and check that it allows the methods that were asked for. This needs no model."""
    dataset = with_splits_of(settings.model, open_data(settings, folds=settings.folds))
    kind: ValidationKind = "train-like" if settings.validation == "train-like" else "as-given"
    grouping = Grouping(dataset, min_group_of(settings), settings.data_seed, kind, settings.blind)
    for one in groupings_by_finding(grouping).values():
        conditions = Conditions(
            classes=len(one.dataset.classes),
            frozen=True,
            has_sensitivity=settings.sensitivity is not None,
            has_original=has_own_model or bool(settings.weights),
        )
        if not partly_annotated(dataset):
            choose_methods(settings.asked_methods, one, conditions)
        if settings.sensitivity is not None and one.positive_is_arbitrary:
            raise unknown_positive("--sensitivity sets the recall of the positive class", one.dataset.classes)
        if settings.validation != "auto":
            one.check_validation(settings.select)
    return grouping


def run_supervised(command: str, kind: type[Settings], options: dict[str, Any]) -> Any:
    """Run `train` or `compare`. A model in memory travels beside the settings, which must be plain values."""
    model = options.pop("model") if is_object(options["model"]) else None
    return run_command(command, partial(prepare, model_object=model), kind.parse(options))


def prepare(
    settings: Settings, read_images: ReadImages, call: Call | None = None, model_object: object = None
) -> SupervisedRun:
    """Open the data and the model, and check them before any training.

    `call` runs heavy work on a cluster's node. `model_object` is a model that the user holds in memory.
    """
    grouping = check_data(settings, has_own_model=model_object is not None)
    model = initial_model(settings, grouping, model_object)
    if model_object is not None and (model.original or model.has_seen_labels) and grouping.dataset.made_splits:
        warn(
            "The data has no split, so no row is taken to be one that the model was trained on. If some are, its "
            'results look better than they are: mark those rows as "train" in split.'
        )
    if settings.weights and settings.folds:
        warn(
            "If --weights was trained on any of these rows, the cross-validated results will look better than they are."
        )
    source, is_partly_annotated = None, bool(partly_annotated(grouping.dataset))
    if is_partly_annotated:
        source = source_of(grouping.dataset, model.encoder.architecture, read_images)
        call = call or (lambda _, function: function(Trainer(Hardware.alone(settings))))
        grouping = replace(grouping, dataset=with_inferred_attributes(grouping.dataset, model.encoder, source, call))
    setup = Setup(settings, grouping, model)
    # Test folds would leak if an earlier run's model has seen some of their rows, or if their labels helped to
    # infer an attribute.
    if not (settings.limit or is_run_name(model.name) or is_partly_annotated):
        setup = setup.with_test_folds_if_needed()
    grouping, dataset = setup.grouping, setup.grouping.dataset
    grouping.warn_of_thin_groups(settings.select)
    eligible = setup.eligible(settings.asked_methods)
    if settings.effort == "fast" and (used := _what_fast_used(setup)):
        warn(f"This is a first answer: --effort fast uses {joined(used)}. The default effort may be more accurate.")
    if source is None:
        source = source_of(dataset, model.encoder.architecture, read_images)
    if isinstance(source, CachedImages) and not isinstance(source.pixels, SampledPixels):
        warn_of_seen_images(model.name, grouping, source.pixels, read_images)
    return SupervisedRun(settings, setup, eligible, source)


def _what_fast_used(setup: Setup) -> list[str]:
    size, rows = setup.model.encoder.image_size, setup.training_rows
    used = [f"{size} px images"] if size else []
    if setup.substitutes_rows:
        used.append(f"{len(np.unique(rows)):,} of the {len(rows):,} training rows (repeated to each group's full size)")
    return used if setup.grid.solver_pairs else [*used, count(setup.grid.config.epochs, "epoch")]


def initial_model(settings: Settings, grouping: Grouping, model_object: object = None) -> InitialModel:
    """Return the model that training starts from."""
    dataset = grouping.dataset
    if model_object is None:
        model = _named_model(settings, grouping)
    else:
        model = given_model(model_object, dataset, settings.image_size)
    model.encoder.check_size()
    if settings.tunes_encoder and isinstance(model.encoder.backbone, Function):
        raise UnskewError("A function has no weights to fine-tune. Give the nn.Module itself as the model.")
    if dataset.is_multi_label and model.original:  # its last layer gives one output per finding, and not per class
        return replace(model, original=None, head=None, has_seen_labels=True)
    return model


def _named_model(settings: Settings, grouping: Grouping) -> InitialModel:
    dataset, benchmark = grouping.dataset, BENCHMARKS.get(settings.data)
    model_flags = [
        name for name in ("model", "weights", "image_size", "fine_tune", "tune_last") if getattr(settings, name)
    ]
    if settings.effort == "best":
        if not model_flags and dataset.features is None:
            encoder = foreground_encoder(download=not settings.dry_run)
            return InitialModel(encoder.architecture.name, encoder, has_weights=True)
        flag = settings.flag(model_flags[0]) if model_flags else "--features"
        warn(f"With {flag}, --effort best does not encode the foreground, and is the same as the default effort.")
    if (rows := dataset.feature_rows) is not None:
        if model_flags and dataset.is_in_memory:
            raise UnskewError(
                f"X holds feature vectors, so {model_flags[0]} needs an nn.Module as model. Leave it out."
            )
        if model_flags:
            raise UnskewError(
                f"{settings.flag(model_flags[0])} is for images, and --features replaces them. Leave it out."
            )
        return feature_model(rows.matrix.shape[1], rows.columns)
    name = settings.model or (benchmark.model if benchmark else None)
    if settings.weights and name:
        positive = None if grouping.positive_is_arbitrary else grouping.positive
        with seeded(settings.seed):
            return model_with_weights(
                name, settings, dataset, dataset.where("validation"), settings.image_size, positive
            )
    own_size = partial(typical_size, dataset.images.take(dataset.where("train")))
    model = named_model(name, settings.image_size, settings.seed, own_size)
    shrinks = settings.effort == "fast" and not settings.image_size
    return replace(model, encoder=at_fast_size(model.encoder)) if shrinks else model
