"""Samplers that choose which rows to train on. Each is a torch `Sampler` that works in any training loop."""

from typing import TYPE_CHECKING

from unskew.lazy import exports

if TYPE_CHECKING:
    from unskew.sampling.conditional import ConditionalSampler
    from unskew.sampling.learning_speed import LearningSpeedSampler, learning_speeds
    from unskew.sampling.resampling import DownsampleSampler, UpsampleSampler

__all__ = ["ConditionalSampler", "DownsampleSampler", "LearningSpeedSampler", "UpsampleSampler", "learning_speeds"]
__getattr__ = exports(
    __name__,
    ConditionalSampler="conditional",
    DownsampleSampler="resampling",
    LearningSpeedSampler="learning_speed",
    UpsampleSampler="resampling",
    learning_speeds="learning_speed",
)
