"""The base of the samplers that choose their rows once."""

import torch
from torch import Tensor

from unskew.sampling.base import EpochSampler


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
