"""Longer epochs for a sampler that has few rows."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from unskew.sampling.base import EpochSampler


class RepeatedSampler(EpochSampler):
    """Joins `passes` draws of `sampler` into one epoch. The schedule of `sampler` counts these longer epochs.

    >>> from unskew.sampling.uniform import UniformSampler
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
