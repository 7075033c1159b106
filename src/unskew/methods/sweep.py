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

from unskew.feedback import Advance
from unskew.files import remove, remove_partials
from unskew.methods.candidates import Candidate
from unskew.methods.catalog import METHODS
from unskew.methods.grids import Grid, Trial
from unskew.methods.problem import Problem
from unskew.methods.supervised import Job, Outcome, SupervisedTask
from unskew.metrics.rules import CRITERIA, Criterion
from unskew.training.checkpoints import load_state, save_state
from unskew.training.learner import Weights
from unskew.training.loop import fit

OUTCOME, CHECKPOINT = "outcome.pt", "checkpoint.pt"


def trials_of(method: str, grid: Grid) -> dict[int, Trial]:
    """The base grid, crossed with the values of the method's own constant, numbered from 1."""
    trials = [Trial(rate, decay) for rate, decay in grid.pairs if rate is not None]
    if METHODS[method].tunes == "margin_scale":
        trials = [replace(trial, margin_scale=scale) for trial in trials for scale in grid.margin_scales]
    elif METHODS[method].tunes == "adjustment":
        trials = [replace(trial, adjustment=adjustment) for trial in trials for adjustment in grid.adjustments]
    return dict(enumerate(trials, start=1))


def jobs_of(method: str, grid: Grid, side_by_side: int) -> list[Job]:
    trials = list(trials_of(method, grid).items())
    return [Job(method, dict(trials[start : start + side_by_side])) for start in range(0, len(trials), side_by_side)]


def is_finished(job: Job, work: Path) -> bool:
    return (work / job.name / OUTCOME).exists()


def run_job(job: Job, problem: Problem, work: Path, advance: Advance) -> None:
    """Train a job, or the rest of it, and leave its outcome and its best weights in its folder under `work`."""
    folder, task = work / job.name, SupervisedTask(job, problem)
    problem.hardware.by_leader(lambda: remove_partials(folder))
    fit(task, problem.plan, problem.hardware, folder / CHECKPOINT, advance)

    def save() -> None:
        for (trial, epoch), weights in task.kept.items():
            save_state(weights, folder / f"weights-{trial}-{epoch}.pt")
        save_state(task.outcome.state_dict(), folder / OUTCOME)
        remove(folder / CHECKPOINT)

    problem.hardware.by_leader(save)


@dataclass(frozen=True)
class Sweep:
    """Finished jobs of one method, read from `work`."""

    jobs: Sequence[Job]
    work: Path

    @cached_property
    def outcomes(self) -> list[Outcome]:
        return [Outcome.from_state(load_state(self.work / job.name / OUTCOME)) for job in self.jobs]

    @cached_property
    def trials(self) -> dict[int, Trial]:
        return {number: trial for job in self.jobs for number, trial in job.trials.items()}

    @cached_property
    def best(self) -> dict[Criterion, Candidate]:
        """Empty if no trial finished an epoch."""
        found = [outcome.best for outcome in self.outcomes if outcome.best]
        return {key: max((best[key] for best in found), key=lambda best: best.rank) for key in CRITERIA if found}

    @property
    def failures(self) -> list[str]:
        return [
            f"trial {number} (learning rate {self.trials[number].learning_rate:g}, weight decay "
            f"{self.trials[number].weight_decay:g}) diverged: its loss or outputs were NaN or infinite in epoch {epoch}"
            for outcome in self.outcomes
            for number, epoch in outcome.failed_in.items()
        ]

    def weights(self, candidate: Candidate) -> Weights:
        return load_state(self._weights_path(candidate))

    def drop_beaten_weights(self) -> None:
        """A fine-tuning sweep would otherwise fill the disk with models that no criterion can choose."""
        wanted = {self._weights_path(best) for best in self.best.values()}
        for job in self.jobs:
            for path in set((self.work / job.name).glob("weights-*.pt")) - wanted:
                remove(path)

    def history(self) -> pd.DataFrame:
        """A row an epoch and trial."""
        columns = [f"{kind}:{rule}" for kind, rule in CRITERIA]
        rows: list[dict[str, Any]] = [
            {"method": self.jobs[0].method, "trial": number, **asdict(self.trials[number]), "epoch": epoch + 1}
            | {"loss": float(outcome.losses[epoch][place])}
            | dict(zip(columns, outcome.scores[epoch][place].tolist(), strict=True))
            for outcome, place, number, epochs in self._recorded()
            for epoch in range(epochs)
        ]
        return pd.DataFrame(rows)

    def validation_predictions(self) -> dict[int, NDArray[np.integer]]:
        """For each trial, epochs × validation rows."""
        return {
            number: torch.stack([of_epoch[place] for of_epoch in outcome.predictions[:epochs]]).numpy()
            for outcome, place, number, epochs in self._recorded()
            if epochs
        }

    def _recorded(self) -> Iterator[tuple[Outcome, int, int, int]]:
        """Each trial's outcome, its place there, its number, and how many epochs it finished."""
        for job, outcome in zip(self.jobs, self.outcomes, strict=True):
            for place, number in enumerate(job.trials):
                yield outcome, place, number, outcome.failed_in.get(number, len(outcome.losses) + 1) - 1

    def _weights_path(self, candidate: Candidate) -> Path:
        job = next(job for job in self.jobs if candidate.trial in job.trials)
        return self.work / job.name / f"weights-{candidate.trial}-{candidate.epoch}.pt"
