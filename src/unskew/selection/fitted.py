"""The result of fitting one method: its best model under every criterion."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from torch import Tensor

from unskew.engine.learner import Learner, Weights
from unskew.engine.trainer import Trainer
from unskew.metrics.rules import Criterion, SelectedOn
from unskew.selection.candidates import Best, Candidate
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
        return cls(data.learner, sweep.best, data.selected_on, sweep.trials, sweep.failures, sweep, heads)

    def weights(self, candidate: Candidate, trainer: Trainer) -> Weights:
        weights = trainer.store[candidate.key] if candidate.key else {}
        return weights if candidate.head is None else self.learner.with_head(weights, candidate.head)

    def logits(self, candidate: Candidate, rows: Tensor, trainer: Trainer) -> Tensor:
        """Return a candidate's logits for rows of the source, before its threshold is applied."""
        learner, weights = self.learner, self.weights(candidate, trainer)
        return trainer.call("Predicting", lambda there: learner.predict(weights, rows, there.hardware))

    def logits_by_criterion(self, rows: Tensor, trainer: Trainer) -> dict[Criterion, Tensor]:
        """Return the logits of each criterion's best candidate. Criteria often agree, and then share the work."""
        models = {key: (one.key, id(one.head)) for key, one in self.best.items()}
        logits = {
            model: self.logits(self.best[key], rows, trainer)
            for model, key in {v: k for k, v in models.items()}.items()
        }
        return {key: logits[model] for key, model in models.items()}

    def all_heads(self, criterion: Criterion, trainer: Trainer) -> Heads:
        """Return the heads that cross-validation chooses among. A method that lists none offers its best one."""
        if self.heads or not self.best:
            return self.heads
        return {(0, 0): self.learner.head(self.weights(self.best[criterion], trainer))}

    def features(self, candidate: Candidate, rows: Tensor, trainer: Trainer) -> Tensor:
        """Return the inputs of a candidate's last layer for rows of the source."""
        learner, weights = self.learner, self.weights(candidate, trainer)
        return trainer.call("Extracting features", lambda there: learner.features(weights, rows, there.hardware))
