"""Choosing among the methods on validation rows, and only then judging them on test rows."""

from dataclasses import asdict, dataclass, replace

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from unskew.data.grouping import Grouping
from unskew.methods.candidates import Candidate, shifted, validation_predictions
from unskew.methods.entries import Entry
from unskew.methods.names import ERM
from unskew.methods.problem import Problem
from unskew.metrics.groups import Indices
from unskew.metrics.intervals import Floats
from unskew.metrics.measure import measure
from unskew.metrics.results import Metrics
from unskew.results import ChosenSettings, MethodResult, Selection
from unskew.runs.record import BalancedTrial
from unskew.selection.ties import clearly_better


@dataclass(frozen=True)
class Scored:
    """A method's result, and its chosen model's logits with the threshold folded in."""

    result: MethodResult
    validation_logits: Tensor  # for all the validation rows
    test_logits: Tensor


def recommend(entries: list[Entry], problem: Problem) -> tuple[Entry, list[str]]:
    """The best on validation, ERM on an exact tie; and the others that validation cannot tell from it."""
    chosen = {entry.method: entry.best[problem.criterion] for entry in entries}
    best = max(
        entries, key=lambda entry: (chosen[entry.method].score, entry.method == ERM, chosen[entry.method].group_mean)
    )
    predictions = {
        name: validation_predictions(candidate, problem, problem.judge) for name, candidate in chosen.items()
    }
    leader = predictions.pop(best.method)
    rule = problem.criterion.select
    return best, [name for name, rival in predictions.items() if not clearly_better(leader, rival, problem.judge, rule)]


def score(entry: Entry, problem: Problem, grouping: Grouping) -> Scored:
    test = grouping.rows("test")
    models = {(candidate.trial, candidate.epoch, candidate.variant): candidate for candidate in entry.best.values()}
    raw = {key: entry.logits(candidate, torch.from_numpy(test)) for key, candidate in sorted(models.items())}

    def test_logits(candidate: Candidate) -> Tensor:
        return shifted(raw[candidate.trial, candidate.epoch, candidate.variant], candidate.threshold, problem.positive)

    selections = []
    for criterion, candidate in entry.best.items():
        metrics = _measure(test_logits(candidate).argmax(dim=1).numpy(), "test", grouping)
        selections.append(
            Selection(
                **criterion._asdict(),
                settings=_settings(entry, candidate),
                validation_score=candidate.score,
                test_n=metrics.n,
                test_accuracy=metrics.accuracy,
                test_accuracy_interval=metrics.accuracy_interval,
                test_worst_group_accuracy=metrics.worst_group_accuracy,
                test_worst_group_interval=metrics.worst_group_interval,
            )
        )
    chosen = entry.best[problem.criterion]
    validation = shifted(chosen.logits, chosen.threshold, problem.positive)
    result = MethodResult(
        method=entry.method,
        settings=_settings(entry, chosen),
        trials=len(entry.trials),
        failed_trials=entry.failures,
        selected_on=entry.selected_on,
        validation_score=chosen.score,
        validation=_measure_logits(validation[problem.judge.rows], "validation", grouping),
        test=_measure_logits(test_logits(chosen), "test", grouping),
        selections=selections,
    )
    if entry.fitted_on_validation:
        validation = shifted(entry.logits(chosen, problem.validation_rows), chosen.threshold, problem.positive)
    return Scored(result, validation, test_logits(chosen))


def balanced_diagnosis(entries: list[Entry], grouping: Grouping) -> list[BalancedTrial]:
    """Each downsampling trial's validation accuracy by group, after its last epoch."""
    sweep = next((entry.sweep for entry in entries if entry.method == "downsample"), None)
    if sweep is None or not all(map(grouping.knows_attributes, ("train", "validation"))):
        return []
    as_given = replace(grouping, validation="as-given")
    return [
        BalancedTrial(
            settings=ChosenSettings(trial=number, **asdict(sweep.trials[number])),
            groups=_measure(epochs[-1].astype(np.intp), "validation", as_given).groups,
        )
        for number, epochs in sweep.validation_predictions().items()
    ]


def _settings(entry: Entry, candidate: Candidate) -> ChosenSettings:
    threshold = None if candidate.threshold is None else float(expit(candidate.threshold))
    if candidate.trial not in entry.trials:
        return ChosenSettings(threshold=threshold)
    trial = asdict(entry.trials[candidate.trial])
    return ChosenSettings(trial=candidate.trial, epoch=candidate.epoch or None, threshold=threshold, **trial)


def _measure_logits(logits: Tensor, split: str, grouping: Grouping) -> Metrics:
    scores = None
    if grouping.positive is not None:
        positive = grouping.groups.classes.index(grouping.positive)
        scores = (logits[:, positive].double() - logits[:, 1 - positive].double()).numpy()
    return _measure(logits.argmax(dim=1).numpy(), split, grouping, scores)


def _measure(predictions: Indices, split: str, grouping: Grouping, scores: Floats | None = None) -> Metrics:
    groups = grouping.of(split)
    return measure(
        groups,
        predictions,
        units=grouping.units(grouping.rows(split)),
        train_sizes=grouping.train_sizes_of(groups),
        positive=grouping.positive,
        scores=scores,
        min_group=grouping.min_group,
    )
