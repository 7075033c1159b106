"""Downsampling, the remedy for both skews (Nguyen et al., section 2.1.3)."""

from torch.utils.data import Sampler

from unskew.methods.base import Method
from unskew.methods.registry import register_method
from unskew.metrics.groups import Indices
from unskew.sampling.resampling import DownsampleSampler
from unskew.selection.data import TrainingData


@register_method
class Downsample(Method):
    """Subsample every group to the size of the smallest one."""

    uses_groups = True
    is_convex = True
    stops_trials = False  # the balanced diagnosis shows every trial after its last epoch

    def sampler(self, data: TrainingData, seed: int) -> Sampler[int]:
        return DownsampleSampler(data.groups, seed, group_size=balanced_size(data.train.sizes, data.min_group))


def balanced_size(sizes: Indices, min_group: int) -> int:
    """Return the size of the smallest group that has at least `min_group` rows. Smaller groups keep all theirs."""
    return int(min(sizes[sizes >= min_group], default=sizes.max()))
