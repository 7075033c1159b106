"""The settings of one training run."""

import math
from dataclasses import dataclass
from typing import Literal

MOMENTUM = 0.9
OptimizerName = Literal["sgd", "adamw"]
Schedule = Literal["constant", "cosine"]
Augmentation = Literal["none", "flip", "crop-flip", "xray"]


@dataclass(frozen=True)
class TrainConfig:
    """How long a model trains, and with which optimiser, schedule and augmentation."""

    epochs: int
    batch_size: int  # summed over all processes
    schedule: Schedule = "constant"
    warmup: float = 0.0  # the fraction of training over which a cosine schedule rises from zero
    seed: int = 0
    validate_every: int = 1
    optimizer: OptimizerName = "sgd"
    layer_decay: float = 1.0  # each block's learning rate, relative to that of the block after it
    augment: Augmentation = "none"

    def learning_rate_factor(self, done: float) -> float:
        """Return the factor on the learning rate when the fraction `done` of training has passed."""
        if self.schedule == "constant":
            return 1.0
        if done < self.warmup:
            return done / self.warmup
        return (1 + math.cos(math.pi * (done - self.warmup) / (1 - self.warmup))) / 2
