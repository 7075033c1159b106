"""The run behind `train` and `compare`. Training one method is a comparison with one method in it."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from unskew.commands.settings import CompareSettings, TrainSettings
from unskew.commands.support import artifacts
from unskew.commands.support.dry_run import Costs, sweep_costs
from unskew.commands.support.earlier_run import seen_images
from unskew.commands.support.provenance import summarise
from unskew.commands.support.workspace import Workspace
from unskew.comparison.cross_validation import cross_validate
from unskew.comparison.eligibility import EligibleMethods
from unskew.comparison.methods import MethodComparison, compare_methods
from unskew.comparison.scoring import (
    ScoredMethod,
    balanced_diagnosis,
    compact,
    cross_validation_result,
    score_on_test,
    validation_result,
)
from unskew.comparison.setup import Setup
from unskew.data.cache import Pixels
from unskew.data.grouping import Grouping
from unskew.data.sites import external_site
from unskew.engine.hardware import Hardware
from unskew.engine.sources import CachedImages, Source, as_tensor
from unskew.engine.trainer import Trainer
from unskew.feedback import current_warnings
from unskew.files import digest
from unskew.models.storage import describe_model, save_model
from unskew.results import Comparison, Training, ValidatedMethod
from unskew.runs import layout
from unskew.runs.baseline import save_baseline
from unskew.runs.record import AnyRecord, CompareRecord, TrainRecord

Settings = TrainSettings | CompareSettings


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
            "optimizer": None if setup.frozen else setup.grid.config.optimizer,
            "schedule": setup.grid.config.schedule,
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
        probe = self.setup.probe(self.source, trainer, self.eligible.methods)
        data = self.setup.training_data(self.source, trainer.hardware, probe=probe, keep_predictions=True)
        methods, folds = self.eligible.methods, self.setup.grouping.dataset.folds
        comparison = (
            compare_methods(methods, trainer, data) if folds is None else cross_validate(methods, trainer, data, folds)
        )
        validated = [validation_result(name, comparison, self.setup.grouping) for name in comparison.fitted]
        trainer.call("Testing", partial(self._test_and_publish, workspace, comparison, validated))

    def _test_and_publish(
        self, workspace: Workspace, comparison: MethodComparison, validated: list[ValidatedMethod], trainer: Trainer
    ) -> None:
        grouping, oof = self.setup.grouping, comparison.out_of_fold
        scored = {one.method: score_on_test(one, comparison, grouping, trainer) for one in validated}
        best = scored[comparison.recommended]
        logits = {"validation": best.validation_logits, "test": best.test_logits}
        if oof:
            logits = {"test": best.test_logits, grouping.out_of_fold_role: oof.recommended_logits}

        def write(staged: Path) -> AnyRecord:
            model = comparison.classifier(comparison.recommended, trainer)
            save_model(model, staged / layout.MODEL)
            self.write_rows(staged)
            artifacts.write_predictions(staged, grouping, logits)
            artifacts.write_history(staged, {"": comparison})
            saved = describe_model(model, grouping.dataset.value_range)
            fields = workspace.record_fields(trainer.hardware) | {"model": saved}
            if (baseline := _baseline(comparison)) != comparison.recommended:
                fields["baseline"] = save_baseline(staged, baseline, comparison.classifier(baseline, trainer), model)
            return self.record(staged, workspace, grouping, comparison, scored, fields)

        workspace.publish(write, trainer.hardware)

    def write_rows(self, staged: Path) -> None:
        dataset, pixels, seen = self.setup.grouping.dataset, self.pixels, []
        if pixels is not None:
            seen = [pixels.digests[dataset.where("train")], seen_images(self.setup.model.name, pixels.size)]
        artifacts.write_rows(staged, dataset, seen)

    def record(
        self,
        staged: Path,
        workspace: Workspace,
        grouping: Grouping,
        comparison: MethodComparison,
        scored: dict[str, ScoredMethod],
        fields: dict[str, Any],
    ) -> TrainRecord | CompareRecord:
        """Return the record of one comparison, and save its example errors."""
        settings, dataset, baseline, errors = self.settings, grouping.dataset, _baseline(comparison), []
        if self.pixels is not None and not settings.no_images:
            errors = artifacts.save_errors(staged, grouping, self.pixels, scored[baseline])
        fields = fields | {
            "frozen": self.setup.frozen,
            "validation": settings.validation,
            "select": settings.select,
            "errors_of": baseline,
            "errors": errors,
            "balanced": balanced_diagnosis(comparison, grouping),
        }
        saved: dict[str, Any] = {"folder": workspace.folder, "warnings": current_warnings()}
        saved["external"] = external_site(dataset.rows["split"], dataset.attributes, dataset.others, settings.split)
        if workspace.command == "train":
            return TrainRecord(**fields, results=Training(**dict(scored[comparison.recommended].result), **saved))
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
        return CompareRecord(**fields, results=results)


def _baseline(comparison: MethodComparison) -> str:
    return next(name for name in ("as-is", "erm", comparison.recommended) if name in comparison.fitted)
