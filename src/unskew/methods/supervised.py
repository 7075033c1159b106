"""Some trials of one method on the training loop, validated after every epoch under every criterion."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from unskew.methods.candidates import Candidate, decide
from unskew.methods.catalog import METHODS
from unskew.methods.grids import Trial
from unskew.methods.problem import Problem
from unskew.metrics.rules import CRITERIA, RULES, Criterion
from unskew.sampling.base import EpochSampler
from unskew.sampling.repeated import RepeatedSampler
from unskew.training.learner import Weights
from unskew.training.loop import Task


@dataclass(frozen=True)
class Job:
    """Trials that train side by side, by their numbers within the method's sweep."""

    method: str
    trials: dict[int, Trial]

    @property
    def name(self) -> str:
        return f"{self.method}-{min(self.trials)}"

    def sampler(self, problem: Problem) -> EpochSampler:
        sampler = METHODS[self.method].sampler(problem)
        passes = math.ceil(problem.learner.min_steps / math.ceil(len(sampler) / problem.plan.batch_size))
        return sampler if passes == 1 else RepeatedSampler(sampler, passes)


@dataclass
class Outcome:
    """What a job has recorded. Each list has an entry an epoch, and each entry a row a trial."""

    losses: list[Tensor] = field(default_factory=list)
    scores: list[Tensor] = field(default_factory=list)  # a column for each of CRITERIA
    predictions: list[Tensor] = field(default_factory=list)  # a column for each validation row
    failed_in: dict[int, int] = field(default_factory=dict)  # the epoch in which a trial stopped being finite
    best: dict[Criterion, Candidate] = field(default_factory=dict)

    def state_dict(self) -> dict[str, Any]:
        return vars(self) | {"best": {tuple(criterion): vars(best) for criterion, best in self.best.items()}}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        best = {Criterion(*criterion): Candidate(**fields) for criterion, fields in state["best"].items()}
        return cls(**state | {"best": best})  # type: ignore[arg-type]


class SupervisedTask(Task):
    def __init__(self, job: Job, problem: Problem) -> None:
        trials = list(job.trials.values())
        self.problem, self.method, self.numbers = problem, job.method, list(job.trials)
        self.model, self.optimizer = problem.learner.start(
            [trial.learning_rate for trial in trials], [trial.weight_decay for trial in trials]
        )
        self.sampler = job.sampler(problem)
        self.objective = METHODS[job.method].objective(problem.train, trials)
        self.targets = torch.from_numpy(np.stack([problem.train.labels, problem.train.ids]))
        self.outcome = Outcome()
        self.kept: dict[tuple[int, int], Weights] = {}  # the best candidates' weights, by trial and epoch

    def inputs(self, rows: Tensor) -> Tensor:
        return self.problem.learner.inputs(self.problem.train_rows.index_select(0, rows))

    def loss(self, outputs: Tensor, rows: Tensor) -> Tensor:
        labels, groups = self.problem.hardware.send(self.targets.index_select(1, rows))
        return self.objective(outputs, labels, groups)

    def end_epoch(self, epoch: int, loss: Tensor) -> bool:
        problem, outcome = self.problem, self.outcome
        logits = problem.learner.logits(self.model, problem.validation_rows)
        for number, finite in zip(self.numbers, (loss + logits.sum(dim=(1, 2))).isfinite().tolist(), strict=True):
            if not finite:
                outcome.failed_in.setdefault(number, epoch + 1)
        alive = [place for place, number in enumerate(self.numbers) if number not in outcome.failed_in]
        if not alive:
            return False

        scores = {}
        for kind, judge in problem.judges.items():
            predictions, thresholds = decide(logits.nan_to_num(), problem, judge)
            hits = judge.hits(predictions)
            by_rule = {rule: judge.score(hits, rule).tolist() for rule in RULES}
            for rule, score in by_rule.items():
                scores[Criterion(kind, rule)] = score
                mean = by_rule["group-mean"]
                place = max(alive, key=list(zip(score, mean, strict=True)).__getitem__)
                found = Candidate(
                    score[place], mean[place], epoch + 1, self.numbers[place], logits[place].clone(), thresholds[place]
                )
                self._consider(found, Criterion(kind, rule))
            if kind == "as-given":
                compact = torch.uint8 if logits.shape[-1] <= 256 else torch.int16
                outcome.predictions.append(torch.from_numpy(predictions).to(compact))
        outcome.losses.append(loss)
        outcome.scores.append(torch.tensor([scores[criterion] for criterion in CRITERIA], dtype=torch.float64).T)
        self._keep_weights()
        return True

    def latest(self) -> dict[str, float]:
        scores = self.outcome.scores[-1][:, CRITERIA.index(self.problem.criterion)]
        return {
            f"{self.method}/trial-{number}/{name}": float(figures[place])
            for name, figures in (("loss", self.outcome.losses[-1]), ("validation", scores))
            for place, number in enumerate(self.numbers)
            if number not in self.outcome.failed_in
        }

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"outcome": self.outcome.state_dict(), "kept": self.kept}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.outcome, self.kept = Outcome.from_state(state["outcome"]), state["kept"]

    def _consider(self, candidate: Candidate, criterion: Criterion) -> None:
        if criterion not in self.outcome.best or candidate.rank > self.outcome.best[criterion].rank:
            self.outcome.best[criterion] = candidate

    def _keep_weights(self) -> None:
        self.kept = {
            key: self.kept.get(key) or self.problem.learner.weights(self.model, self.numbers.index(key[0]))
            for key in {(best.trial, best.epoch) for best in self.outcome.best.values()}
        }
