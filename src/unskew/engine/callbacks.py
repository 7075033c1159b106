"""Optional additions to the training loop: checkpoints, logging and progress."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from unskew.engine.loggers import Logger, metric_name
from unskew.engine.storage import load_state, save_state
from unskew.engine.task import Task
from unskew.feedback import Advance, note
from unskew.files import remove_partials

TIME_SHARE = 0.03  # the largest fraction of training time that is spent on checkpoints


class Callback:
    def on_train_start(self, task: Task) -> None: ...

    def on_step_end(self, rows: int) -> None: ...

    def on_epoch_end(self, task: Task) -> None: ...

    def on_train_end(self, task: Task) -> None: ...


@dataclass
class Checkpoint(Callback):
    """Resumes from `path`, and saves there after every epoch unless that would take too much of the time."""

    path: Path
    next_save: float = 0.0

    def on_train_start(self, task: Task) -> None:
        task.hardware.on_rank_zero(lambda: remove_partials(self.path.parent, self.path.name))
        if task.hardware.broadcast(self.path.exists()):
            saved = load_state(self.path)
            task.load_state_dict(saved["task"])
            task.epoch = saved["epochs"]
            note(f"Resuming after epoch {task.epoch}.")

    def on_epoch_end(self, task: Task) -> None:
        def save() -> None:
            if (start := time.monotonic()) >= self.next_save:
                save_state({"epochs": task.epoch, "task": task.state_dict()}, self.path)
                self.next_save = start + (time.monotonic() - start) / TIME_SHARE

        task.hardware.on_rank_zero(save)


@dataclass
class LogMetrics(Callback):
    loggers: Sequence[Logger]

    def on_epoch_end(self, task: Task) -> None:
        if self.loggers:
            self.log(task.metrics(), task.epoch)

    def log(self, metrics: dict[str, float], step: int) -> None:
        for logger in self.loggers:
            logger.log_metrics({metric_name(name): value for name, value in metrics.items()}, step)


@dataclass
class ReportProgress(Callback):
    """Counts the rows that were trained on, and those of the epochs that resuming or stopping early skips."""

    advance: Advance

    def on_train_start(self, task: Task) -> None:
        self.advance((task.epoch - task.first_epoch) * len(task.sampler))

    def on_step_end(self, rows: int) -> None:
        self.advance(rows)

    def on_train_end(self, task: Task) -> None:
        self.advance((task.final_epoch - task.epoch) * len(task.sampler))
