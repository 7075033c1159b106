"""The run behind `train` and `compare`. Training one method is a comparison with one method in it."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from unskew.comparison.eligibility import EligibleMethods
from unskew.comparison.outcome import DECISION, RISK, MethodComparison, Outputs
from unskew.comparison.scoring import ScoredLabel, cross_validation_over_findings, over_findings, score_labels
from unskew.comparison.selecting import select
from unskew.comparison.setup import Setup
from unskew.data.splitting import external_site
from unskew.engine.hardware import Hardware
from unskew.engine.sources import CachedImages, Source, as_tensor
from unskew.engine.trainer import Trainer
from unskew.experiments.dry_run import Costs, sweep_costs
from unskew.experiments.workspace import Workspace
from unskew.feedback import current_warnings
from unskew.files import digest
from unskew.images.cache import Pixels
from unskew.metrics.groups import Indices
from unskew.models.storage import describe_model, save_model
from unskew.results import Comparison, MethodResult, MultiLabelComparison, MultiLabelTraining, Training, ValidatedMethod
from unskew.runs import artifacts, layout
from unskew.runs.baseline import save_baseline
from unskew.runs.earlier_run import seen_images
from unskew.runs.provenance import summarise
from unskew.runs.record import AnyRecord, CompareRecord, MultiLabelRecord, TrainRecord
from unskew.selection.candidates import margins_of
from unskew.settings import CompareSettings, TrainSettings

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
            "folds": len(setup.plan) - 1 or None,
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
        comparison = select(self.eligible.methods, self.setup, self.source, trainer)
        trainer.call("Testing", partial(self._test_and_publish, workspace, comparison))

    def _test_and_publish(self, workspace: Workspace, comparison: MethodComparison, trainer: Trainer) -> None:
        dataset, best = self.setup.grouping.dataset, comparison.choice.recommended
        scored = score_labels(comparison, self.setup, trainer)
        predictions = {finding: self._predictions(label, best, trainer) for finding, label in scored.items()}

        def write(staged: Path) -> AnyRecord:
            model, baseline = comparison.classifier(best, trainer), _baseline(comparison)
            save_model(model, staged / layout.MODEL)
            seen = []
            if (pixels := self.pixels) is not None:
                seen = [pixels.digests[self.setup.plan[-1].train], seen_images(self.setup.model.name, pixels.size)]
            artifacts.write_rows(staged, dataset, seen)
            artifacts.write_predictions(staged, dataset, predictions.get("") or _side_by_side(predictions, comparison))
            artifacts.write_history(staged, comparison, by_finding=self.setup.frozen)
            fields = workspace.record_fields(trainer.hardware) | {"model": describe_model(model, dataset.value_range)}
            saved = None
            if baseline != best:
                saved = save_baseline(staged, baseline, comparison.classifier(baseline, trainer), model)
            if not dataset.is_multi_label:
                return self._record(staged, workspace, comparison, scored[""], fields | {"baseline": saved})
            findings = {}
            for finding, label in scored.items():
                sizes = {"classes": label.grouping.groups.classes, "splits": label.grouping.sizes()}
                data = workspace.data.model_copy(update=sizes)
                findings[finding] = self._record(staged, workspace, comparison, label, fields | {"data": data})
            command: Any = f"multi-label {workspace.command}"
            results = self._multi_label_results(workspace, comparison, scored)
            return MultiLabelRecord(**fields, command=command, baseline=saved, findings=findings, results=results)

        workspace.publish(write, trainer.hardware)

    def _predictions(self, scored: ScoredLabel, method: str, trainer: Trainer) -> artifacts.Predictions:
        """Return a method's outputs for each evaluated split, from models that were not fitted on their rows."""
        label, dataset = scored.label, self.setup.grouping.dataset
        predictions: dict[str, tuple[Indices, Outputs]] = {}
        if len(rows := dataset.where("validation")):
            predictions["validation"] = rows, label.held_out_outputs(method, rows, trainer)
        if len(dataset.where("test")):
            predictions["test"] = scored.test_rows, scored.test_outputs[method]
        if folds := label.out_of_fold:
            predictions[scored.grouping.out_of_fold_role] = folds.rows, folds.recommended
        return predictions

    def _record(
        self,
        staged: Path,
        workspace: Workspace,
        comparison: MethodComparison,
        scored: ScoredLabel,
        fields: dict[str, Any],
    ) -> TrainRecord | CompareRecord:
        """Return the record of one label or finding, and save its example errors."""
        settings, dataset, baseline, errors = self.settings, scored.grouping.dataset, _baseline(comparison), []
        if self.pixels is not None and not settings.no_images:
            errors = artifacts.save_errors(staged, self.pixels, scored, baseline)
        fields = fields | {
            "frozen": self.setup.frozen,
            "validation": scored.grouping.validation,
            "select": settings.select,
            "cross_validated": self.setup.cross_validates,
            "errors_of": baseline,
            "errors": errors,
            "balanced": scored.balanced_diagnosis(),
        }
        saved: dict[str, Any] = {"folder": workspace.folder, "warnings": current_warnings()}
        saved["external"] = external_site(dataset.rows["split"], dataset.attributes, dataset.others, settings.split)
        best = comparison.choice.recommended
        if workspace.command == "train":
            return TrainRecord(**fields, results=Training(**dict(scored.results[best]), **saved))
        results = Comparison(
            **vars(comparison.choice),
            selected_on=scored.label.data.selected_on,
            methods={name: _stored(result, name in (baseline, best)) for name, result in scored.results.items()},
            skipped=self._skipped(comparison),
            cross_validation=scored.cross_validation(comparison.recommended_by_fold),
            **saved,
        )
        return CompareRecord(**fields, results=results)

    def _multi_label_results(
        self, workspace: Workspace, comparison: MethodComparison, scored: dict[str, ScoredLabel]
    ) -> MultiLabelTraining | MultiLabelComparison:
        methods = over_findings(scored)
        saved: dict[str, Any] = {"folder": workspace.folder, "warnings": current_warnings()}
        if workspace.command == "train":
            return MultiLabelTraining(**dict(methods[comparison.choice.recommended]), **saved)
        saved["cross_validation"] = cross_validation_over_findings(scored, comparison.recommended_by_fold)
        return MultiLabelComparison(
            **vars(comparison.choice), methods=methods, skipped=self._skipped(comparison), **saved
        )

    def _skipped(self, comparison: MethodComparison) -> dict[str, str]:
        diverged = [method.name for method in self.eligible.methods if method.name not in comparison.methods]
        return self.eligible.skipped | dict.fromkeys(diverged, "every trial diverged")


def _baseline(comparison: MethodComparison) -> str:
    return next(name for name in ("as-is", "erm", comparison.choice.recommended) if name in comparison.methods)


def _stored(result: ValidatedMethod, is_plotted: bool) -> MethodResult:
    """Of a method that the report does not plot, keep only the curves of all test rows."""
    assert isinstance(result, MethodResult)
    validation = result.validation.model_copy(update={"curves": []})
    compact = {"validation": validation, "test": result.test.without_subgroup_curves()}
    return result if is_plotted else result.model_copy(update=compact)


def _side_by_side(by_finding: dict[str, artifacts.Predictions], comparison: MethodComparison) -> artifacts.Predictions:
    """Join the findings' outputs into rows × findings logits, which are above zero for a positive."""
    joined = {}
    for split, (rows, _) in next(iter(by_finding.values())).items():
        outputs = [(by_finding[finding][split][1], label.data.positive) for finding, label in comparison.labels.items()]
        columns = {key: [margins_of(part[key], positive) for part, positive in outputs] for key in (DECISION, RISK)}
        joined[split] = rows, {key: torch.stack(values, dim=1) for key, values in columns.items()}
    return joined
