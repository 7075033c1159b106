"""Learning-rate schedules: from the share of training that is done, to a factor on the learning rate."""

import math
from collections.abc import Callable

Schedule = Callable[[float], float]


def constant(done: float) -> float:
    return 1.0


def cosine(warmup: float = 0.0) -> Schedule:
    """Rise in a line through the share `warmup` of training, then fall to zero along half a cosine."""

    def factor(done: float) -> float:
        return done / warmup if done < warmup else (1 + math.cos(math.pi * (done - warmup) / (1 - warmup))) / 2

    return factor
