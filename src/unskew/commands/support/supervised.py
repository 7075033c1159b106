"""The run behind `train` and `compare`. Training one method is a comparison with one method in it."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unskew.commands.settings import CompareSettings, TrainSettings
from unskew.commands.support import artifacts
from unskew.commands.support.dry_run import Costs, sweep_costs
from unskew.commands.support.earlier_run import seen_images, warn_of_seen_images, with_splits_of
from unskew.commands.support.provenance import summarise
from unskew.commands.support.runner import ReadImages
from unskew.commands.support.workspace import Workspace
from unskew.comparison.cross_validation import cross_validate
from unskew.comparison.eligibility import EligibleMethods, choose_methods
from unskew.comparison.methods import MethodComparison, compare_methods
from unskew.comparison.scoring import (
    balanced_diagnosis,
    compact,
    cross_validation_result,
    score_on_test,
    validation_result,
)
from unskew.comparison.setup import Setup
from unskew.data.cache import Pixels, stream, typical_size
from unskew.data.dataset import Dataset
from unskew.data.grouping import Grouping
from unskew.data.sample import SampledPixels
from unskew.data.sites import external_site
from unskew.datasets.catalog import BENCHMARKS
from unskew.datasets.opening import min_group_of, open_data
from unskew.engine.hardware import Hardware
from unskew.engine.sources import CachedImages, Source, as_tensor
from unskew.engine.trainer import Trainer
from unskew.errors import UnskewError
from unskew.feedback import current_warnings, warn
from unskew.files import digest
from unskew.methods.base import Conditions
from unskew.methods.registry import get_method
from unskew.models.initial import InitialModel, feature_model, seeded
from unskew.models.own_weights import load_own
from unskew.models.storage import describe_model, save_model
from unskew.results import Comparison, Training, ValidatedMethod
from unskew.runs import layout
from unskew.runs.baseline import save_baseline
from unskew.runs.initial_model import find_architecture, is_run_name, named_model
from unskew.runs.record import AnyRecord, CompareRecord, TrainRecord

Settings = TrainSettings | CompareSettings
ORDER_CHECK_ROWS = 256  # validation images, from which the order of the outputs of --weights is inferred


def check_data(settings: Settings) -> Grouping:
    """Open the data, and check that it allows the methods that were asked for. This needs no model."""
    asked = [get_method(name).name for name in settings.asked_methods]
    dataset = with_splits_of(settings.model, open_data(settings, folds=settings.folds))
    grouping = Grouping(dataset, min_group_of(settings), settings.data_seed, settings.validation, settings.blind)
    conditions = Conditions(len(dataset.classes), True, settings.sensitivity is not None, bool(settings.weights))
    choose_methods(asked, grouping, conditions, has_thumbnails=True)
    grouping.check_validation(settings.select)
    return grouping


def prepare(settings: Settings, read_images: ReadImages) -> "SupervisedRun":
    """Open the data and the model. Every mistake in either shows here, before any training."""
    grouping = check_data(settings)
    grouping.warn_of_thin_groups()
    dataset, model = grouping.dataset, _initial_model(settings, grouping)
    model.encoder.check_size()
    if settings.weights and settings.folds:
        warn(
            "If --weights was trained on any of these rows, the cross-validated results will look better than they are."
        )
    setup = Setup(settings, grouping, model)
    eligible, pixels = setup.eligible(settings.asked_methods), None
    if dataset.features is None:
        pixels = read_images(dataset.images, model.encoder.image_size)
        if not isinstance(pixels, SampledPixels):
            warn_of_seen_images(model.name, grouping, pixels, read_images)
    return SupervisedRun(settings, setup, eligible, pixels)


def _initial_model(settings: Settings, grouping: Grouping) -> InitialModel:
    dataset, benchmark = grouping.dataset, BENCHMARKS.get(settings.data)
    if dataset.features is not None:
        if given := [name for name in ("model", "weights", "image_size", "fine_tune") if getattr(settings, name)]:
            raise UnskewError(f"{settings.flag(given[0])} is for images, and --features replaces them. Leave it out.")
        return feature_model(dataset.features.shape[1])
    name = settings.model or (benchmark.model if benchmark else None)
    own_size = partial(typical_size, dataset.images.take(dataset.where("train")))
    if not (settings.weights and name):
        return named_model(name, settings.image_size, settings.seed, own_size)
    if is_run_name(name):
        raise UnskewError(f"--model {name} is a run, which has its own weights. Leave --weights out.")
    architecture, _ = find_architecture(name, settings.image_size, own_size)
    path, sample = settings.weights.expanduser(), partial(_validation_sample, dataset, architecture.image_size)
    with seeded(settings.seed):
        own, encoder = load_own(
            architecture, path, dataset.classes, settings.weights_classes, grouping.positive, sample
        )
    return InitialModel(name, encoder, has_weights=True, original=own)


def _validation_sample(dataset: Dataset, size: int) -> tuple[Tensor, list[str]]:
    rows = np.sort(np.random.default_rng(0).permutation(dataset.where("validation"))[:ORDER_CHECK_ROWS])
    [(_, images)] = stream(dataset.images.take(rows), size, len(rows))
    return torch.from_numpy(images), dataset.rows["label"].iloc[rows].tolist()


@dataclass(frozen=True)
class SupervisedRun:
    settings: Settings
    setup: Setup
    eligible: EligibleMethods
    pixels: Pixels | None  # None if the inputs are feature vectors

    @property
    def needs_float32(self) -> bool:
        return self.setup.needs_float32 or self.pixels is None

    @property
    def splits_into_jobs(self) -> bool:
        return not self.setup.frozen

    @property
    def source(self) -> Source:
        return as_tensor(self.setup.grouping.dataset.features) if self.pixels is None else CachedImages(self.pixels)

    def estimate(self, hardware: Hardware) -> Costs:
        return sweep_costs(self.setup, self.eligible.methods, self.source, hardware)

    def workspace(self, folder: Path, precision: str) -> Workspace:
        setup, grouping, model = self.setup, self.setup.grouping, self.setup.model
        defaults = {
            "model": model.name,
            "image_size": model.encoder.image_size or None,
            "freeze": setup.frozen,
            "fine_tune": not setup.frozen,
            "epochs": setup.grid.config.epochs,
            "batch_size": setup.grid.config.batch_size,
            "validate_every": setup.grid.config.validate_every,
            "min_group": grouping.min_group,
            "positive": grouping.positive,
            "precision": precision,
        }
        weights = model.encoder.fingerprint()
        if own := model.original:
            weights = digest(weights, own.encoder.fingerprint(), own.head.weight.tolist())
        command = "train" if isinstance(self.settings, TrainSettings) else "compare"
        data = summarise(grouping.dataset, self.pixels, grouping.sizes())
        return Workspace(command, folder, self.settings, self.settings.model_copy(update=defaults), data, weights)

    def run(self, workspace: Workspace, trainer: Trainer) -> None:
        data = self.setup.training_data(self.source, trainer.hardware, keep_predictions=True)
        methods, folds = self.eligible.methods, self.setup.grouping.dataset.folds
        comparison = (
            compare_methods(methods, trainer, data) if folds is None else cross_validate(methods, trainer, data, folds)
        )
        validated = [validation_result(name, comparison, self.setup.grouping) for name in comparison.fitted]
        trainer.call("Testing", partial(self._test_and_publish, workspace, comparison, validated))

    def _test_and_publish(
        self, workspace: Workspace, comparison: MethodComparison, validated: list[ValidatedMethod], trainer: Trainer
    ) -> None:
        settings, grouping, pixels, dataset = (
            self.settings,
            self.setup.grouping,
            self.pixels,
            self.setup.grouping.dataset,
        )
        scored = {one.method: score_on_test(one, comparison, grouping, trainer) for one in validated}
        best = scored[comparison.recommended]
        baseline = next(name for name in ("as-is", "erm", comparison.recommended) if name in scored)

        def write(staged: Path) -> AnyRecord:
            model, errors, seen = comparison.classifier(comparison.recommended, trainer), [], []
            save_model(model, staged / layout.MODEL)
            if pixels is not None:
                seen = [pixels.digests[dataset.where("train")], seen_images(self.setup.model.name, pixels.size)]
                errors = [] if settings.no_images else artifacts.save_errors(staged, grouping, pixels, scored[baseline])
            artifacts.write_rows(staged, dataset, seen)
            artifacts.write_predictions(staged, grouping, best, comparison.out_of_fold)
            artifacts.write_history(staged, comparison)
            record = workspace.record_fields(trainer.hardware) | {
                "model": describe_model(model),
                "frozen": self.setup.frozen,
                "validation": settings.validation,
                "select": settings.select,
                "errors_of": baseline,
                "errors": errors,
                "balanced": balanced_diagnosis(comparison, grouping),
            }
            if baseline != comparison.recommended:
                record["baseline"] = save_baseline(staged, baseline, comparison.classifier(baseline, trainer), model)
            saved: dict[str, Any] = {"folder": workspace.folder, "warnings": current_warnings()}
            saved["external"] = external_site(dataset.rows["split"], dataset.attributes, dataset.others, settings.split)
            if workspace.command == "train":
                return TrainRecord(**record, results=Training(**dict(best.result), **saved))
            diverged = {one.name: "every trial diverged" for one in self.eligible.methods if one.name not in scored}
            results = Comparison(
                recommended=comparison.recommended,
                tied=comparison.tied,
                selected_on=comparison.data.selected_on,
                methods={
                    name: one.result if name in (baseline, comparison.recommended) else compact(one.result)
                    for name, one in scored.items()
                },
                skipped=self.eligible.skipped | diverged,
                cross_validation=cross_validation_result(comparison, grouping),
                **saved,
            )
            return CompareRecord(**record, results=results)

        workspace.publish(write, trainer.hardware)
