"""Samplers that repeat or drop rows: to balance the groups (Nguyen et al., 2.1.1 and 2.1.3), or for JTT."""

import torch
from torch import Tensor

from unskew.sampling.base import EpochSampler, ShuffledSampler, rows_by_group


class UpsampleSampler(EpochSampler):
    """Repeats the rows of each group until it is as large as the largest group.

    The rows of a group are repeated equally often. Those that fill the remainder change from epoch to epoch.

    Args:
        groups: The group index of each row.
        seed: Determines the draws, together with the epoch.

    >>> sorted(UpsampleSampler(torch.tensor([0, 0, 0, 1])))
    [0, 1, 2, 3, 3, 3]
    """

    def __init__(self, groups: Tensor, seed: int = 0) -> None:
        super().__init__(seed)
        self.members = rows_by_group(groups)
        self.group_size = max(len(rows) for rows in self.members)

    def __len__(self) -> int:
        return self.group_size * len(self.members)

    def draw(self, epoch: int) -> Tensor:
        generator, indices = self.generator(epoch), torch.arange(self.group_size)
        full = [rows[torch.randperm(len(rows), generator=generator)][indices % len(rows)] for rows in self.members]
        return torch.cat(full)[torch.randperm(len(self), generator=generator)]


class DownsampleSampler(ShuffledSampler):
    """Yields a random subset of the same size from every group.

    The subset is chosen once. A new one per epoch would show the model every row, and it could again fit the small
    groups by memorising them (the paper's geometric skew).

    Args:
        groups: The group index of each row.
        seed: Determines the subset and its order in each epoch.
        group_size: The most rows to keep from a group. The default is the size of the smallest group.

    >>> groups = torch.tensor([0, 0, 0, 0, 1, 1])
    >>> groups[list(DownsampleSampler(groups))].bincount()
    tensor([2, 2])
    """

    def __init__(self, groups: Tensor, seed: int = 0, *, group_size: int | None = None) -> None:
        members = rows_by_group(groups)
        group_size = group_size or min(len(rows) for rows in members)
        generator = torch.Generator().manual_seed(seed)
        kept = [rows[torch.randperm(len(rows), generator=generator)[:group_size]] for rows in members]
        super().__init__(torch.cat(kept), seed)


class BoostedSampler(ShuffledSampler):
    """Yields every row once per epoch, and the rows where the mask `marked` is true `repeats` more times.

    >>> sorted(BoostedSampler(torch.tensor([False, True]), repeats=2))
    [0, 1, 1, 1]
    """

    def __init__(self, marked: Tensor, repeats: int, seed: int = 0) -> None:
        super().__init__(torch.arange(len(marked)).repeat_interleave(1 + repeats * marked), seed)
