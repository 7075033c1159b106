"""The one training loop. A method differs from another in its sampler and its objective, not here."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from unskew.engine.checkpoints import Checkpoint
from unskew.engine.hardware import Hardware
from unskew.engine.loggers import metric_name
from unskew.engine.schedules import Schedule
from unskew.feedback import Advance
from unskew.sampling.base import EpochSampler, mixed_seed

MOMENTUM = 0.9


@dataclass(frozen=True)
class Plan:
    epochs: int
    batch_size: int  # rows over all processes
    schedule: Schedule
    seed: int


class Task(ABC):
    """What is trained. The model's outputs are … × rows × values, and it may be several models side by side."""

    model: nn.Module
    optimizer: Optimizer
    sampler: EpochSampler
    objective: nn.Module

    @abstractmethod
    def inputs(self, rows: Tensor) -> Tensor:
        """The model's input for these rows, on its device."""

    @abstractmethod
    def loss(self, outputs: Tensor, rows: Tensor) -> Tensor:
        """Score a whole batch, whichever processes made its outputs: one loss, or one for each model."""

    @abstractmethod
    def end_epoch(self, epoch: int, loss: Tensor) -> bool:
        """Take stock, with the model in evaluation mode, and say whether to go on."""

    @abstractmethod
    def latest(self) -> dict[str, float]:
        """The figures of the epoch that has just ended, for the loggers."""

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name).state_dict() for name in ("model", "optimizer", "sampler", "objective")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in ("model", "optimizer", "sampler", "objective"):
            getattr(self, name).load_state_dict(state[name])


def fit(task: Task, plan: Plan, hardware: Hardware, checkpoint_path: Path, advance: Advance) -> None:
    """Train `task`, from its checkpoint if there is one. `advance` is told of the rows that are done.

    All randomness in an epoch follows from the seed and the epoch's number, so no generator needs saving.
    """
    fabric = hardware.fabric
    task.objective.to(hardware.device)
    model, optimizer = fabric.setup(task.model, task.optimizer)
    full_rates = [group["lr"] for group in task.optimizer.param_groups]
    checkpoint, first_epoch = Checkpoint(checkpoint_path, hardware), 0
    if saved := checkpoint.load():
        task.load_state_dict(saved["task"])
        first_epoch = saved["epochs"]
        advance(first_epoch * len(task.sampler))

    with torch.random.fork_rng(devices=[hardware.device] if hardware.device.type == "cuda" else []):
        for epoch in range(first_epoch, plan.epochs):
            torch.manual_seed(mixed_seed(plan.seed, epoch, fabric.global_rank))
            task.sampler.set_epoch(epoch)
            batches = task.sampler.batches(epoch, plan.batch_size)
            total = torch.zeros((), device=hardware.device)
            task.model.train()
            for step, rows in enumerate(batches):
                factor = plan.schedule((epoch + (step + 0.5) / len(batches)) / plan.epochs)
                for group, rate in zip(task.optimizer.param_groups, full_rates, strict=True):
                    group["lr"] = rate * factor
                inputs = task.inputs(hardware.shard(rows))
                with hardware.autocast():
                    outputs = model(inputs)
                loss = task.loss(hardware.all_gather(outputs.float(), len(rows)), rows)
                optimizer.zero_grad()
                # Each process holds the whole loss but only its own rows' part of the gradient, and DDP averages.
                fabric.backward(loss.sum() * fabric.world_size)
                optimizer.step()
                total = total + loss.detach() * len(rows)
                advance(len(rows))

            task.model.eval()
            _agree_on_buffers(task.model, hardware)
            if not task.end_epoch(epoch, total.cpu() / sum(map(len, batches))):
                advance((plan.epochs - epoch - 1) * len(task.sampler))
                return
            for logger in hardware.loggers:
                logger.log_metrics({metric_name(name): value for name, value in task.latest().items()}, epoch + 1)
            checkpoint.save_if_due(lambda done=epoch + 1: {"epochs": done, "task": task.state_dict()})  # type: ignore[misc]


def _agree_on_buffers(model: nn.Module, hardware: Hardware) -> None:
    """Batch norm's statistics drift apart in the last step, and the model that is judged must be the one saved."""
    if hardware.fabric.world_size > 1:
        for buffer in model.buffers():
            torch.distributed.broadcast(buffer, src=0)
