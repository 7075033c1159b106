"""Successive halving (Jamieson and Talwalkar 2016): a sweep's worse trials stop after their first epochs.

Trials compete only within one method's sweep. A trial that continues trains exactly as it would have without a pause.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor
from torch.utils._pytree import tree_map_only

from unskew.engine.hardware import Hardware
from unskew.engine.storage import Store
from unskew.engine.task import Job, Rounds
from unskew.engine.trainer import Trainer
from unskew.selection.data import TrainingData
from unskew.selection.sweep import SweepJob
from unskew.selection.task import History, SupervisedTask

LAST_ROUND = 0.2  # the share of the epochs after which one trial is left; each earlier round ends twice as early


@dataclass(frozen=True)
class Round(Job):
    """Trains a job from epoch `start` to epoch `end`. Then it either stores the job's results, or pauses it."""

    job: SweepJob
    start: int
    end: int
    pauses: bool

    @property
    def name(self) -> str:
        return f"{self.job.name}, score at {self.end}" if self.pauses else self.job.name

    @property
    def size(self) -> int:
        return (self.end - self.start) * len(self.job.sampler)

    def task(self, hardware: Hardware) -> SupervisedTask:
        # A paused trial has its weights, so it needs no probe to start from.
        return SupervisedTask(self.job, hardware) if self.start else self.job.task(hardware)

    def restore(self, task: SupervisedTask, store: Store) -> None:
        if self.start:
            task.load_state_dict(store[self._state_key(self.start)])
        task.epoch = task.first_epoch = self.start
        task.last_epoch = self.start if task.history.diverged else self.end

    def results(self, task: SupervisedTask) -> dict[str, Any]:
        if not self.pauses:
            return self.job.results(task)
        # On a GPU, a store that is a dictionary would otherwise keep every paused network in the GPU's memory.
        state = tree_map_only(Tensor, Tensor.cpu, task.state_dict())
        return {self._state_key(self.end): state, self.name: _rank(task.history, self.job.data)}

    def obsolete(self, store: Store) -> set[str]:
        return {self._state_key(self.start)} | (set() if self.pauses else self.job.obsolete(store))

    def _state_key(self, epoch: int) -> str:
        return f"{self.job.name}, state at {epoch}"


def _rank(history: History, data: TrainingData) -> tuple[float, ...]:
    """Return a paused trial's sort key, by the rule that will select among the finished ones."""
    return () if history.diverged or not history.best else history.best[data.criterion].rank


def with_halving(jobs: Iterable[SweepJob], trainer: Trainer) -> Iterable[Job] | Rounds:
    """Arrange these jobs in rounds of successive halving, to be passed to `Trainer.run`.

    If no sweep among them uses halving, the jobs are returned as a plain list.
    """
    sweeps = by_sweep(jobs)
    if not any(map(round_ends, sweeps)):
        return [job for sweep in sweeps for job in sweep]
    unfinished = trainer.hardware.broadcast([any(job.name not in trainer.store for job in one) for one in sweeps])
    sweeps = [sweep for sweep, is_unfinished in zip(sweeps, unfinished, strict=True) if is_unfinished]
    size = sum(epochs * len(sweep[0].sampler) for sweep in sweeps for epochs in planned_epochs(sweep))
    # A cluster gets one job array per round. Otherwise sweeps run in turn, as each paused trial holds a network.
    batches = [sweeps] if trainer.executor else [[sweep] for sweep in sweeps]
    return Rounds((jobs for batch in batches for jobs in _rounds(batch, trainer.store)), size)


def by_sweep(jobs: Iterable[SweepJob]) -> list[list[SweepJob]]:
    """Group jobs by their sweep. Jobs of the same name count once."""
    sweeps: dict[str, dict[str, SweepJob]] = {}
    for job in jobs:
        sweeps.setdefault(job.data.prefix + job.title, {})[job.name] = job
    return [list(sweep.values()) for sweep in sweeps.values()]


def round_ends(sweep: Sequence[SweepJob]) -> list[int]:
    """Return the epochs after which the worse half of a sweep's remaining trials stop. Each is a validated epoch."""
    data, config = sweep[0].data, sweep[0].data.config
    if not (data.grid.halving and sweep[0].method.stops_trials):
        return []
    ends = [0]
    for later_rounds in reversed(range(math.ceil(math.log2(len(sweep))))):
        end = max(ends[-1] + 1, round(config.epochs * LAST_ROUND / 2**later_rounds))
        ends.append(math.ceil(end / config.validate_every) * config.validate_every)
    return [end for end in ends[1:] if end < config.epochs]


def planned_epochs(sweep: Sequence[SweepJob]) -> list[int]:
    """Return how many epochs a sweep's jobs will train for, from the best job to the worst."""
    epochs, remaining = [sweep[0].data.config.epochs] * len(sweep), len(sweep)
    for end in round_ends(sweep):
        stopped = remaining // 2
        epochs[remaining - stopped : remaining] = [end] * stopped
        remaining -= stopped
    return epochs


def _rounds(sweeps: Sequence[Sequence[SweepJob]], store: Store) -> Iterator[list[Round]]:
    """Yield the first round of all these sweeps, and then each later one, once the one before it has run."""
    ends = [[*round_ends(sweep), sweep[0].data.config.epochs] for sweep in sweeps]
    rounds = [[Round(job, 0, own[0], len(own) > 1) for job in sweep] for sweep, own in zip(sweeps, ends, strict=True)]
    while any(rounds):
        yield [one for own in rounds for one in own]
        rounds = [_next_round(*pair, store) for pair in zip(rounds, ends, strict=True)]


def _next_round(finished: Sequence[Round], ends: list[int], store: Store) -> list[Round]:
    """Continue the better half of the paused jobs. The others train no further, and only store their results."""
    paused = sorted((one for one in finished if one.pauses), key=lambda one: store[one.name], reverse=True)
    if not paused:
        return []
    start, continuing = paused[0].end, math.ceil(len(paused) / 2)
    end = ends[ends.index(start) + 1]
    stopped = [replace(one, start=start, pauses=False) for one in paused[continuing:]]
    return stopped + [Round(one.job, start, end, end < ends[-1]) for one in paused[:continuing]]
