"""Timing a few steps, to estimate how long a whole run takes."""

import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor

from unskew.engine.hardware import Hardware
from unskew.engine.task import Task
from unskew.engine.trainer import train_step

ENOUGH_SECONDS = 0.3
MIN_STEPS, MAX_STEPS = 3, 24


def training_time(task: Task) -> float:
    """Return the median training time per sample, in seconds, after one warm-up step."""
    task.objective.to(task.hardware.device)
    task.model.train()
    times: list[float] = []
    start = _now(task.hardware)
    with torch.random.fork_rng(devices=[]):
        for rows in task.sampler.batches(0, task.config.batch_size)[:MAX_STEPS]:
            before = _now(task.hardware)
            train_step(task, task.model, rows)
            times.append((_now(task.hardware) - before) / len(rows))
            if len(times) >= MIN_STEPS and before - start > ENOUGH_SECONDS:
                break
    return statistics.median(times[1:] or times)


def evaluation_time(evaluate: Callable[[Tensor], object], rows: Tensor, hardware: Hardware) -> float:
    """Return the evaluation time per sample, in seconds, after one warm-up pass."""
    evaluate(rows)
    start = _now(hardware)
    evaluate(rows)
    return (_now(hardware) - start) / len(rows)


def _now(hardware: Hardware) -> float:
    if hardware.device.type != "cpu":
        torch.accelerator.synchronize(hardware.device)
    return time.perf_counter()
