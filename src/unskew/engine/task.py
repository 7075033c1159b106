"""What the training loop trains."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from unskew.engine.config import TrainConfig
from unskew.engine.hardware import Hardware
from unskew.engine.storage import Store
from unskew.errors import UnskewError
from unskew.sampling.base import EpochSampler

_STATEFUL = ("model", "optimizer", "sampler", "objective")

T = TypeVar("T")
MAX_GRAPHS = 64  # per function; each kind of objective in a comparison needs its own


class Task(ABC):
    """A model with its optimiser, sampler and loss. The model may be several models that train side by side."""

    config: TrainConfig
    hardware: Hardware
    model: nn.Module
    optimizer: Optimizer
    sampler: EpochSampler
    objective: nn.Module
    epoch = 0  # the number of finished epochs
    first_epoch = 0  # a job may train only some of the epochs, and leave the rest to another
    last_epoch: int | None = None

    @property
    def final_epoch(self) -> int:
        """The number of finished epochs at which the training loop returns."""
        return self.config.epochs if self.last_epoch is None else self.last_epoch

    @abstractmethod
    def loss(self, model: nn.Module, rows: Tensor) -> Tensor:
        """Return the loss of the batch with these rows, or one loss per model. `model` may be wrapped for DDP."""

    def end_epoch(self, loss: Tensor) -> bool:
        """Validate or measure the model, which is in evaluation mode. Return whether training should continue."""
        return bool(loss.isfinite().any())

    def metrics(self) -> dict[str, float]:
        """Return the last epoch's metrics, for the loggers."""
        return {}

    def compiled(self, method: Callable[..., T], rows: Tensor) -> Callable[..., T]:
        """Return `method`, compiled under `--compile` unless this is a last batch of another size."""
        return compiled(method) if self.hardware.compile and len(rows) == self.config.batch_size else method

    def forward(self, model: nn.Module, inputs: Tensor, batch_size: int) -> Tensor:
        """Run the model on this process's inputs, and return the float32 outputs of the whole batch."""
        with self.hardware.autocast():
            outputs = model(inputs)
        return self.hardware.all_gather(outputs.float(), batch_size)

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name).state_dict() for name in _STATEFUL}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in _STATEFUL:
            getattr(self, name).load_state_dict(state[name])


class Job(ABC):
    """A picklable description of a task, which can be sent to another process. Its result is stored under `name`."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of rows that it draws over all epochs."""

    def solve(self, hardware: Hardware) -> tuple[dict[str, Any], dict[str, float]] | None:
        """Return the entries to store and the metrics to log, if they can be had without the training loop."""
        return None

    @abstractmethod
    def task(self, hardware: Hardware) -> Task: ...

    def restore(self, task: Any, store: Store) -> None:  # noqa: B027
        """Continue a new task from the state that an earlier job has stored, if this job follows one."""

    @abstractmethod
    def results(self, task: Any) -> dict[str, Any]:
        """Return the entries to store for the trained task. The one under `name` must come last."""

    def obsolete(self, store: Store) -> set[str]:
        """Return the keys that nothing needs any more, now that this job has finished."""
        return set()


@dataclass(frozen=True)
class Rounds:
    """Lists of jobs to run one after another. `rounds` may be a generator that reads the earlier rounds' results."""

    rounds: Iterable[Sequence[Job]]
    size: int  # the number of rows that all the rounds draw


def compiled(method: Any) -> Callable[..., Any]:
    """Return a bound method in compiled form. The trials of a sweep share its graph."""

    def call(*arguments: Any) -> Any:
        try:
            with torch._dynamo.config.patch(cache_size_limit=MAX_GRAPHS):
                return _compiled(method.__func__)(method.__self__, *arguments)
        except torch._dynamo.exc.TorchDynamoException as error:
            reason = str(getattr(error, "inner_exception", error)).strip().partition("\n")[0]
            raise UnskewError(f"torch cannot compile this training step: {reason}\nLeave --compile out.") from error

    return call


@functools.cache
def _compiled(function: Callable[..., T]) -> Callable[..., T]:
    return torch.compile(function, dynamic=False)
