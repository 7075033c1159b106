"""Balance the groups by repeating rows (Nguyen et al., section 2.1.1)."""

import torch
from torch import Tensor

from unskew.sampling.base import EpochSampler, rows_by_group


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
