"""Trials that train side by side in one process, and leave their outcome in the folder of the job's name."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unskew.engine.checkpoints import load_state, save_state
from unskew.engine.loop import Task, fit
from unskew.feedback import Advance
from unskew.files import remove, remove_partials
from unskew.methods.grids import Trial
from unskew.methods.problem import Problem
from unskew.sampling.base import EpochSampler
from unskew.sampling.repeated import RepeatedSampler

OUTCOME, CHECKPOINT = "outcome.pt", "checkpoint.pt"


@dataclass(frozen=True)
class Job(ABC):
    """`trials` are by their numbers within the sweep called `title`."""

    title: str
    problem: Problem
    trials: dict[int, Trial]

    @property
    def name(self) -> str:
        return f"{self.title}/{min(self.trials)}"

    @property
    def rows(self) -> int:
        """How many it draws in all."""
        return self.problem.plan.epochs * len(self.sampler())

    @abstractmethod
    def sampler(self) -> EpochSampler: ...

    @abstractmethod
    def task(self) -> Task: ...

    @abstractmethod
    def finish(self, task: Any, folder: Path) -> dict[str, Any]:
        """The outcome of its own task, once trained. Every process calls it."""

    def is_finished(self, work: Path) -> bool:
        return (work / self.name / OUTCOME).exists()

    def outcome(self, work: Path) -> dict[str, Any]:
        return load_state(work / self.name / OUTCOME)

    def run(self, work: Path, advance: Advance) -> None:
        """Train, or go on training."""
        folder, task, hardware = work / self.name, self.task(), self.problem.hardware
        hardware.on_rank_zero(lambda: remove_partials(folder))
        fit(task, self.problem.plan, hardware, folder / CHECKPOINT, advance)
        outcome = self.finish(task, folder)
        hardware.on_rank_zero(lambda: save_state(outcome, folder / OUTCOME))
        hardware.on_rank_zero(lambda: remove(folder / CHECKPOINT))


def side_by_side(trials: Sequence[Trial], width: int, first: int = 1) -> list[dict[int, Trial]]:
    """The trials by number, `width` to a job."""
    numbered = list(enumerate(trials, start=first))
    return [dict(numbered[at : at + width]) for at in range(0, len(numbered), width)]


def lengthened(sampler: EpochSampler, problem: Problem) -> EpochSampler:
    """The sampler, with as many passes an epoch as give the learner its fewest steps."""
    passes = math.ceil(problem.learner.min_steps / math.ceil(len(sampler) / problem.plan.batch_size))
    return sampler if passes == 1 else RepeatedSampler(sampler, passes)
