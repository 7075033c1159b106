"""Upsampling, the remedy for the statistical skew (Nguyen et al., section 2.1.1)."""

from torch.utils.data import Sampler

from unskew.methods.base import Method
from unskew.methods.registry import register_method
from unskew.sampling.resampling import UpsampleSampler
from unskew.selection.data import TrainingData


@register_method
class Upsample(Method):
    """Repeat the rows of small groups until all groups have the same size."""

    uses_groups = True
    is_convex = True

    def sampler(self, data: TrainingData, seed: int) -> Sampler[int]:
        return UpsampleSampler(data.groups, seed)
