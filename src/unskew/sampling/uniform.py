"""Ordinary training's sampler."""

import torch
from torch import Tensor

from unskew.sampling.base import EpochSampler


class UniformSampler(EpochSampler):
    """Every one of `size` rows once an epoch, in a new order."""

    def __init__(self, size: int, seed: int = 0) -> None:
        super().__init__(seed)
        self.size = size

    def __len__(self) -> int:
        return self.size

    def draw(self, epoch: int) -> Tensor:
        return torch.randperm(self.size, generator=self.generator(epoch))
