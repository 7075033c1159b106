"""Conditional sampling (Zhu et al., equation 1): all rows of a batch share one attribute value."""

import math

import torch
from torch import Tensor

from unskew.errors import UnskewError
from unskew.sampling.base import EpochSampler, rows_by_group


class ConditionalSampler(EpochSampler):
    """Draws an attribute value uniformly and then a batch of its rows, so that it cannot help to tell them apart.

    An epoch has as many batches as one pass over the rows. All batches are full, so a value with too few rows repeats
    them evenly. Pass the batch's `rows` to the contrastive loss, so that repeats are not treated as negatives.

    Args:
        values: The attribute value of each row, as an integer.
        batch_size: The number of rows in a batch. Give the `DataLoader` the same.
        seed: Determines the draws, together with the epoch.

    >>> values = torch.tensor([0, 1, 0, 1])
    >>> [len(values[rows].unique()) for rows in ConditionalSampler(values, batch_size=2).draw(0).split(2)]
    [1, 1]
    """

    def __init__(self, values: Tensor, batch_size: int, seed: int = 0) -> None:
        super().__init__(seed)
        if values.ndim != 1 or not len(values):
            raise UnskewError(f"Conditional sampling needs one attribute value a row, not shape {tuple(values.shape)}.")
        if batch_size < 1:
            raise UnskewError(f"The batch size must be 1 or more, not {batch_size}.")
        self.size = len(values)
        self.batch_size = batch_size
        self.members = rows_by_group(values.cpu())

    def __len__(self) -> int:
        return math.prod(self._shape(self.batch_size))

    def draw(self, epoch: int) -> Tensor:
        return torch.cat(self.batches(epoch, self.batch_size))

    def batches(self, epoch: int, batch_size: int) -> list[Tensor]:
        generator = self.generator(epoch)
        count, width = self._shape(batch_size)
        unused: dict[int, list[Tensor]] = {}
        batches = []
        for value in torch.randint(len(self.members), (count,), generator=generator).tolist():
            if not unused.get(value):
                unused[value] = _full_batches(self.members[value], width, generator)
            batches.append(unused[value].pop())
        return batches

    def _shape(self, batch_size: int) -> tuple[int, int]:
        return math.ceil(self.size / batch_size), min(batch_size, self.size)


def _full_batches(rows: Tensor, width: int, generator: torch.Generator) -> list[Tensor]:
    """Shuffle `rows` and cut them into as many full batches as they fill, and at least one."""
    shuffled = rows[torch.randperm(len(rows), generator=generator)]
    indices = torch.arange(max(1, len(rows) // width) * width) % len(rows)
    return list(shuffled[indices].split(width))
