"""Measuring fitted methods on the validation set and, once one has been recommended, on the test set."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from unskew.comparison.methods import MethodComparison
from unskew.data.grouping import Grouping
from unskew.engine.trainer import Trainer
from unskew.methods.registry import describe, get_method
from unskew.metrics.groups import Indices
from unskew.metrics.intervals import Floats
from unskew.metrics.measure import measure
from unskew.metrics.results import Metrics
from unskew.results import BalancedTrial, ChosenSettings, CrossValidation, MethodResult, Selection, ValidatedMethod
from unskew.selection.candidates import Candidate, apply_threshold
from unskew.selection.fitted import FittedMethod


@dataclass(frozen=True)
class ScoredMethod:
    """A method's results, and the logits of its selected model with the threshold applied."""

    result: MethodResult
    validation_logits: Tensor  # for all validation rows
    test_logits: Tensor


def validation_result(name: str, comparison: MethodComparison, grouping: Grouping) -> ValidatedMethod:
    fitted, data = comparison.fitted[name], comparison.data
    chosen = fitted.best[data.criterion]
    logits = apply_threshold(chosen.logits, chosen.threshold, data.positive)
    if comparison.out_of_fold and not data.frozen:
        grouping = grouping.validated_on(data.validation_rows.numpy())
    return ValidatedMethod(
        method=name,
        description=describe(get_method(name)),
        needs=get_method(name).needs.value,
        settings=_settings(fitted, chosen),
        trials=len(fitted.trials),
        failed_trials=fitted.failures,
        selected_on=fitted.selected_on,
        validation_score=chosen.score,
        validation=measure_logits(logits[data.validation[data.criterion.validation].rows], "validation", grouping),
    )


def score_on_test(
    validated: ValidatedMethod, comparison: MethodComparison, grouping: Grouping, trainer: Trainer
) -> ScoredMethod:
    """Evaluate the model that each criterion selects on the test set."""
    fitted, data = comparison.fitted[validated.method], comparison.data
    oof, tested_out_of_fold = comparison.out_of_fold, grouping.source_of("test") == "train"
    if oof and tested_out_of_fold:
        test_logits = oof.logits[validated.method]
    else:
        raw = fitted.logits_by_criterion(torch.from_numpy(grouping.rows("test")), trainer)
        test_logits = {key: apply_threshold(raw[key], one.threshold, data.positive) for key, one in fitted.best.items()}
    selections = []
    for criterion, candidate in fitted.best.items():
        metrics = _measure(test_logits[criterion].argmax(dim=1).numpy(), "test", grouping)
        selections.append(
            Selection(
                **criterion._asdict(),
                settings=_settings(fitted, candidate),
                validation_score=candidate.score,
                test_n=metrics.n,
                test_accuracy=metrics.accuracy,
                test_accuracy_interval=metrics.accuracy_interval,
                test_worst_group_accuracy=metrics.worst_group_accuracy,
                test_worst_group_interval=metrics.worst_group_interval,
            )
        )
    chosen = fitted.best[data.criterion]
    logits = fitted.logits(chosen, data.validation_rows, trainer) if fitted.fitted_on_validation else chosen.logits
    if oof and not tested_out_of_fold:  # the out-of-fold metrics then stand beside those of the table's test split
        metrics = measure_logits(oof.logits[validated.method][data.criterion], "validation", grouping)
        validated = validated.model_copy(update={"validation": metrics})
    test = measure_logits(test_logits[data.criterion], "test", grouping)
    result = MethodResult(**dict(validated), test=test, selections=selections)
    return ScoredMethod(result, apply_threshold(logits, chosen.threshold, data.positive), test_logits[data.criterion])


def cross_validation_result(comparison: MethodComparison, grouping: Grouping) -> CrossValidation | None:
    """Measure the recommendation itself, by pooling the predictions of each fold's own recommended model."""
    if (oof := comparison.out_of_fold) is None:
        return None
    metrics = measure_logits(oof.recommended_logits, grouping.out_of_fold_role, grouping)
    return CrossValidation(folds=len(oof.recommended), recommended_by_fold=oof.recommended, recommended=metrics)


def compact(result: MethodResult) -> MethodResult:
    """Keep only the curves of all test rows. That is enough for methods that a report does not plot."""
    validation = result.validation.model_copy(update={"curves": []})
    return result.model_copy(update={"validation": validation, "test": result.test.without_subgroup_curves()})


def balanced_diagnosis(comparison: MethodComparison, grouping: Grouping) -> list[BalancedTrial]:
    """Return each downsampling trial's validation accuracy by group, after its last epoch."""
    sweep = comparison.fitted["downsample"].sweep if "downsample" in comparison.fitted else None
    if sweep is None or not all(map(grouping.knows_attributes, ("train", "validation"))):
        return []
    as_given = replace(grouping, validation="as-given")
    return [
        BalancedTrial(
            settings=ChosenSettings(trial=number, **sweep.trials[number].settings()),
            groups=_measure(epochs[-1].astype(np.intp), "validation", as_given).groups,
        )
        for number, epochs in sweep.validation_predictions().items()
    ]


def measure_logits(logits: Tensor, split: str, grouping: Grouping) -> Metrics:
    """Return all metrics of a split. With more than two classes, a row's score is the log odds of its own class."""
    logits, groups = logits.double(), grouping.of(split)
    scored = groups.labels if grouping.positive is None else groups.classes.index(grouping.positive)
    own = torch.as_tensor(scored).expand(len(logits))[:, None]
    scores = (logits.gather(1, own)[:, 0] - logits.scatter(1, own, -torch.inf).logsumexp(dim=1)).numpy()
    metrics = _measure(logits.argmax(dim=1).numpy(), split, grouping, scores)
    return metrics.without_subgroup_curves() if split == "validation" else metrics


def _settings(fitted: FittedMethod, candidate: Candidate) -> ChosenSettings:
    threshold = None if candidate.threshold is None else float(expit(candidate.threshold))
    if candidate.trial not in fitted.trials:
        return ChosenSettings(threshold=threshold)
    trial = fitted.trials[candidate.trial].settings()
    return ChosenSettings(trial=candidate.trial, epoch=candidate.epoch or None, threshold=threshold, **trial)


def _measure(predictions: Indices, split: str, grouping: Grouping, scores: Floats | None = None) -> Metrics:
    """Return all metrics, or only the accuracies if there are no scores."""
    groups, rows = grouping.of(split), grouping.rows(split)
    return measure(
        groups,
        predictions,
        units=grouping.units(rows),
        train_sizes=grouping.train_sizes_of(groups),
        positive=grouping.positive,
        positive_is_arbitrary=grouping.positive_is_arbitrary,
        scores=scores,
        probabilities=None if scores is None else expit(scores),
        numbers={name: values[rows] for name, values in grouping.dataset.numbers.items()},
        min_group=grouping.min_group,
        findings=grouping.findings or 1,
        accuracy_only=scores is None,
    )
