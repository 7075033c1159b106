"""Balance the groups by dropping rows (Nguyen et al., section 2.1.3)."""

import torch
from torch import Tensor

from unskew.sampling.base import ShuffledSampler, rows_by_group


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
