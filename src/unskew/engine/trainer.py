"""The training loop, for supervised and contrastive training alike, and the trainer that runs jobs with it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor, nn

from unskew.engine.callbacks import Callback, Checkpoint, LogMetrics, ReportProgress
from unskew.engine.devices import deterministic_kernels
from unskew.engine.hardware import Hardware
from unskew.engine.loggers import Logger
from unskew.engine.storage import FolderStore, Store
from unskew.engine.task import Job, Rounds, Task
from unskew.feedback import Advance, track
from unskew.files import remove
from unskew.sampling.base import mixed_seed

T = TypeVar("T")


def train(task: Task, callbacks: Sequence[Callback] = ()) -> None:
    """Train a task for its remaining epochs.

    All randomness in an epoch follows from the seed and the epoch's number, so a checkpoint needs no generator state.
    """
    config, hardware, fabric = task.config, task.hardware, task.hardware.fabric
    task.objective.to(hardware.device)
    model = fabric.setup_module(task.model) if fabric else task.model
    base_rates = [group.setdefault("initial_lr", group["lr"]) for group in task.optimizer.param_groups]
    for callback in callbacks:
        callback.on_train_start(task)

    gpus = [hardware.device] if hardware.device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus), deterministic_kernels() if hardware.deterministic else nullcontext():
        for epoch in range(task.epoch, task.final_epoch):
            torch.manual_seed(mixed_seed(config.seed, epoch, hardware.rank))
            task.sampler.set_epoch(epoch)
            batches = task.sampler.batches(epoch, config.batch_size)
            total = torch.zeros((), device=hardware.device)
            task.model.train()
            for step, rows in enumerate(batches):
                factor = config.learning_rate_factor((epoch + (step + 0.5) / len(batches)) / config.epochs)
                for group, rate in zip(task.optimizer.param_groups, base_rates, strict=True):
                    group["lr"] = rate * factor
                total = total + train_step(task, model, rows) * len(rows)
                for callback in callbacks:
                    callback.on_step_end(len(rows))

            task.epoch = epoch + 1
            task.model.eval()
            if fabric:  # batch-norm statistics drift apart in the last step
                for buffer in task.model.buffers():
                    torch.distributed.broadcast(buffer, src=0)
            if not task.end_epoch(total.cpu() / sum(map(len, batches))):
                break
            for callback in callbacks:
                callback.on_epoch_end(task)
    for callback in callbacks:
        callback.on_train_end(task)


def train_step(task: Task, model: nn.Module, rows: Tensor) -> Tensor:
    """Take one gradient step on the batch with these rows, and return its loss."""
    loss = task.loss(model, rows)
    task.optimizer.zero_grad()
    # Each process holds the whole loss but only its own rows' part of the gradient, and DDP averages gradients.
    (loss.sum() * task.hardware.world_size).backward()
    task.optimizer.step()
    return loss.detach()


class Executor(Protocol):
    """Runs named functions in other processes, such as Slurm jobs. Each is given a trainer for its own hardware."""

    def __call__(self, description: str, functions: Mapping[str, Callable[["Trainer"], T]]) -> list[T]: ...


@dataclass
class Trainer:
    """Runs jobs, in this process or through an `executor`, and keeps their results in `store`.

    With a `folder`, results and checkpoints are kept there, so that an interrupted run can resume. Without one,
    nothing is written to disk.
    """

    hardware: Hardware
    folder: Path | None = None
    executor: Executor | None = None
    loggers: Sequence[Logger] = ()
    store: Store = field(init=False)

    def __post_init__(self) -> None:
        self.store = {} if self.folder is None else FolderStore(self.folder / "results")

    def run(self, jobs: Iterable[Job] | Rounds, description: str) -> None:
        """Run the jobs whose results are not in the store yet. Jobs of the same name run once."""
        if not isinstance(jobs, Rounds):
            jobs = Rounds([pending := self._pending(jobs)], sum(job.size for job in pending))
        with track(description, jobs.size) if jobs.size and not self.executor else nullcontext(_ignore) as advance:
            for own in jobs.rounds:
                pending = self._pending(own)
                advance(sum(job.size for job in own) - sum(job.size for job in pending))
                if pending and self.executor:
                    self.executor(description, {job.name: partial(_run_one, job) for job in pending})
                    continue
                for job in pending:
                    if solved := job.solve(self.hardware):
                        results, metrics = solved
                        LogMetrics(self.loggers).log(metrics, step=1)
                        advance(job.size)
                    else:
                        job.restore(task := job.task(self.hardware), self.store)
                        train(task, self.callbacks(f"checkpoints/{job.name}", advance))
                        results = job.results(task)
                        del task  # free its network before the next one is built
                    self.save(results, job.obsolete)
                    if self.folder:
                        self.hardware.on_rank_zero(partial(remove, self.folder / f"checkpoints/{job.name}.pt"))

    def _pending(self, jobs: Iterable[Job]) -> list[Job]:
        by_name = {job.name: job for job in jobs}
        return [by_name[name] for name in self.hardware.broadcast([name for name in by_name if name not in self.store])]

    def call(self, description: str, function: Callable[["Trainer"], T]) -> T:
        """Call a function that needs the hardware, such as an evaluation, where the jobs run."""
        return self.executor(description, {description: function})[0] if self.executor else function(self)

    def callbacks(self, checkpoint: str, advance: Advance) -> list[Callback]:
        checkpoints = [Checkpoint(self.folder / f"{checkpoint}.pt")] if self.folder else []
        return [LogMetrics(self.loggers), *checkpoints, ReportProgress(advance)]

    def save(self, entries: dict[str, Any], drop: Callable[[Store], set[str]]) -> None:
        """Add entries to the store, and then delete those that `drop` names. Only one process writes to a folder."""

        def write() -> None:
            self.store.update(entries)
            for key in drop(self.store):
                with suppress(KeyError):  # it was dropped earlier
                    del self.store[key]

        if self.folder:
            self.hardware.on_rank_zero(write)
        else:
            write()


def _run_one(job: Job, trainer: Trainer) -> None:
    trainer.run([job], f"Training {job.name}")


def _ignore(rows: int) -> None:
    """Discard progress updates. It is used when this process trains nothing, and so shows no progress bar."""
