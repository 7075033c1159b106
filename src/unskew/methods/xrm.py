"""Cross-risk minimisation (Pezeshki et al. 2024), which infers groups from the errors of twin models."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from unskew.engine.hardware import Hardware
from unskew.engine.sources import evaluate, load_inputs
from unskew.engine.task import Task
from unskew.engine.trainer import Trainer
from unskew.methods.erm import ERM
from unskew.objectives.cross_risk import CrossRisk
from unskew.sampling.base import mixed_seed
from unskew.selection.data import InferredGroups, TrainingData
from unskew.selection.sweep import SweepJob

EPOCH_SHARE = 0.25  # the flipped labels settle early


def xrm_groups(trainer: Trainer, data: TrainingData) -> InferredGroups | None:
    """Return each row's label or, if a twin misclassifies it, that twin's prediction. None if all pairs diverged.

    The pair of twins that flipped most labels is used.
    """
    jobs = twin_jobs(data)
    trainer.run(jobs, "Inferring groups")
    best = max((trainer.store[job.name] for job in jobs), key=lambda result: result["flips"])
    return InferredGroups(best["train"].numpy(), best["validation"].numpy()) if best["flips"] >= 0 else None


def twin_jobs(data: TrainingData) -> list["TwinJob"]:
    data = replace(data, grid=replace(data.grid, halving=False))  # twins are not validated
    jobs = ERM().jobs(data.with_config(epochs=max(1, round(EPOCH_SHARE * data.config.epochs))))
    return [TwinJob("xrm, twins", job.method, job.data, job.trials, job.sampler) for job in jobs]


class TwinJob(SweepJob):
    """Trains a pair of twins for each trial."""

    def task(self, hardware: Hardware) -> "TwinTask":
        return TwinTask(self, hardware)

    def results(self, task: Any) -> dict[str, Any]:
        data = self.data
        train, validation = (
            evaluate(task.model, task.inputs, rows, task.hardware).unflatten(0, (-1, 2))
            for rows in (data.rows, data.validation_rows)
        )
        flips = (task.objective.labels.cpu() != data.targets).sum(dim=1).where(train.sum(dim=(1, 2, 3)).isfinite(), -1)
        pair, validation_targets = int(flips.argmax()), torch.from_numpy(data.validation["as-given"].groups.labels)
        predictions = {
            "train": _wrong_prediction(train[pair], data.targets),
            "validation": _wrong_prediction(validation[pair], validation_targets),
        }
        return {self.name: {"flips": int(flips[pair]), **predictions}}

    def obsolete(self, store: object) -> set[str]:
        return set()


def _wrong_prediction(logits: Tensor, labels: Tensor) -> Tensor:
    first, second = logits.argmax(dim=-1)
    return first.where(first != labels, second)


class TwinTask(Task):
    def __init__(self, job: TwinJob, hardware: Hardware) -> None:
        data = self.data = job.data
        self.config, self.hardware, self.sampler = data.config, hardware, job.sampler
        self.model, self.optimizer = data.create([trial for trial in job.trials.values() for _ in range(2)], hardware)
        self.inputs = data.learner.training_source(hardware)
        in_second = torch.from_numpy(data.hold_out(0.5))
        self.objective = CrossRisk(data.targets, in_second, len(job.trials))
        self.generator = torch.Generator().manual_seed(mixed_seed(data.config.seed))  # the same in every process

    def loss(self, model: nn.Module, rows: Tensor) -> Tensor:
        inputs = load_inputs(self.inputs, self.data.rows[self.hardware.shard(rows)], self.hardware)
        # A row that is drawn twice in a batch gets one random number, so that the order of two writes cannot matter.
        distinct, inverse = rows.unique(return_inverse=True)
        chances = torch.rand(len(distinct), generator=self.generator)[inverse]
        return self.objective(self.forward(model, inputs, len(rows)), *map(self.hardware.send, (rows, chances)))

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"generator": self.generator.get_state()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.generator.set_state(state["generator"])
