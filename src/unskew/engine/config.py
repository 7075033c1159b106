"""The settings of one training run."""

import math
from dataclasses import dataclass
from typing import Literal

MOMENTUM = 0.9


@dataclass(frozen=True)
class TrainConfig:
    """How long a model trains, and on which learning-rate schedule."""

    epochs: int
    batch_size: int  # summed over all processes
    schedule: Literal["constant", "cosine"] = "constant"
    warmup: float = 0.0  # the fraction of training over which a cosine schedule rises from zero
    seed: int = 0
    validate_every: int = 1

    def learning_rate_factor(self, done: float) -> float:
        """Return the factor on the learning rate when the fraction `done` of training has passed."""
        if self.schedule == "constant":
            return 1.0
        if done < self.warmup:
            return done / self.warmup
        return (1 + math.cos(math.pi * (done - self.warmup) / (1 - self.warmup))) / 2
