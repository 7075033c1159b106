"""A method's sweep: train every trial once, record everything on disk, and select afterwards."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from unskew.engine.checkpoints import load_state, save_state
from unskew.engine.learner import Weights
from unskew.feedback import Advance
from unskew.files import remove
from unskew.methods.bench import Bench
from unskew.methods.candidates import Candidate
from unskew.methods.catalog import Method
from unskew.methods.grids import Grid, Trial
from unskew.methods.jobs import OUTCOME, Job, lengthened, side_by_side
from unskew.methods.problem import Problem
from unskew.methods.supervised import Outcome, SupervisedTask
from unskew.metrics.rules import CRITERIA, Criterion
from unskew.sampling.base import EpochSampler


def trials_of(method: Method, grid: Grid) -> list[Trial]:
    """The base grid, crossed with the values of the method's own constant."""
    trials = [Trial(rate, decay) for rate, decay in grid.pairs]
    if method.tunes is None:
        return trials
    changes: list[dict[str, Any]] = [{method.tunes: value} for value in grid.constants[method.tunes]]
    return [replace(trial, **change) for trial in trials for change in changes]


@dataclass(frozen=True)
class SweepJob(Job):
    """It leaves the weights that some criterion may choose."""

    method: Method

    def sampler(self) -> EpochSampler:
        return lengthened(self.method.sampler(self.problem), self.problem)

    def task(self) -> SupervisedTask:
        objective = self.method.objective(self.problem.train, list(self.trials.values()))
        return SupervisedTask(self.title, self.trials, self.problem, self.sampler(), objective)

    def finish(self, task: SupervisedTask, folder: Path) -> dict[str, Any]:
        def save_weights() -> None:
            for (trial, epoch), weights in task.kept.items():
                save_state(weights, _weights_path(folder.parent, trial, epoch))

        self.problem.hardware.on_rank_zero(save_weights)
        return task.outcome.state_dict()

    def run(self, work: Path, advance: Advance) -> None:
        super().run(work, advance)
        self.problem.hardware.on_rank_zero(lambda: _drop_beaten_weights(work / self.title))


def jobs_of(title: str, method: Method, problem: Problem, trials: Sequence[Trial], first: int = 1) -> list[SweepJob]:
    return [
        SweepJob(title, problem, some, method) for some in side_by_side(trials, problem.learner.side_by_side, first)
    ]


def run_sweep(bench: Bench, jobs: Sequence[SweepJob]) -> "Sweep":
    bench.run(f"Training {jobs[0].title}", jobs)
    return Sweep(jobs, bench.work)


@dataclass(frozen=True)
class Sweep:
    """Finished jobs of one method, read from `work`."""

    jobs: Sequence[SweepJob]
    work: Path

    @cached_property
    def outcomes(self) -> list[Outcome]:
        return [Outcome.from_state(job.outcome(self.work)) for job in self.jobs]

    @cached_property
    def trials(self) -> dict[int, Trial]:
        return {number: trial for job in self.jobs for number, trial in job.trials.items()}

    @cached_property
    def best(self) -> dict[Criterion, Candidate]:
        """Empty if no trial finished an epoch."""
        return _best(self.outcomes)

    @property
    def failures(self) -> list[str]:
        return [
            f"trial {number} (learning rate {self.trials[number].learning_rate or 'automatic'}, weight decay "
            f"{self.trials[number].weight_decay:g}) diverged: its loss or outputs were NaN or infinite in epoch {epoch}"
            for outcome in self.outcomes
            for number, epoch in outcome.failed_in.items()
        ]

    def weights(self, candidate: Candidate) -> Weights:
        return load_state(_weights_path(self.work / self.jobs[0].title, candidate.trial, candidate.epoch))

    def history(self) -> pd.DataFrame:
        """A row an epoch and trial. Scores are blank for an epoch that was not validated."""
        columns = [f"{kind}:{rule}" for kind, rule in CRITERIA]
        rows: list[dict[str, Any]] = [
            {"method": self.jobs[0].title, "trial": number, **asdict(self.trials[number]), "epoch": epoch + 1}
            | {"loss": float(outcome.losses[epoch][place])}
            | dict(zip(columns, outcome.scores[epoch][place].tolist(), strict=True))
            for outcome, place, number, epochs in self._recorded()
            for epoch in range(epochs)
        ]
        return pd.DataFrame(rows)

    def validation_predictions(self) -> dict[int, NDArray[np.integer]]:
        """For each trial, validated epochs × validation rows."""
        found = {
            number: [of_epoch[place] for epoch, of_epoch in outcome.predictions.items() if epoch <= epochs]
            for outcome, place, number, epochs in self._recorded()
        }
        return {number: torch.stack(by_epoch).numpy() for number, by_epoch in found.items() if by_epoch}

    def _recorded(self) -> Iterator[tuple[Outcome, int, int, int]]:
        """Each trial's outcome, its place there, its number, and how many epochs it finished."""
        for job, outcome in zip(self.jobs, self.outcomes, strict=True):
            for place, number in enumerate(job.trials):
                yield outcome, place, number, outcome.failed_in.get(number, len(outcome.losses) + 1) - 1


def _best(outcomes: Sequence[Outcome]) -> dict[Criterion, Candidate]:
    found = [outcome.best for outcome in outcomes if outcome.best]
    return {key: max((best[key] for best in found), key=lambda best: best.rank) for key in CRITERIA if found}


def _weights_path(sweep_folder: Path, trial: int, epoch: int) -> Path:
    return sweep_folder / f"weights-{trial}-{epoch}.pt"


def _drop_beaten_weights(sweep_folder: Path) -> None:
    """A fine-tuning sweep would otherwise fill the disk with models that no criterion can choose.

    Only finished jobs' weights go, so other processes may be at work on the rest.
    """
    outcomes = [Outcome.from_state(load_state(path)) for path in sweep_folder.glob(f"*/{OUTCOME}")]
    wanted = {(best.trial, best.epoch) for best in _best(outcomes).values()}
    for key in {(best.trial, best.epoch) for outcome in outcomes for best in outcome.best.values()} - wanted:
        remove(_weights_path(sweep_folder, *key))
