"""Longer epochs from a sampler with few rows."""

import torch
from torch import Tensor

from unskew.sampling.base import EpochSampler


class RepeatedSampler(EpochSampler):
    """An epoch is `passes` of another sampler's."""

    def __init__(self, sampler: EpochSampler, passes: int) -> None:
        super().__init__(sampler.seed)
        self.sampler, self.passes = sampler, passes

    def __len__(self) -> int:
        return self.passes * len(self.sampler)

    def draw(self, epoch: int) -> Tensor:
        return torch.cat([self.sampler.draw(epoch * self.passes + number) for number in range(self.passes)])
