"""A method once it has run: its best model under every criterion, whichever way it came by them."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from torch import Tensor

from unskew.methods.candidates import Candidate, shifted, untrained, with_best_threshold
from unskew.methods.catalog import AS_IS, THRESHOLDED
from unskew.methods.grids import Trial
from unskew.methods.problem import Problem
from unskew.methods.sweep import Sweep
from unskew.metrics.rules import CRITERIA, Criterion
from unskew.models.encoder import Classifier


@dataclass(frozen=True)
class Entry:
    """`logits` and `classifier` leave a candidate's threshold out."""

    method: str
    best: dict[Criterion, Candidate]
    logits: Callable[[Candidate, Tensor], Tensor]  # for rows of the data set
    classifier: Callable[[Candidate], Classifier]
    trials: dict[int, Trial] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    sweep: Sweep | None = None  # its own, where it has one

    def model(self, problem: Problem) -> Classifier:
        """The chosen model. Its threshold is folded into its bias, so that its largest logit is its prediction."""
        candidate = self.best[problem.criterion]
        model = self.classifier(candidate)
        model.head.bias.data = shifted(model.head.bias.data, candidate.threshold, problem.positive)
        return model


def swept(method: str, sweep: Sweep, problem: Problem) -> Entry:
    return Entry(
        method,
        sweep.best,
        lambda candidate, rows: problem.learner.predict(sweep.weights(candidate), rows),
        lambda candidate: problem.learner.classifier(sweep.weights(candidate)),
        sweep.trials,
        sweep.failures,
        sweep,
    )


def thresholded(erm: Entry, problem: Problem) -> Entry:
    best = {criterion: with_best_threshold(candidate, problem, criterion) for criterion, candidate in erm.best.items()}
    return replace(erm, method=THRESHOLDED, best=best, sweep=None)


def as_is(classifier: Classifier, logits_of: Callable[[Tensor], Tensor], problem: Problem) -> Entry:
    logits = logits_of(problem.validation_rows)
    best = {criterion: untrained(logits, problem, criterion) for criterion in CRITERIA}
    return Entry(AS_IS, best, lambda _, rows: logits_of(rows), lambda _: copy.deepcopy(classifier))
