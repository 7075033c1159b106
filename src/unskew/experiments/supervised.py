"""The run behind `train` and `compare`. Training one method is a comparison with one method in it."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from unskew.comparison.eligibility import EligibleMethods
from unskew.comparison.outcome import DECISION, RISK, MethodComparison, Outputs
from unskew.comparison.scoring import ScoredLabel, cross_validation_over_findings, over_findings, score_labels
from unskew.comparison.selecting import select
from unskew.comparison.setup import Setup
from unskew.data.dataset import ONLY_LABEL, Data
from unskew.data.splitting import external_site
from unskew.diagnosis.examples import Pictures, outcomes_of
from unskew.engine.hardware import Hardware
from unskew.engine.sources import CachedImages, Source
from unskew.engine.trainer import Trainer
from unskew.experiments.dry_run import Costs, sweep_costs
from unskew.experiments.workspace import RunStart, Workspace
from unskew.feedback import current_warnings
from unskew.files import digest
from unskew.images.cache import CHECK_SIZE, Pixels, StreamedPixels
from unskew.images.items import Items
from unskew.metrics.groups import Indices
from unskew.metrics.results import Metrics
from unskew.models import dinov2
from unskew.models.storage import describe_model
from unskew.models.user_module import ModuleEncoder
from unskew.results import Comparison, MethodResult, MultiLabelComparison, MultiLabelTraining, Training, ValidatedMethod
from unskew.runs import layout
from unskew.runs.earlier_run import seen_images
from unskew.runs.models import model_files
from unskew.runs.provenance import summarise
from unskew.runs.reading import Run
from unskew.runs.record import OWN_MODULE, AnyRecord, CompareRecord, MultiLabelRecord, TrainRecord
from unskew.runs.tables import SplitOutputs, history_table, predictions_table, row_files
from unskew.selection.candidates import margins_of
from unskew.settings import CompareSettings, TrainSettings

Settings = TrainSettings | CompareSettings


@dataclass(frozen=True)
class SupervisedRun:
    settings: Settings
    setup: Setup
    eligible: EligibleMethods
    source: Source

    @property
    def pixels(self) -> Pixels | None:
        """The decoded images, unless the inputs are feature vectors or held in memory."""
        return self.source.pixels if isinstance(self.source, CachedImages) else None

    @property
    def needs_float32(self) -> bool:
        """bf16 is for features that the cache keeps, and for training networks."""
        is_cached = self.pixels is not None and not isinstance(self.setup.model.encoder, ModuleEncoder)
        return self.setup.needs_float32 or (self.setup.frozen and not is_cached)

    @property
    def wants_int8(self) -> bool:
        settings = self.settings
        is_asked_for = settings.precision == "int8" or (settings.precision is None and settings.effort == "fast")
        return is_asked_for and self.setup.frozen and dinov2.is_supported(self.setup.model.encoder.architecture)

    @property
    def splits_into_jobs(self) -> bool:
        return not self.setup.frozen

    def estimate(self, hardware: Hardware) -> Costs:
        return sweep_costs(self.setup, self.eligible.methods, self.source, hardware)

    def start(self, precision: str) -> RunStart:
        setup, grouping, model = self.setup, self.setup.grouping, self.setup.model
        defaults = {
            "model": OWN_MODULE if isinstance(model.encoder, ModuleEncoder) else model.name,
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
        if original := model.original:
            weights = digest(weights, original.encoder.fingerprint(), original.head.weight.tolist())
        command = "train" if isinstance(self.settings, TrainSettings) else "compare"
        pixels = self.pixels
        if self.settings.out and isinstance(grouping.dataset.images, Items):  # --resume must notice other inputs
            pixels = StreamedPixels(grouping.dataset.images, CHECK_SIZE)
        data = summarise(grouping.dataset, pixels, grouping.sizes())
        return RunStart(command, self.settings, self.settings.model_copy(update=defaults), data, weights)

    def run(self, start: RunStart, trainer: Trainer) -> Run | None:
        comparison = select(self.eligible.methods, self.setup, self.source, trainer)
        return trainer.call("Testing", partial(self._test_and_publish, start, comparison))

    def _test_and_publish(self, start: RunStart, comparison: MethodComparison, trainer: Trainer) -> Run | None:
        dataset, best = self.setup.grouping.dataset, comparison.choice.recommended
        scored = score_labels(comparison, self.setup, trainer)
        run = self.described(start, comparison, scored, trainer)
        predictions = {finding: self._predictions(label, best, trainer) for finding, label in scored.items()}
        table = predictions_table(dataset, predictions.get(ONLY_LABEL) or _side_by_side(predictions, comparison))
        seen = []
        if (pixels := self.pixels) is not None:
            seen = [pixels.digests[self.setup.plan[-1].train], seen_images(self.setup.model.name, pixels.size)]
        files = {**run.files, **row_files(dataset, seen), layout.PREDICTIONS: table}
        run = replace(run, files=files, data=dataset if isinstance(self.settings.in_memory_data, Data) else None)
        if isinstance(start, Workspace):
            start.publish(run, trainer.hardware)
        return None if self.settings.on_slurm else run

    def described(
        self, start: RunStart, comparison: MethodComparison, scored: dict[str, ScoredLabel], trainer: Trainer
    ) -> Run:
        """Return the run with its record, its history and its models, but without the tables of its rows."""
        dataset, best, pictures = self.setup.grouping.dataset, comparison.choice.recommended, Pictures()
        folder = start.folder if isinstance(start, Workspace) else None
        models = {name: comparison.classifier(name, trainer) for name in dict.fromkeys([_baseline(comparison), best])}
        files, baseline = model_files(models)
        files[layout.HISTORY] = history_table(comparison, by_finding=self.setup.frozen)
        fields = start.record_fields(folder, trainer.hardware)
        fields["model"] = describe_model(models[best], dataset.value_range)
        record: AnyRecord
        if dataset.is_multi_label:
            findings = {}
            for finding, label in scored.items():
                sizes = {"classes": label.grouping.groups.classes, "splits": label.grouping.sizes()}
                data = start.data.model_copy(update=sizes)
                findings[finding] = self._record(folder, comparison, label, pictures, fields | {"data": data})
            command: Any = f"multi-label {start.command}"
            results = self._multi_label_results(folder, comparison, scored)
            record = MultiLabelRecord(**fields, command=command, baseline=baseline, findings=findings, results=results)
        else:
            record = self._record(folder, comparison, scored[ONLY_LABEL], pictures, fields | {"baseline": baseline})
        return Run(folder, record, files, pictures, models)

    def _predictions(self, scored: ScoredLabel, method: str, trainer: Trainer) -> SplitOutputs:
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
        folder: Path | None,
        comparison: MethodComparison,
        scored: ScoredLabel,
        pictures: Pictures,
        fields: dict[str, Any],
    ) -> TrainRecord | CompareRecord:
        """Return the record of one label or finding, and keep its example images."""
        settings, dataset = self.settings, scored.grouping.dataset
        baseline, best = _baseline(comparison), comparison.choice.recommended
        methods = {name: _tested(result) for name, result in scored.results.items()}
        errors, confusions = [], []
        if dataset.has_images and not settings.no_images:
            errors = pictures.most_confident(dataset, _worst_errors(scored, baseline, methods[baseline].test))
            confusions = pictures.confusions(dataset, _test_outcomes(scored, best))
        fields = fields | {
            "frozen": self.setup.frozen,
            "validation": scored.grouping.validation,
            "select": settings.select,
            "cross_validated": self.setup.cross_validates,
            "errors_of": baseline,
            "errors": errors,
            "confusions": confusions,
            "tested": bool(scored.test_outputs),
            "balanced": scored.balanced_diagnosis(),
        }
        saved: dict[str, Any] = {"folder": folder, "warnings": current_warnings()}
        saved["inferred"] = list(self.setup.grouping.dataset.inferred)
        saved["external"] = external_site(dataset.rows["split"], dataset.attributes, dataset.others, settings.split)
        if isinstance(settings, TrainSettings):
            return TrainRecord(**fields, results=Training(**dict(methods[best]), **saved))
        results = Comparison(
            **vars(comparison.choice),
            selected_on=scored.label.data.selected_on,
            methods={name: _stored(result, name in (baseline, best)) for name, result in methods.items()},
            skipped=self._skipped(comparison),
            cross_validation=scored.cross_validation(comparison.recommended_by_fold),
            **saved,
        )
        return CompareRecord(**fields, results=results)

    def _multi_label_results(
        self, folder: Path | None, comparison: MethodComparison, scored: dict[str, ScoredLabel]
    ) -> MultiLabelTraining | MultiLabelComparison:
        methods = {
            name: result.model_copy(update={"test": result.test or result.validation})
            for name, result in over_findings(scored).items()
        }
        saved: dict[str, Any] = {"folder": folder, "warnings": current_warnings()}
        saved["inferred"] = list(self.setup.grouping.dataset.inferred)
        if isinstance(self.settings, TrainSettings):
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


def _tested(result: ValidatedMethod) -> MethodResult:
    """An estimator may have no test rows. Its record then repeats the validation metrics, and says so."""
    if isinstance(result, MethodResult):
        return result
    return MethodResult(**dict(result), test=result.validation, selections=[])


def _test_outcomes(scored: ScoredLabel, method: str) -> pd.DataFrame:
    outputs, classes = scored.test_outputs[method], scored.grouping.groups.classes
    outcomes = outcomes_of(scored.test_rows, classes, outputs[DECISION].numpy(), outputs[RISK].softmax(dim=1).numpy())
    return outcomes[scored.grouping.is_labelled[scored.test_rows]]


def _worst_errors(scored: ScoredLabel, method: str, metrics: Metrics) -> pd.DataFrame:
    """Return the outcomes of a method's mistakes in its worst test group."""
    outcomes, worst = _test_outcomes(scored, method), metrics.worst_group
    groups = scored.grouping.of("test", outcomes["row"].to_numpy())
    group = next(group for group in range(groups.count) if groups.key(group) == (worst.label, worst.attributes))
    return outcomes[(groups.ids == group) & (outcomes["prediction"] != worst.label)]


def _stored(result: MethodResult, is_plotted: bool) -> MethodResult:
    """Of a method that the report does not plot, keep only the curves of all test rows."""
    validation = result.validation.model_copy(update={"curves": []})
    compact = {"validation": validation, "test": result.test.without_subgroup_curves()}
    return result if is_plotted else result.model_copy(update=compact)


def _side_by_side(by_finding: dict[str, SplitOutputs], comparison: MethodComparison) -> SplitOutputs:
    """Join the findings' outputs into rows × findings logits, which are above zero for a positive."""
    joined = {}
    for split, (rows, _) in next(iter(by_finding.values())).items():
        outputs = [(by_finding[finding][split][1], label.data.positive) for finding, label in comparison.labels.items()]
        columns = {key: [margins_of(part[key], positive) for part, positive in outputs] for key in (DECISION, RISK)}
        joined[split] = rows, {key: torch.stack(values, dim=1) for key, values in columns.items()}
    return joined
