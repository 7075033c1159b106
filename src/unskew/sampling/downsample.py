"""The remedy for both skews (Nguyen et al., section 2.1.3)."""

import torch
from torch import Tensor

from unskew.sampling.base import EpochSampler
from unskew.sampling.upsample import rows_by_group


class DownsampleSampler(EpochSampler):
    """Every group cut to `group_size` rows, by default the smallest group's. `groups` holds each row's group.

    The cut is made once. A new one each epoch would show the model every row, and bring the geometric skew back.
    """

    def __init__(self, groups: Tensor, seed: int = 0, *, group_size: int | None = None) -> None:
        super().__init__(seed)
        members = rows_by_group(groups)
        group_size = group_size or min(len(rows) for rows in members)
        generator = torch.Generator().manual_seed(seed)
        self.rows = torch.cat([rows[torch.randperm(len(rows), generator=generator)[:group_size]] for rows in members])

    def __len__(self) -> int:
        return len(self.rows)

    def draw(self, epoch: int) -> Tensor:
        return self.rows[torch.randperm(len(self.rows), generator=self.generator(epoch))]
