"""A method once it has run: its best model under every criterion, whichever way it came by them."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NoReturn, Self

from torch import Tensor

from unskew.engine.learner import Weights
from unskew.methods.candidates import Candidate, judge_models, shifted, with_best_threshold
from unskew.methods.grids import Trial
from unskew.methods.problem import Problem
from unskew.methods.sweep import Sweep
from unskew.metrics.rules import Criterion, SelectedOn
from unskew.models.encoder import Classifier


@dataclass(frozen=True)
class Entry:
    """`logits` and `classifier` leave a candidate's threshold out. `best` is empty if every trial diverged."""

    method: str
    best: dict[Criterion, Candidate]
    logits: Callable[[Candidate, Tensor], Tensor]  # for rows of the data set
    classifier: Callable[[Candidate], Classifier]
    trials: dict[int, Trial] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    sweep: Sweep | None = None  # its own, where it has one
    selected_on: SelectedOn = "attributes"
    fitted_on_validation: bool = False  # then a candidate's own logits are held-out ones, and not the model's

    @classmethod
    def failed(cls, method: str, failures: list[str]) -> Self:
        def no_model(*_: object) -> NoReturn:
            raise LookupError(f"{method} has no model")

        return cls(method, {}, no_model, no_model, failures=failures)

    def model(self, problem: Problem) -> Classifier:
        """The chosen model. Its threshold is folded into its bias, so that its largest logit is its prediction."""
        candidate = self.best[problem.criterion]
        model = self.classifier(candidate)
        model.head.bias.data = shifted(model.head.bias.data, candidate.threshold, problem.positive)
        return model


def from_weights(
    method: str,
    best: dict[Criterion, Candidate],
    weights: Callable[[Candidate], Weights],
    trials: dict[int, Trial],
    problem: Problem,
) -> Entry:
    return Entry(
        method,
        best,
        lambda candidate, rows: problem.learner.predict(weights(candidate), rows),
        lambda candidate: problem.learner.classifier(weights(candidate)),
        trials,
        selected_on=problem.selected_on,
    )


def swept(sweep: Sweep) -> Entry:
    job = sweep.jobs[0]
    entry = from_weights(job.title, sweep.best, sweep.weights, sweep.trials, job.problem)
    return replace(entry, failures=sweep.failures, sweep=sweep)


def thresholded(method: str, erm: Entry, problem: Problem) -> Entry:
    best = {criterion: with_best_threshold(candidate, problem, criterion) for criterion, candidate in erm.best.items()}
    return replace(erm, method=method, best=best, sweep=None)


def untouched(method: str, classifier: Classifier, logits_of: Callable[[Tensor], Tensor], problem: Problem) -> Entry:
    best = judge_models(logits_of(problem.validation_rows)[None], [0], 0, problem).best
    return Entry(
        method,
        best,
        lambda _, rows: logits_of(rows),
        lambda _: copy.deepcopy(classifier),
        selected_on=problem.selected_on,
    )
