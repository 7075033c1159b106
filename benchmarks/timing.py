"""Timing rivals in turns, so that a machine's slow minute hits them all."""

import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from unskew.engine.hardware import Hardware
from unskew.engine.loop import Plan, Task, fit


@dataclass(frozen=True)
class Ratio:
    measure: str
    against: str
    ours: float
    theirs: float
    unit: str

    def __str__(self) -> str:
        figures = f"{self.ours:,.4g} against {self.theirs:,.4g} {self.unit}"
        return f"{self.ours / self.theirs:6.2f}×  {self.measure}, against {self.against}: {figures}"


def seconds(rivals: Mapping[str, Callable[[], object]], rounds: int = 3, *, warm: bool = True) -> dict[str, float]:
    """Each rival's median time. `warm` adds a first round that does not count."""
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds + warm):
        for name, rival in rivals.items():
            started = time.perf_counter()
            rival()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(taken[warm:]) for name, taken in times.items()}


def train(task: Task, plan: Plan, hardware: Hardware) -> None:
    with tempfile.TemporaryDirectory() as folder:
        fit(task, plan, hardware, Path(folder, "checkpoint.pt"), lambda rows: None)


def one_epoch(task: Task, plan: Plan, hardware: Hardware, *, stock: bool = True) -> Callable[[], None]:
    """An epoch of the real loop, ending before its checkpoint. `stock` keeps the validation or measuring."""
    take_stock = task.end_epoch
    task.end_epoch = lambda epoch, loss: stock and take_stock(epoch, loss) and False  # type: ignore[method-assign]
    return lambda: train(task, replace(plan, epochs=1), hardware)
