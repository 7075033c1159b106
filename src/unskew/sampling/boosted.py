"""The sampler of Just Train Twice (JTT)."""

import torch
from torch import Tensor

from unskew.sampling.base import ShuffledSampler


class BoostedSampler(ShuffledSampler):
    """Yields every row once per epoch, and the rows where the mask `marked` is true `repeats` more times.

    >>> sorted(BoostedSampler(torch.tensor([False, True]), repeats=2))
    [0, 1, 1, 1]
    """

    def __init__(self, marked: Tensor, repeats: int, seed: int = 0) -> None:
        super().__init__(torch.arange(len(marked)).repeat_interleave(1 + repeats * marked), seed)
