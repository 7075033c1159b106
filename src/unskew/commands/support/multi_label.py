"""The run behind `train` and `compare` when each row has several findings."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from unskew.commands.support import artifacts
from unskew.commands.support.dry_run import Costs, sweep_costs
from unskew.commands.support.supervised import SupervisedRun
from unskew.commands.support.workspace import Workspace
from unskew.comparison.multi_label import (
    Comparisons,
    compare_findings,
    cross_validate_findings,
    margins,
    multi_label_classifier,
)
from unskew.comparison.scoring import score_on_test, validation_result
from unskew.data.grouping import Grouping, finding_groupings
from unskew.engine.hardware import Hardware
from unskew.engine.trainer import Trainer
from unskew.feedback import current_warnings
from unskew.metrics.results import MultiLabelMetrics
from unskew.models.storage import describe_model, save_model
from unskew.results import (
    Comparison,
    MethodResult,
    MultiLabelComparison,
    MultiLabelCrossValidation,
    MultiLabelMethod,
    MultiLabelTraining,
    ValidatedMethod,
)
from unskew.runs import layout
from unskew.runs.baseline import save_baseline
from unskew.runs.record import AnyRecord, CompareRecord, MultiLabelRecord, TrainRecord
from unskew.selection.candidates import apply_threshold


@dataclass(frozen=True)
class MultiLabelRun(SupervisedRun):
    @cached_property
    def groupings(self) -> dict[str, Grouping]:
        return finding_groupings(self.setup.grouping)

    def estimate(self, hardware: Hardware) -> Costs:
        """Estimate the first finding. Every finding repeats the sweep of heads, and all share that of networks."""
        first = replace(self.setup, grouping=next(iter(self.groupings.values())))
        repeats = len(self.groupings) if self.setup.frozen else 1
        return sweep_costs(first, self.eligible.methods, self.source, hardware, repeats)

    def run(self, workspace: Workspace, trainer: Trainer) -> None:
        source, dataset, methods = self.source, self.setup.grouping.dataset, self.eligible.methods
        learners = self.setup.learner(source, trainer.hardware), self.setup.probe(source, trainer, methods)
        findings = {}
        for name, one in self.groupings.items():
            data = replace(self.setup, grouping=one).training_data(source, trainer.hardware, *learners)
            findings[name] = replace(data, grid=self.setup.grid)
        if dataset.folds is None:
            comparisons, out_of_fold = compare_findings(methods, trainer, findings), None
        else:
            rows = torch.from_numpy(dataset.where("train"))
            comparisons, out_of_fold = cross_validate_findings(methods, trainer, findings, rows, dataset.folds)
        validated = {
            name: [validation_result(method, one, self.groupings[name]) for method in one.fitted]
            for name, one in comparisons.items()
        }
        trainer.call("Testing", partial(self._publish, workspace, comparisons, validated, out_of_fold))

    def _publish(
        self,
        workspace: Workspace,
        comparisons: Comparisons,
        validated: dict[str, list[ValidatedMethod]],
        out_of_fold: dict[str, Tensor] | None,
        trainer: Trainer,
    ) -> None:
        scored = {
            name: {one.method: score_on_test(one, comparisons[name], self.groupings[name], trainer) for one in own}
            for name, own in validated.items()
        }
        logits, best = self._logits(comparisons, out_of_fold, trainer), next(iter(comparisons.values())).recommended

        def write(staged: Path) -> AnyRecord:
            model, shared = (
                multi_label_classifier(comparisons, best, trainer),
                workspace.record_fields(trainer.hardware),
            )
            save_model(model, staged / layout.MODEL)
            self.write_rows(staged)
            artifacts.write_predictions(staged, self.setup.grouping, logits)
            artifacts.write_history(
                staged, comparisons if self.setup.frozen else {"": next(iter(comparisons.values()))}
            )
            shared["model"], findings = describe_model(model, self.setup.grouping.dataset.value_range), {}
            for name, grouping in self.groupings.items():
                data = workspace.data.model_copy(
                    update={"classes": grouping.groups.classes, "splits": grouping.sizes()}
                )
                fields = shared | {"data": data}
                findings[name] = self.record(staged, workspace, grouping, comparisons[name], scored[name], fields)
            if (baseline := next(iter(findings.values())).errors_of) != best:
                erm = multi_label_classifier(comparisons, baseline, trainer)
                shared["baseline"] = save_baseline(staged, baseline, erm, model)
            command: Any = f"multi-label {workspace.command}"
            return MultiLabelRecord(**shared, command=command, findings=findings, results=_results(findings))

        workspace.publish(write, trainer.hardware)

    def _logits(
        self, comparisons: Comparisons, out_of_fold: dict[str, Tensor] | None, trainer: Trainer
    ) -> dict[str, Tensor]:
        """Return the recommended model's rows × findings logits for each evaluated split, masked rows included."""
        grouping, by_split = self.setup.grouping, dict[str, dict[str, Tensor]]()
        for split in ("validation", "test"):
            if not len(rows := torch.from_numpy(grouping.dataset.where(split))):
                continue
            by_split[split] = own = {}
            for name, one in comparisons.items():
                fitted = one.fitted[one.recommended]
                chosen = fitted.best[one.data.criterion]
                own[name] = apply_threshold(fitted.logits(chosen, rows, trainer), chosen.threshold, one.data.positive)
        if out_of_fold:
            by_split[grouping.out_of_fold_role] = out_of_fold
        return {
            split: torch.stack([margins(own[name], one) for name, one in comparisons.items()], dim=1)
            for split, own in by_split.items()
        }


def _results(findings: dict[str, TrainRecord | CompareRecord]) -> MultiLabelTraining | MultiLabelComparison:
    first = next(iter(findings.values())).results
    saved: dict[str, Any] = {"folder": first.folder, "warnings": current_warnings()}
    results: dict[str, Any] = {name: record.results for name, record in findings.items()}
    if not isinstance(first, Comparison):
        return MultiLabelTraining(**dict(_method(results)), **saved)
    if folds := first.cross_validation:
        pooled = MultiLabelMetrics.of({name: one.cross_validation.recommended for name, one in results.items()})
        saved["cross_validation"] = MultiLabelCrossValidation(**dict(folds) | {"recommended": pooled})
    methods = {key: _method({name: one.methods[key] for name, one in results.items()}) for key in first.methods}
    return MultiLabelComparison(
        recommended=first.recommended, tied=first.tied, methods=methods, skipped=first.skipped, **saved
    )


def _method(by_finding: dict[str, MethodResult]) -> MultiLabelMethod:
    first = next(iter(by_finding.values()))
    return MultiLabelMethod(
        method=first.method,
        description=first.description,
        needs=first.needs,
        settings={name: one.settings for name, one in by_finding.items()},
        validation_score=sum(one.validation_score for one in by_finding.values()) / len(by_finding),
        validation=MultiLabelMetrics.of({name: one.validation for name, one in by_finding.items()}),
        test=MultiLabelMetrics.of({name: one.test for name, one in by_finding.items()}),
    )
