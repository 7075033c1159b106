"""Timing rivals in turns, so that a machine's slow minute hits them all."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import torch

from unskew.engine.task import Task
from unskew.engine.trainer import train


@dataclass(frozen=True)
class Ratio:
    measure: str
    against: str
    ours: float
    theirs: float
    unit: str

    def __str__(self) -> str:
        ours, theirs = (f"{value:,.0f}" if value >= 1000 else f"{value:.4g}" for value in (self.ours, self.theirs))
        figures = f"{ours} against {theirs} {self.unit}"
        return f"{self.ours / self.theirs:6.2f}×  {self.measure}, against {self.against}: {figures}"


def seconds(rivals: Mapping[str, Callable[[], object]], rounds: int = 3, *, warm: bool = True) -> dict[str, float]:
    """Each rival's median time. `warm` adds a first round that does not count."""
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds + warm):
        for name, rival in rivals.items():
            started = time.perf_counter()
            rival()
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(taken[warm:]) for name, taken in times.items()}


def one_epoch(task: Task, *, validate: bool = True) -> Callable[[], None]:
    """Return a function that runs one epoch of the real loop, with or without its validation or speed measurement."""
    task.config = replace(task.config, epochs=1)
    if not validate:
        task.end_epoch = lambda loss: False  # type: ignore[method-assign]

    def run() -> None:
        task.epoch = 0
        train(task)

    return run
