"""The sampler of ordinary training."""

import torch

from unskew.sampling.base import ShuffledSampler


class UniformSampler(ShuffledSampler):
    """Yields each of `size` rows once per epoch, in a new order.

    >>> sorted(UniformSampler(3))
    [0, 1, 2]
    """

    def __init__(self, size: int, seed: int = 0) -> None:
        super().__init__(torch.arange(size), seed)
