"""Some trials of one method on the training loop, validated under every criterion."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from unskew.engine.learner import Weights
from unskew.engine.loop import Task
from unskew.methods.candidates import Candidate, judge_models
from unskew.methods.grids import Trial
from unskew.methods.problem import Problem
from unskew.metrics.rules import CRITERIA, Criterion
from unskew.sampling.base import EpochSampler


@dataclass
class Outcome:
    """What a job has recorded. Each tensor belongs to an epoch, and has a row a trial."""

    losses: list[Tensor] = field(default_factory=list)
    scores: list[Tensor] = field(default_factory=list)  # a column for each of CRITERIA
    predictions: dict[int, Tensor] = field(default_factory=dict)  # by validated epoch; a column a validation row
    failed_in: dict[int, int] = field(default_factory=dict)  # the epoch in which a trial stopped being finite
    best: dict[Criterion, Candidate] = field(default_factory=dict)

    def state_dict(self) -> dict[str, Any]:
        return vars(self) | {"best": {tuple(criterion): vars(best) for criterion, best in self.best.items()}}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        best = {Criterion(*criterion): Candidate(**fields) for criterion, fields in state["best"].items()}
        return replace(cls(**state), best=best)


class SupervisedTask(Task):
    def __init__(
        self, title: str, trials: dict[int, Trial], problem: Problem, sampler: EpochSampler, objective: nn.Module
    ) -> None:
        self.title, self.numbers, self.problem = title, list(trials), problem
        self.model, self.optimizer = problem.learner.start(list(map(Trial.pair, trials.values())))
        self.sampler, self.objective = sampler, objective
        self.targets = torch.from_numpy(np.stack([problem.train.labels, problem.train.ids]))
        self.outcome = Outcome()
        self.kept: dict[tuple[int, int], Weights] = {}  # the best candidates' weights, by trial and epoch

    def inputs(self, rows: Tensor) -> Tensor:
        return self.problem.learner.inputs(self.problem.train_rows.index_select(0, rows))

    def loss(self, outputs: Tensor, rows: Tensor) -> Tensor:
        labels, groups = self.problem.hardware.send(self.targets.index_select(1, rows))
        return self.objective(outputs, labels, groups)

    def end_epoch(self, epoch: int, loss: Tensor) -> bool:
        problem, outcome, epoch = self.problem, self.outcome, epoch + 1
        due = epoch % problem.validate_every == 0 or epoch == problem.plan.epochs
        logits = problem.learner.logits(self.model, problem.validation_rows) if due else None
        finite = (loss if logits is None else loss + logits.sum(dim=(1, 2))).isfinite().tolist()
        for number, is_finite in zip(self.numbers, finite, strict=True):
            if not is_finite:
                outcome.failed_in.setdefault(number, epoch)
        alive = [place for place, number in enumerate(self.numbers) if number not in outcome.failed_in]
        if not alive:
            return False
        outcome.losses.append(loss)
        outcome.scores.append(torch.full((len(self.numbers), len(CRITERIA)), torch.nan, dtype=torch.float64))
        if logits is not None:
            self._validate(logits.nan_to_num(), alive, epoch)
        return True

    def latest(self) -> dict[str, float]:
        scores = self.outcome.scores[-1][:, CRITERIA.index(self.problem.criterion)]
        return {
            f"{self.title}/trial-{number}/{name}": float(figures[place])
            for name, figures in (("loss", self.outcome.losses[-1]), ("validation", scores))
            for place, number in enumerate(self.numbers)
            if number not in self.outcome.failed_in and figures[place].isfinite()
        }

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"outcome": self.outcome.state_dict(), "kept": self.kept}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.outcome, self.kept = Outcome.from_state(state["outcome"]), state["kept"]

    def _validate(self, logits: Tensor, alive: list[int], epoch: int) -> None:
        outcome = self.outcome
        judged = judge_models(logits, self.numbers, epoch, self.problem, among=alive)
        outcome.scores[-1] = torch.from_numpy(np.stack([judged.scores[criterion] for criterion in CRITERIA], axis=1))
        compact = torch.uint8 if logits.shape[-1] <= 256 else torch.int16
        outcome.predictions[epoch] = torch.from_numpy(judged.predictions).to(compact)
        for criterion, candidate in judged.best.items():
            if criterion not in outcome.best or candidate.rank > outcome.best[criterion].rank:
                outcome.best[criterion] = candidate
        self.kept = {
            key: self.kept.get(key) or self.problem.learner.weights(self.model, self.numbers.index(key[0]))
            for key in {(best.trial, best.epoch) for best in outcome.best.values()}
        }
