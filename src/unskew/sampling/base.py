"""The base classes of all samplers, whose draws depend only on the seed and the epoch, and the plain samplers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Sampler


class EpochSampler(Sampler[int], ABC):
    """A torch `Sampler` without random state, so that all processes and resumed runs draw the same rows.

    Subclasses implement `__len__` and `draw`. Each iteration yields the current epoch's rows and advances the epoch.
    """

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed
        self.epoch = 0

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def draw(self, epoch: int) -> Tensor:
        """Return the row indices of an epoch, in order."""

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def generator(self, epoch: int) -> torch.Generator:
        return torch.Generator().manual_seed(mixed_seed(self.seed, epoch))

    def __iter__(self) -> Iterator[int]:
        rows = self.draw(self.epoch)
        self.epoch += 1
        return iter(rows.tolist())

    def batches(self, epoch: int, batch_size: int) -> list[Tensor]:
        """Return an epoch's rows in batches. A last batch of one row joins the previous one: batch norm needs two."""
        batches = list(self.draw(epoch).split(batch_size))
        if len(batches) > 1 and len(batches[-1]) == 1:
            batches[-2:] = [torch.cat(batches[-2:])]
        return batches

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the result of `state_dict`. Most samplers have no state."""


def mixed_seed(*numbers: int) -> int:
    """Combine several integers into one seed, such that (1, 0) and (0, 1) give unrelated random streams."""
    return int(np.random.SeedSequence([len(numbers), *numbers]).generate_state(1)[0])


def rows_by_group(groups: Tensor) -> tuple[Tensor, ...]:
    """Return the row indices of each non-empty group, given the group of each row.

    >>> rows_by_group(torch.tensor([2, 0, 2]))
    (tensor([1]), tensor([0, 2]))
    """
    groups = torch.as_tensor(groups)
    return groups.argsort(stable=True).split(groups.unique(return_counts=True)[1].tolist())


class ShuffledSampler(EpochSampler):
    """Yields the same row indices, `rows`, in a new order in every epoch.

    >>> sorted(ShuffledSampler(torch.tensor([7, 3, 7])))
    [3, 7, 7]
    """

    def __init__(self, rows: Tensor, seed: int = 0) -> None:
        super().__init__(seed)
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def draw(self, epoch: int) -> Tensor:
        return self.rows[torch.randperm(len(self.rows), generator=self.generator(epoch))]


class UniformSampler(ShuffledSampler):
    """Yields each of `size` rows once per epoch, in a new order.

    >>> sorted(UniformSampler(3))
    [0, 1, 2]
    """

    def __init__(self, size: int, seed: int = 0) -> None:
        super().__init__(torch.arange(size), seed)


class SeededSampler(EpochSampler):
    """Wraps a torch `Sampler`, and seeds its randomness from the seed and the epoch's number."""

    def __init__(self, sampler: Any, seed: int) -> None:
        super().__init__(seed)
        self.sampler = sampler

    def __len__(self) -> int:
        return len(self.sampler)

    def draw(self, epoch: int) -> Tensor:
        if hasattr(self.sampler, "set_epoch"):
            self.sampler.set_epoch(epoch)
        with torch.random.fork_rng(devices=[]):
            generator = getattr(self.sampler, "generator", None)
            own = generator if isinstance(generator, torch.Generator) else torch.default_generator
            own.manual_seed(mixed_seed(self.seed, epoch))
            return torch.tensor([int(row) for row in self.sampler])


class RepeatedSampler(EpochSampler):
    """Joins `passes` draws of `sampler` into one epoch. The schedule of `sampler` counts these longer epochs.

    >>> sorted(RepeatedSampler(UniformSampler(2), passes=3))
    [0, 0, 0, 1, 1, 1]
    """

    def __init__(self, sampler: EpochSampler, passes: int) -> None:
        super().__init__(sampler.seed)
        self.sampler, self.passes = sampler, passes

    def __len__(self) -> int:
        return self.passes * len(self.sampler)

    def __iter__(self) -> Iterator[int]:
        self.set_epoch(self.epoch)
        return super().__iter__()

    def draw(self, epoch: int) -> Tensor:
        return torch.cat([self.sampler.draw(epoch * self.passes + number) for number in range(self.passes)])

    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(epoch)
        self.sampler.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        return {"epoch": self.epoch, "sampler": self.sampler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.epoch = state["epoch"]
        self.sampler.load_state_dict(state["sampler"])
