"""An adapter that makes any torch sampler reproducible."""

from typing import Any

import torch
from torch import Tensor

from unskew.sampling.base import EpochSampler, mixed_seed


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
