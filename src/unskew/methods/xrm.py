"""Cross-risk minimisation (Pezeshki et al. 2024): groups inferred from the mistakes of twin models."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unskew.feedback import Advance
from unskew.files import remove, remove_partials
from unskew.methods.bench import Bench
from unskew.methods.grids import Trial
from unskew.methods.problem import Problem
from unskew.methods.sweep import CHECKPOINT, OUTCOME, lengthened
from unskew.metrics.halves import hold_out
from unskew.objectives.cross_risk import CrossRisk
from unskew.sampling.base import mixed_seed
from unskew.sampling.uniform import UniformSampler
from unskew.training.checkpoints import load_state, save_state
from unskew.training.loop import Task, fit

EPOCH_SHARE = 0.25  # the labels settle early


@dataclass(frozen=True)
class Missed:
    """Whether either twin gets each row wrong."""

    train: NDArray[np.bool_]
    validation: NDArray[np.bool_]


def find_missed(bench: Bench) -> Missed | None:
    """By the twins that flipped the most labels. None if all of them diverged."""
    jobs = twin_jobs(bench)
    bench.run("Inferring groups", jobs)
    outcomes = [load_state(bench.work / job.name / OUTCOME) for job in jobs]
    best = max(outcomes, key=lambda outcome: outcome["flips"])
    return Missed(best["train"].numpy(), best["validation"].numpy()) if best["flips"] >= 0 else None


def twin_jobs(bench: Bench) -> list["TwinJob"]:
    plan = bench.problem.plan
    problem = replace(bench.problem, plan=replace(plan, epochs=max(1, round(EPOCH_SHARE * plan.epochs))))
    trials = list(enumerate((Trial(*pair) for pair in bench.grid.pairs), start=1))
    width = max(1, problem.learner.side_by_side // 2)
    return [TwinJob(problem, dict(trials[at : at + width])) for at in range(0, len(trials), width)]


@dataclass(frozen=True)
class TwinJob:
    """A pair of twins for each trial."""

    title = "xrm, twins"

    problem: Problem
    trials: dict[int, Trial]

    @property
    def name(self) -> str:
        return f"twins/{min(self.trials)}"

    @property
    def rows(self) -> int:
        return self.problem.plan.epochs * len(lengthened(UniformSampler(len(self.problem.train_rows)), self.problem))

    def task(self) -> "TwinTask":
        return TwinTask(self.problem, list(self.trials.values()))

    def is_finished(self, work: Path) -> bool:
        return (work / self.name / OUTCOME).exists()

    def run(self, work: Path, advance: Advance) -> None:
        problem, folder, task = self.problem, work / self.name, self.task()
        problem.hardware.by_leader(lambda: remove_partials(folder))
        fit(task, problem.plan, problem.hardware, folder / CHECKPOINT, advance)
        task.model.eval()
        train, validation = (
            problem.learner.logits(task.model, rows).unflatten(0, (-1, 2))
            for rows in (problem.train_rows, problem.validation_rows)
        )
        flips = (task.objective.labels.cpu() != task.labels).sum(dim=1).where(train.sum(dim=(1, 2, 3)).isfinite(), -1)
        pair = int(flips.argmax())
        validation_labels = torch.from_numpy(problem.judges["as-given"].groups.labels)
        outcome = {
            "flips": int(flips[pair]),
            "train": (train[pair].argmax(dim=-1) != task.labels).any(dim=0),
            "validation": (validation[pair].argmax(dim=-1) != validation_labels).any(dim=0),
        }

        def save() -> None:
            save_state(outcome, folder / OUTCOME)
            remove(folder / CHECKPOINT)

        problem.hardware.by_leader(save)


class TwinTask(Task):
    objective: CrossRisk

    def __init__(self, problem: Problem, trials: list[Trial]) -> None:
        seed = problem.plan.seed
        self.problem, self.labels = problem, torch.from_numpy(problem.train.labels)
        self.model, self.optimizer = problem.learner.start([trial.pair() for trial in trials for _ in range(2)])
        self.sampler = lengthened(UniformSampler(len(self.labels), seed), problem)
        in_second = torch.from_numpy(hold_out(problem.train.labels, problem.train_units, 0.5, seed))
        self.objective = CrossRisk(self.labels, in_second, len(trials))
        self.generator = torch.Generator().manual_seed(mixed_seed(seed))  # the same in every process

    def inputs(self, rows: Tensor) -> Tensor:
        return self.problem.learner.inputs(self.problem.train_rows.index_select(0, rows))

    def loss(self, outputs: Tensor, rows: Tensor) -> Tensor:
        # A row that stands twice in a batch gets one chance, so that the order of two writes cannot matter.
        distinct, places = rows.unique(return_inverse=True)
        chances = torch.rand(len(distinct), generator=self.generator)[places]
        return self.objective(outputs, *map(self.problem.hardware.send, (rows, chances)))

    def end_epoch(self, epoch: int, loss: Tensor) -> bool:
        return bool(loss.isfinite().any())

    def latest(self) -> dict[str, float]:
        return {}

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"generator": self.generator.get_state()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.generator.set_state(state["generator"])
