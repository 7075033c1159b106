"""Measuring a finished comparison on its validation rows and its test rows. Nothing here decides anything."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from unskew.comparison.outcome import DECISION, RISK, LabelFits, MethodComparison, Outputs
from unskew.comparison.setup import Setup
from unskew.data.grouping import Grouping
from unskew.engine.trainer import Trainer
from unskew.methods.registry import describe, get_method
from unskew.metrics.groups import Indices
from unskew.metrics.measure import measure
from unskew.metrics.results import Metrics, MultiLabelMetrics
from unskew.results import (
    BalancedTrial,
    ChosenSettings,
    CrossValidation,
    MethodResult,
    MultiLabelCrossValidation,
    MultiLabelMethod,
    Selection,
    ValidatedMethod,
)
from unskew.selection.candidates import Candidate, margins_of, rescore


@dataclass(frozen=True)
class ScoredLabel:
    """The results of every method for one label or finding."""

    label: LabelFits
    grouping: Grouping
    test_rows: Indices  # those of the whole data set, which may be masked for this finding
    test_outputs: dict[str, Outputs]  # by method, and empty without test rows

    @classmethod
    def of(cls, label: LabelFits, grouping: Grouping, test_rows: Indices, trainer: Trainer) -> "ScoredLabel":
        """Predict the test rows or, if there are none, take the predictions of the test folds."""
        if len(test_rows):
            outputs = {name: label.outputs(name, test_rows, trainer) for name in label.fitted}
            return cls(label, grouping, test_rows, outputs)
        if folds := label.out_of_fold:
            return cls(label, grouping, folds.rows, folds.by_method)
        return cls(label, grouping, test_rows, {})

    @cached_property
    def results(self) -> dict[str, ValidatedMethod]:
        """Each method's results, which are a `MethodResult` if anything tested it."""
        return {name: self._result(name) for name in self.label.fitted}

    def cross_validation(self, recommended_by_fold: list[str]) -> CrossValidation | None:
        """Measure the recommendation itself, by pooling the predictions of each fold's own recommended model."""
        if (folds := self.label.out_of_fold) is None:
            return None
        metrics = self._metrics(folds.recommended, folds.rows, self.grouping.out_of_fold_role)
        return CrossValidation(
            folds=len(recommended_by_fold), recommended_by_fold=recommended_by_fold, recommended=metrics
        )

    def balanced_diagnosis(self) -> list[BalancedTrial]:
        """Return each downsampling trial's validation accuracy by group, after its last epoch."""
        fitted, rows = self.label.fitted.get("downsample"), self.label.data.validation_rows.numpy()
        if not (fitted and fitted.sweep and all(map(self.grouping.knows_attributes, ("train", "validation")))):
            return []
        return [
            BalancedTrial(
                settings=ChosenSettings(trial=number, **fitted.trials[number].settings()),
                groups=self._measure(predictions, rows, "validation").groups,
            )
            for number, predictions in fitted.sweep.last_predictions().items()
        ]

    def _result(self, name: str) -> ValidatedMethod:
        label, data, fitted = self.label, self.label.data, self.label.fitted[name]
        if label.out_of_fold and self.grouping.out_of_fold_role == "validation":
            outputs, rows = label.out_of_fold.by_method[name], label.out_of_fold.rows
        else:
            rows = data.validation_rows.numpy()[data.validation[data.criterion.validation].rows]
            outputs = label.held_out_outputs(name, rows)
        validated = ValidatedMethod(
            method=name,
            description=describe(get_method(name)),
            needs=get_method(name).needs.value,
            settings=self._settings(name, label.candidates[name]),
            trials=len(fitted.trials),
            failed_trials=fitted.failures,
            selected_on=fitted.selected_on,
            validation_score=rescore(label.candidates[name], data, data.criterion).score,
            validation=self._metrics(outputs, rows, "validation"),
        )
        if not (outputs := self.test_outputs.get(name, {})):
            return validated
        selections = []
        for criterion, candidate in fitted.best.items():
            metrics = self._measure(outputs[criterion.key].argmax(dim=1).numpy(), self.test_rows, "test")
            selections.append(
                Selection(
                    **criterion._asdict(),
                    settings=self._settings(name, candidate),
                    validation_score=rescore(candidate, data, criterion).score,
                    test_n=metrics.n,
                    test_accuracy=metrics.accuracy,
                    test_accuracy_interval=metrics.accuracy_interval,
                    test_worst_group_accuracy=metrics.worst_group_accuracy,
                    test_worst_group_interval=metrics.worst_group_interval,
                )
            )
        test = self._metrics(outputs, self.test_rows, "test")
        return MethodResult(**dict(validated), test=test, selections=selections)

    def _settings(self, name: str, candidate: Candidate) -> ChosenSettings:
        fitted, data, threshold = self.label.fitted[name], self.label.data, None
        if data.positive is not None:
            offset = float(margins_of(torch.tensor(self.label.calibration(name, candidate).offsets), data.positive))
            threshold = float(expit(offset)) if offset or candidate.threshold is not None else None
        if candidate.trial not in fitted.trials:
            return ChosenSettings(threshold=threshold)
        uses_solver = get_method(name).prepare(data).grid.uses_solver
        epoch = None if uses_solver else candidate.epoch or None
        trial = fitted.trials[candidate.trial].settings()
        return ChosenSettings(trial=candidate.trial, epoch=epoch, threshold=threshold, **trial)

    def _metrics(self, outputs: Outputs, rows: Indices, split: str) -> Metrics:
        metrics = self._measure(outputs[DECISION].argmax(dim=1).numpy(), rows, split, outputs[RISK])
        return metrics.without_subgroup_curves() if split == "validation" else metrics

    def _measure(self, predictions: Indices, rows: Indices, split: str, logits: Tensor | None = None) -> Metrics:
        """Return all metrics, or only the accuracies without logits. Masked and repeated rows are left out."""
        grouping, scores, class_scores = self.grouping, None, None
        rows, kept = np.unique(rows, return_index=True)
        rows, kept = (indices[grouping.is_labelled[rows]] for indices in (rows, kept))
        groups = grouping.of("train" if split == "validation" and self.label.data.cross_validates else split, rows)
        if logits is not None:
            # With more than two classes, a row's score is the log odds of its own class.
            scored = groups.labels if grouping.positive is None else groups.classes.index(grouping.positive)
            index, logits = torch.as_tensor(scored).expand(len(rows))[:, None], logits[kept]
            scores = (logits.gather(1, index)[:, 0] - logits.scatter(1, index, -torch.inf).logsumexp(dim=1)).numpy()
            if grouping.positive is None and split == "test":
                class_scores = logits.double().log_softmax(dim=1).numpy()
        return measure(
            groups,
            predictions[kept],
            units=grouping.units(rows),
            train_sizes=grouping.train_sizes_of(groups),
            positive=grouping.positive,
            positive_is_arbitrary=grouping.positive_is_arbitrary,
            scores=scores,
            probabilities=None if scores is None else expit(scores),
            class_scores=class_scores,
            numbers={name: values[rows] for name, values in grouping.dataset.numbers.items()},
            min_group=grouping.min_group,
            findings=grouping.findings or 1,
            accuracy_only=scores is None,
        )


