"""Timing a few steps, for an estimate of the whole."""

import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor

from unskew.engine.hardware import Hardware
from unskew.engine.loop import Plan, Task, fit

ENOUGH_SECONDS = 0.3
FEWEST_STEPS, MOST_STEPS = 3, 24


class _Timed(Exception):
    """Ends the training."""


def training_pace(task: Task, plan: Plan, hardware: Hardware) -> float:
    """Seconds a row, over the first steps of the real loop. The very first is left out, since it sets things up."""
    most = min(MOST_STEPS, len(task.sampler.batches(0, plan.batch_size)))
    paces: list[float] = []
    started = last = _now(hardware)

    def advance(rows: int) -> None:
        nonlocal last
        before, last = last, _now(hardware)
        paces.append((last - before) / rows)
        if len(paces) == most or (len(paces) >= FEWEST_STEPS and last - started > ENOUGH_SECONDS):
            raise _Timed

    with tempfile.TemporaryDirectory() as folder, suppress(_Timed):
        fit(task, plan, hardware, Path(folder, "checkpoint"), advance)
    return statistics.median(paces[1:] or paces)


def evaluation_pace(evaluate: Callable[[Tensor], object], rows: Tensor, hardware: Hardware) -> float:
    """Seconds a row, at the second time of asking."""
    evaluate(rows)
    started = _now(hardware)
    evaluate(rows)
    return (_now(hardware) - started) / len(rows)


def _now(hardware: Hardware) -> float:
    if hardware.device.type != "cpu":
        torch.accelerator.synchronize(hardware.device)
    return time.perf_counter()
