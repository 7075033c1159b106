"""JTT's sampler."""

import torch
from torch import Tensor

from unskew.sampling.base import EpochSampler


class BoostedSampler(EpochSampler):
    """Every row once an epoch, and those that `marked` is true of `repeats` more times."""

    def __init__(self, marked: Tensor, repeats: int, seed: int = 0) -> None:
        super().__init__(seed)
        self.rows = torch.arange(len(marked)).repeat_interleave(1 + repeats * marked)

    def __len__(self) -> int:
        return len(self.rows)

    def draw(self, epoch: int) -> Tensor:
        return self.rows[torch.randperm(len(self.rows), generator=self.generator(epoch))]