def score_labels(comparison: MethodComparison, setup: Setup, trainer: Trainer) -> dict[str, ScoredLabel]:
    """Score each finding of a comparison, or its single label, on the data's test rows."""
    test_rows = setup.grouping.dataset.where("test")
    return {
        finding: ScoredLabel.of(label, setup.groupings[finding], test_rows, trainer)
        for finding, label in comparison.labels.items()
    }


def over_findings(scored: dict[str, ScoredLabel]) -> dict[str, MultiLabelMethod]:
    """Return each method's results for all findings together."""
    methods = {}
    for name, first in next(iter(scored.values())).results.items():
        results = {finding: label.results[name] for finding, label in scored.items()}
        tests = {finding: result.test for finding, result in results.items() if isinstance(result, MethodResult)}
        methods[name] = MultiLabelMethod(
            method=name,
            description=first.description,
            needs=first.needs,
            settings={finding: result.settings for finding, result in results.items()},
            validation_score=sum(result.validation_score for result in results.values()) / len(results),
            validation=MultiLabelMetrics.of({finding: result.validation for finding, result in results.items()}),
            test=MultiLabelMetrics.of(tests) if tests else None,
        )
    return methods


def cross_validation_over_findings(
    scored: dict[str, ScoredLabel], by_fold: list[str]
) -> MultiLabelCrossValidation | None:
    results = {finding: result for finding, label in scored.items() if (result := label.cross_validation(by_fold))}
    if not results:
        return None
    metrics = MultiLabelMetrics.of({finding: result.recommended for finding, result in results.items()})
    return MultiLabelCrossValidation(folds=len(by_fold), recommended_by_fold=by_fold, recommended=metrics)
