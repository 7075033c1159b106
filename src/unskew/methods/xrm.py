"""Cross-risk minimisation (Pezeshki et al. 2024): groups inferred from the mistakes of twin models."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from unskew.engine.loop import Task
from unskew.methods.bench import Bench
from unskew.methods.grids import Trial
from unskew.methods.jobs import Job, lengthened, side_by_side
from unskew.methods.missed import Missed
from unskew.methods.problem import Problem
from unskew.metrics.halves import hold_out
from unskew.objectives.cross_risk import CrossRisk
from unskew.sampling.base import EpochSampler, mixed_seed
from unskew.sampling.uniform import UniformSampler

EPOCH_SHARE = 0.25  # the labels settle early


def find_missed(bench: Bench) -> Missed | None:
    """The rows that either twin gets wrong, of the twins that flipped the most labels. None if all diverged."""
    jobs = twin_jobs(bench)
    bench.run("Inferring groups", jobs)
    best = max((job.outcome(bench.work) for job in jobs), key=lambda outcome: outcome["flips"])
    return Missed(best["train"].numpy(), best["validation"].numpy()) if best["flips"] >= 0 else None


def twin_jobs(bench: Bench) -> list["TwinJob"]:
    plan = bench.problem.plan
    problem = replace(bench.problem, plan=replace(plan, epochs=max(1, round(EPOCH_SHARE * plan.epochs))))
    trials, width = [Trial(*pair) for pair in bench.grid.pairs], max(1, problem.learner.side_by_side // 2)
    return [TwinJob("xrm, twins", problem, some) for some in side_by_side(trials, width)]


@dataclass(frozen=True)
class TwinJob(Job):
    """A pair of twins for each trial."""

    @property
    def name(self) -> str:
        return f"twins/{min(self.trials)}"

    def sampler(self) -> EpochSampler:
        return lengthened(UniformSampler(len(self.problem.train_rows), self.problem.plan.seed), self.problem)

    def task(self) -> "TwinTask":
        return TwinTask(self.problem, list(self.trials.values()), self.sampler())

    def finish(self, task: "TwinTask", folder: Path) -> dict[str, Any]:
        problem = self.problem
        task.model.eval()
        train, validation = (
            problem.learner.logits(task.model, rows).unflatten(0, (-1, 2))
            for rows in (problem.train_rows, problem.validation_rows)
        )
        flips = (task.objective.labels.cpu() != task.labels).sum(dim=1).where(train.sum(dim=(1, 2, 3)).isfinite(), -1)
        pair = int(flips.argmax())
        validation_labels = torch.from_numpy(problem.judges["as-given"].groups.labels)
        return {
            "flips": int(flips[pair]),
            "train": (train[pair].argmax(dim=-1) != task.labels).any(dim=0),
            "validation": (validation[pair].argmax(dim=-1) != validation_labels).any(dim=0),
        }


class TwinTask(Task):
    objective: CrossRisk

    def __init__(self, problem: Problem, trials: list[Trial], sampler: EpochSampler) -> None:
        seed = problem.plan.seed
        self.problem, self.labels = problem, torch.from_numpy(problem.train.labels)
        self.model, self.optimizer = problem.learner.start([trial.pair() for trial in trials for _ in range(2)])
        self.sampler = sampler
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
