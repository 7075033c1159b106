"""The result of fitting one method: its best model under every criterion."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from torch import Tensor

from unskew.engine.learner import Learner, Weights
from unskew.engine.trainer import Trainer
from unskew.metrics.rules import Criterion, SelectedOn
from unskew.selection.candidates import Best, Candidate, best_of
from unskew.selection.grids import Trial
from unskew.selection.sweep import Sweep, SweepJob

Heads = dict[tuple[int, int], Tensor]  # linear heads, by trial and epoch


@dataclass(frozen=True)
class FittedMethod:
    """`best` is empty if every trial diverged. The weights themselves stay in the trainer's store."""

    learner: Learner
    best: Best
    selected_on: SelectedOn
    trials: dict[int, Trial] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    sweep: Sweep | None = None
    heads: Heads = field(default_factory=dict)  # of every candidate, if `TrainingData.keep_heads` is set

    @classmethod
    def from_jobs(cls, jobs: Sequence[SweepJob], trainer: Trainer) -> Self:
        """Collect the results of a sweep's finished jobs."""
        sweep, data = Sweep(jobs, trainer.store), jobs[0].data
        heads = {key: head for history in sweep.histories for key, head in history.heads.items()}
        best = best_of(history.best for history in sweep.histories)
        return cls(data.learner, best, data.selected_on, sweep.trials, sweep.failures, sweep, heads)

    def weights(self, candidate: Candidate, trainer: Trainer) -> Weights:
        weights = trainer.store[candidate.key] if candidate.key else {}
        return weights if candidate.head is None else self.learner.with_head(weights, candidate.head)

    def logits(self, candidate: Candidate, rows: Tensor, trainer: Trainer) -> Tensor:
        """Return a candidate's logits for rows of the source, before its threshold is applied."""
        learner, weights = self.learner, self.weights(candidate, trainer)
        return trainer.call("Predicting", lambda worker: learner.predict(weights, rows, worker.hardware))

    def logits_by_criterion(self, rows: Tensor, trainer: Trainer) -> dict[Criterion, Tensor]:
        """Return the logits of each criterion's best candidate. Criteria often agree, and then share the work."""
        by_model, by_criterion = {}, {}
        for criterion, candidate in self.best.items():
            model = candidate.key, id(candidate.head)
            if model not in by_model:
                by_model[model] = self.logits(candidate, rows, trainer)
            by_criterion[criterion] = by_model[model]
        return by_criterion

    def all_heads(self, criterion: Criterion, trainer: Trainer) -> Heads:
        """Return the heads that cross-validation chooses among. A method that lists none offers its best one."""
        if self.heads or not self.best:
            return self.heads
        return {(0, 0): self.learner.head(self.weights(self.best[criterion], trainer))}

    def features(self, candidate: Candidate, rows: Tensor, trainer: Trainer) -> Tensor:
        """Return the inputs of a candidate's last layer for rows of the source."""
        learner, weights = self.learner, self.weights(candidate, trainer)
        return trainer.call("Extracting features", lambda worker: learner.features(weights, rows, worker.hardware))
